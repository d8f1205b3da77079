import json
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image
from spectral.io import envi

import recon
from camera_sim import BlockSensor


@pytest.fixture(scope="module")
def stack(scene):
    clean = 1000 + 3000 * scene[:32, :40, None] * np.linspace(0.5, 1, 11)
    return np.random.default_rng(0).normal(clean, 100).astype(np.uint16)


@pytest.fixture(scope="module")
def expected(stack):
    return recon.denoise(stack).image


def test_a_folder_of_bands_sorts_naturally_and_keeps_its_names(fewphoton, stack, expected):
    Path("bands").mkdir()
    for band in range(11):
        Image.fromarray(stack[..., band]).save(f"bands/b{band}.PNG")
    fewphoton("denoise", "bands", "-o", "all.npy")
    fewphoton("denoise", "bands", "-o", "clean")
    np.testing.assert_array_equal(np.load("all.npy"), expected)
    np.testing.assert_array_equal(Image.open("clean/b10.PNG"), np.round(expected[..., 10]))
    assert "also an input" in fewphoton("denoise", "bands", "-o", "bands", status=2)
    Image.fromarray(stack[1:, :, 0]).save("bands/b4.PNG")
    assert "b4.PNG is 31 x 40" in fewphoton("denoise", "bands", "-o", "all.npy", status=2)


def test_a_colour_png_keeps_its_units(fewphoton, stack):
    colour = (stack[..., ::5] // 20).astype(np.uint8)
    Image.fromarray(colour).save("in.png")
    fewphoton("denoise", "in.png", "-o", "out.png", "--report", "report")
    np.testing.assert_array_equal(Image.open("out.png"), np.round(recon.denoise(colour).image))
    assert Path("report/denoised-colour.png").exists()


def test_other_variables_survive(fewphoton, stack, expected):
    np.savez("in.npz", cube=stack, nm=np.arange(11), note=np.array([{}], object))
    scipy.io.savemat("in.mat", {"cube": stack, "nm": np.arange(11)})
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file["cube"], file["nm"] = stack.T, np.arange(11)
    for name, read in (("in.npz", np.load), ("in.mat", scipy.io.loadmat), ("v73.mat", h5py.File)):
        fewphoton("denoise", name, "-o", f"out-{name}")
        stored = read(f"out-{name}")
        np.testing.assert_array_equal(stored["cube"], expected.T if name == "v73.mat" else expected)
        assert np.ravel(stored["nm"]).tolist() == list(range(11))
        getattr(stored, "close", dict)()


def test_envi_keeps_its_header_and_honours_bad_bands_and_no_data(fewphoton, stack):
    spoilt = stack.astype(np.int16)
    spoilt[:5, :7], spoilt[20, 20, 3], spoilt[..., 6] = -9999, -9999, np.arange(40) * 800
    fields = {"wavelength": list(range(400, 510, 10)), "wavelength units": "nm", "reflectance scale factor": 1e4}
    fields |= {
        "bbl": [(band != 6 and 1) or 0 for band in range(11)],
        "data ignore value": -9999,
        "map info": ["UTM", 1, 1],
    }
    envi.save_image("in.hdr", spoilt, metadata=fields, interleave="bil", byteorder=1)
    fewphoton("denoise", "in.img", "-o", "out.hdr", "--report", "report")
    old, new = envi.open("in.hdr"), envi.open("out.hdr")
    assert all(new.metadata[name] == old.metadata[name] for name in fields)
    np.testing.assert_array_equal(new.open_memmap(), recon.denoise(spoilt, no_data=-9999, bad_bands=[6]))
    np.testing.assert_array_equal(new.open_memmap() == -9999, spoilt == -9999)
    sigmas = json.loads(Path("report/metrics.json").read_text())["sigmas"]
    assert sigmas.pop(6) is None
    assert sigmas == pytest.approx([100] * 10, rel=0.05)
    assert "also an input" in fewphoton("denoise", "in.hdr", "-o", "in.img", status=2)


def test_nifti_keeps_its_affine_and_units(fewphoton, stack, expected):
    affine = np.array([[0, 2, 0, 5], [-1.5, 0, 0, 7], [0, 0, 3, -9], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(stack[:, :, None], affine)
    image.header.set_xyzt_units("mm", "msec")
    image.header.set_slope_inter(2, 0)
    nibabel.save(image, "in.nii.gz")
    nibabel.save(nibabel.Nifti1Image(np.ones((32, 40, 1), "u1"), affine), "mask.nii")
    fewphoton("denoise", "in.nii.gz", "-o", "out.nii.gz", "--mask", "mask.nii")
    written = nibabel.load("out.nii.gz")
    np.testing.assert_allclose(written.affine, affine)
    assert written.header.get_xyzt_units() == ("mm", "msec")
    np.testing.assert_allclose(written.get_fdata()[:, :, 0], 2 * expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"imagej": True, "metadata": {"axes": "CYX", "unit": "um"}}, "unit=um"),
        ({"ome": True, "metadata": {"axes": "CYX", "PhysicalSizeX": 0.25}}, 'PhysicalSizeX="0.25"'),
        ({"metadata": None, "description": "run 7"}, "run 7"),
        ({}, "shape"),
    ],
)
def test_tiff_keeps_its_axes_and_headers(fewphoton, stack, expected, options, kept):
    tifffile.imwrite("in.tif", np.moveaxis(stack, 2, 0), resolution=(4, 4), **options)
    fewphoton("denoise", "in.tif", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        np.testing.assert_array_equal(file.asarray(), np.moveaxis(expected, 2, 0))
        assert kept in file.pages.first.description
        assert file.pages.first.resolution == (4, 4)


@pytest.mark.parametrize("suffix", [".tif", ".hdr", ".nii", ".mat", ".npz"])
def test_any_output_reads_back_as_the_same_stack(fewphoton, stack, expected, suffix):
    np.save("in.npy", stack)
    fewphoton("denoise", "in.npy", "-o", f"out{suffix}")
    fewphoton("denoise", f"out{suffix}", "-o", "again.npy", "--sigma", 0)
    np.testing.assert_array_equal(np.load("again.npy").squeeze(), expected)


def test_an_uncompressed_measurement_is_denoised_and_a_compressed_one_is_not(fewphoton, scene):
    recon.write("full.h5", BlockSensor(ratio=1, photons_per_pixel=100).acquire(scene))
    recon.write("quarter.h5", BlockSensor().acquire(scene))
    fewphoton("denoise", "full.h5", "-o", "e.npy", "--method", "joint-dl", "--report", "report")
    assert (
        recon.metrics.psnr(np.load("e.npy"), scene)
        > recon.metrics.psnr(recon.reconstruct(recon.read("full.h5"), "linear"), scene) + 1
    )
    assert Path("report/atoms-joint-dl.png").exists()
    assert "use reconstruct" in fewphoton("denoise", "quarter.h5", "-o", "e.npy", status=2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("holes.npy", "holes.npy: channel 2 has 1 NaN or infinite values that no mask excludes; give a --mask"),
        ("first.npy", "11 x 32 x 40 looks channels-first; say --channel-axis 0"),
        ("two.npz", "a (32 x 40 x 11), b (32 x 40 x 11); choose one with --key"),
        ("holes.npy --mask first.npy", "the mask is 11 x 32 x 40"),
        ("first.npy --channel-axis 7", "use 0 to 2"),
        ("first.npy --channel-axis 0 --sigma -1", "sigma must be 0 or more"),
        ("first.npy --method spiral-tv", "the choices are auto, joint-dl"),
        ("first.npy -o out.png", "a PNG holds"),
    ],
)
def test_doubtful_stacks_get_the_cause_and_the_option_that_settles_it(fewphoton, stack, command, message):
    holes = stack.astype(float)
    holes[3, 3, 2] = np.nan
    np.save("holes.npy", holes)
    np.save("first.npy", np.moveaxis(stack, 2, 0)[:, :, :])
    np.savez("two.npz", a=stack, b=stack)
    assert message in fewphoton("denoise", "-o", "out.npy", *command.split(), status=2)
    assert not list(Path().glob("out*"))


def test_the_command_and_python_both_take_a_scans_stated_sigma(fewphoton):
    fewphoton("simulate", "cpmg", "--set", "scene.size=32", "--set", "instrument.echoes=6", "-o", "scan.h5")
    fewphoton("denoise", "scan.h5", "-o", "out.npy")
    measurement = recon.read("scan.h5")
    result = recon.denoise(measurement)
    assert result.sigmas.tolist() == [measurement.noise.sigma] * 6
    np.testing.assert_array_equal(np.load("out.npy"), result.image)


def test_the_command_states_the_noise_and_reports_on_it(fewphoton, rng):
    def codes(electrons, count):
        return np.round(2 * rng.normal(rng.poisson(electrons, (count, 96, 96)), 1.5) + 100).astype(np.uint16)

    np.save("in.npy", codes(np.linspace(0, 80, 96), 1)[0])
    tifffile.imwrite("dark.tif", codes(0, 96), photometric="minisblack")
    printed = fewphoton("denoise", "in.npy", "-o", "out.npy", "--dark", "dark.tif", "--gain", 2, "--report", "report")
    result = recon.denoise(np.load("in.npy"), dark=tifffile.imread("dark.tif"), gain=2)
    np.testing.assert_array_equal(np.load("out.npy"), result.image)
    assert printed.splitlines() == [f"noise  {result.model}"]
    assert "2 codes a photon, offset 100, read noise 3.0" in printed
    metrics = json.loads(Path("report/metrics.json").read_text())
    assert metrics["noise_parameters"][0]["gain"] == 2
    assert metrics["removed_variance_ratio"] == pytest.approx(1, abs=0.1)
    assert {"variance.png", "noise-spectrum.png"} <= {file.name for file in Path("report").iterdir()}
    assert "warning" in fewphoton("denoise", "in.npy", "-o", "out.npy", "--sigma", 40)
    assert "also an input" in fewphoton("denoise", "in.npy", "-o", "dark.tif", "--dark", "dark.tif", status=2)


def test_a_png_that_would_round_the_light_away_is_refused(fewphoton, rng):
    Image.fromarray(rng.poisson(0.2, (64, 64)).astype(np.uint8)).save("faint.png")
    assert "light by -100%" in fewphoton("denoise", "faint.png", "-o", "out.png", status=2)
    assert not Path("out.png").exists()
