"""Bruker's, Siemens', Philips' and BART's files."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from raw_files import point_signal, save_bruker, save_parameters, save_twix, spot_in
from scipy.spatial.transform import Rotation

import recon
from mri_sim import CpmgScanner, phantom
from recon.measurement.operators.fourier import to_kspace

TILT = Rotation.from_euler("xyz", [10, -20, 25], degrees=True)
PHILIPS = Path(nibabel.__file__).with_name("tests") / "data"
LINEAR = "--method", "linear"


@pytest.mark.parametrize(("is_fid", "readout"), [(False, "L_R"), (True, "A_P")])
def test_a_point_in_a_bruker_rare_scan_lies_where_it_lay(fewphoton, is_fid, readout):
    """ParaVision's images run against its gradients, and the readout is centred on its offset."""

    def signal(at, echo, kz, ky, kx):
        return (1 + (at == 2)) * point_signal([ky, kx], [-4.0, -(3.0 - 1)], [12, 20])

    offsets = dict(PVM_SPackArrReadOffset=[1], PVM_SPackArrPhase1Offset=[2], PVM_EffPhase1Offset=[2] * 4)
    geometry = dict(PVM_SPackArrGradOrient=[TILT.as_matrix()], PVM_SPackArrReadOrient=[readout], **offsets)
    steps = np.arange(-6, 6).reshape(3, 4).T.ravel()
    save_bruker(
        "5", signal, [20, 12], [20, 12], ky=steps, order=[0, 2, 1, 3], train=3, coils=2, is_fid=is_fid, **geometry
    )
    fewphoton("reconstruct", "5", "-o", "x.nii.gz", *LINEAR)
    assert nibabel.load("x.nii.gz").shape == ((12, 20, 4) if readout == "L_R" else (20, 12, 4))
    assert spot_in("x.nii.gz") == pytest.approx([-1, -1, 1] * (np.array([3, 4, 4]) @ TILT.as_matrix()), abs=1e-4)


def test_a_bruker_volume_is_interpolated_and_cropped_as_its_protocol_says(fewphoton):
    def signal(at, echo, kz, ky, kx):
        return point_signal([kz, ky, kx], [2.0, -3.0, 1.0], [12, 24, 16])

    save_bruker("5", signal, [16, 16, 6], [16, 16, 12], ky=np.arange(-6, 6), PVM_AntiAlias=[1, 1.5, 1])
    fewphoton("reconstruct", "5", "-o", "x.nii.gz", *LINEAR)
    assert nibabel.load("x.nii.gz").shape == (16, 16, 6)
    assert spot_in("x.nii.gz") == pytest.approx([1, -3, -2], abs=1e-4)


def test_a_bruker_msme_folder_goes_to_maps_though_its_echoes_alternate_in_sign(fewphoton):
    scanner = CpmgScanner(echoes=11, echo_spacing_s=0.008, coils=4, snr=500, encoding="2d")
    subject = phantom("vials", 32, slices=3)
    kspace = scanner.acquire(subject).readings
    signal = lambda at, echo, kz, ky, kx: (at + 1) * (-1) ** echo * kspace[at, echo, :, ky + 16]  # noqa: E731
    save_bruker("7", signal, [32, 32], [20, 20], ky=np.arange(-16, 16), order=[0, 2, 1], echoes=11, coils=4)
    fewphoton("fit", "7", "-o", "maps")
    vial = np.moveaxis(subject.maps.labels(), 0, 2) == subject.maps.names.index("T2 60 ms")
    assert np.median(nibabel.load("maps/t2.nii.gz").get_fdata()[vial]) == pytest.approx(0.06, rel=0.02)
    density = nibabel.load("maps/density.nii.gz").get_fdata()
    assert np.median(density[vial[..., 0]], axis=0) / np.median(density[vial[..., 0], 0]) == pytest.approx(
        [1, 2, 3], rel=0.03
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(Method="<Bruker:DtiEpi>"), "method DtiEpi"),
        (dict(Method="<Bruker:RAREVTR>"), "method RAREVTR"),
        (dict(PVM_EncNReceivers=2), "has 512 bytes, but its headers describe 1,024"),
        (dict(PVM_NEchoImages=3), "two scans"),
        (dict(PVM_MbEncNBands=2), "simultaneous multi-slice"),
        (dict(echoes=2, EffectiveTE=[10, 20]), "differ in the echo times"),
        (dict(PVM_Matrix=[8, 4]), "doesn't fit the header's matrix"),
    ],
)
def test_bruker_headers_that_dont_fit_the_data_are_refused(fewphoton, change, message):
    save_bruker("5", lambda *_: 1, [8, 8], [8, 8], ky=np.arange(-4, 4), **change)
    assert message in fewphoton("import", "5", "-o", "m.h5", status=2)


def test_a_bruker_scan_that_ends_in_zeros_is_refused(fewphoton):
    save_bruker("5", lambda at, echo, kz, ky, kx: ky < 2, [8, 8], [8, 8], ky=np.arange(-4, 4))
    assert "was stopped" in fewphoton("inspect", "5", status=2)


def test_a_study_and_a_scan_without_data_are_explained(fewphoton):
    save_bruker("study/5", lambda *_: 1, [8, 8], [8, 8], ky=np.arange(-4, 4))
    assert "also an input" in fewphoton("import", "study/5", "-o", "study/5/method", status=2)
    Path("study/5/rawdata.job0").unlink()
    for command, output in (("import", "m.h5"), ("reconstruct", "x.npy"), ("fit", "maps")):
        assert "scans 5; name one" in fewphoton(command, "study", "-o", output, status=2)
        assert "without data" in fewphoton(command, "study/5", "-o", output, status=2)


def save_console_images(orientations, positions):
    """Two slices of 8 echoes, with a T2 of 50 and of 100 ms."""
    times = 10.0 * np.arange(1, 9)
    images = np.exp(-times / np.array([[50], [100]]))[..., None, None] * np.full((4, 6), 1e4)
    images[1, :, 1, 4] *= 2
    visu = dict(VisuCoreFrameCount=16, VisuCoreSize=[6, 4], VisuCoreExtent=[12, 4], VisuCoreDimDesc=["spatial"] * 2)
    visu |= dict(VisuCoreWordType="_16BIT_SGN_INT", VisuCoreByteOrder="littleEndian", VisuAcqEchoTime=times)
    visu |= dict(VisuFGOrderDesc="(8, <FG_ECHO>, <>, 0, 1) (2, <FG_SLICE>, <>, 1, 2)", VisuCoreDataSlope=[1, 2] * 8)
    save_parameters(Path("5/pdata/1/visu_pars"), VisuCoreOrientation=orientations, VisuCorePosition=positions, **visu)
    np.round(images / np.array([1, 2] * 4)[:, None, None]).astype("<i2").tofile("5/pdata/1/2dseq")


def test_the_consoles_images_are_fitted_and_placed(fewphoton):
    axes = TILT.as_matrix()
    save_console_images([axes.ravel()] * 2, [[5, 6, 7], [5, 6, 7] - 3 * axes[2]])
    fewphoton("import", "5", "-o", "m.h5")
    for source in ("5", "m.h5"):
        fewphoton("fit", source, "-o", "maps")
        assert nibabel.load("maps/t2.nii.gz").get_fdata()[0, 0] == pytest.approx([0.05, 0.1], rel=0.01)
        assert spot_in("maps/density.nii.gz") == pytest.approx([5, 6, 7] + np.array([8, 1, -3]) @ axes, abs=1e-4)


def test_slices_that_arent_parallel_get_a_file_each(fewphoton):
    save_console_images([np.eye(3).ravel(), TILT.as_matrix().ravel()], [[0, 0, 0]] * 2)
    fewphoton("reconstruct", "5/pdata/1/2dseq", "-o", "x.nii.gz", *LINEAR)
    assert spot_in("x-stack-2.nii.gz") == pytest.approx(np.array([8, 1, 0]) @ TILT.as_matrix(), abs=1e-4)
    assert "--key 1 to 2" in fewphoton("fit", "5", "-o", "maps", status=2)
    fewphoton("fit", "5", "-o", "maps", "--key", 2)
    assert nibabel.load("maps/t2.nii.gz").get_fdata()[0, 0] == pytest.approx([0.1], rel=0.01)


def save_siemens(rng, **changes):
    """Two interleaved slices, and bipolar echoes of a point in the lower one. Its signal has the opposite sign convention."""
    gradients = TILT.as_matrix().T  # phase, readout and slice
    lines = [(rng.normal(size=(2, 64)).view(complex), ["NOISEADJSCAN"], {}, (0, 0, 0))]
    for line, at, echo in np.ndindex(12, 2, 2):
        samples = (1 + at) * point_signal([line - 6, np.arange(-16, 16)], [-4, -6], [24, 64]) * np.ones((2, 1))
        counters = {"Lin": line, "Sli": at, "Eco": echo}
        lines.append(
            (samples[:, :: (-1) ** echo], ["REFLECT"] * echo, counters, np.array([1, 2, 3]) - 5 * at * gradients[2])
        )
    protocol = {"sKSpace.ucDimension": 2, "sKSpace.lBaseResolution": 16, "sKSpace.lPhaseEncodingLines": 12}
    protocol |= {
        f"sSliceArray.asSlice[0].d{name}": mm for name, mm in dict(Thickness=4, PhaseFOV=24, ReadoutFOV=32).items()
    }
    protocol |= {"alTE[0]": 5000, "alTE[1]": 9000, "alTR[0]": 100000}
    save_twix("meas.dat", lines, protocol | changes, TILT.as_quat(scalar_first=True))
    return np.array([1, 2, 3]) + np.array([4, 6, -5]) @ gradients


def test_a_point_in_a_siemens_scan_lies_where_it_lay(fewphoton, rng):
    point = save_siemens(rng)
    fewphoton("reconstruct", "meas.dat", "-o", "x.nii", *LINEAR)
    assert nibabel.load("x.nii").shape == (12, 16, 2, 2)
    for echo in (0, 1):
        assert spot_in("x.nii", echo) == pytest.approx(point, abs=1e-4)
    measurement = recon.import_readings("meas.dat")
    assert measurement.settings["echo_times_s"] == pytest.approx((0.005, 0.009))
    assert measurement.noise.sigma == pytest.approx(1, rel=0.4)


def test_siemens_files_that_cant_be_reconstructed_are_refused(fewphoton, rng):
    for changes, message in [({"sFastImaging.lEPIFactor": 12}, "EPI"), ({"sKSpace.ucTrajectory": 2}, "radial")]:
        save_siemens(rng, **changes)
        assert message in fewphoton("import", "meas.dat", "-o", "m.h5", status=2)
    whole = Path("meas.dat").read_bytes()
    for size in (100, len(whole) // 2, len(whole) - 500):
        Path("meas.dat").write_bytes(whole[:size])
        assert "cut short" in fewphoton("import", "meas.dat", "-o", "m.h5", status=2)


def test_par_rec_gives_what_nibabel_gives(fewphoton):
    for old, new in (("PAR", "par"), ("REC", "REC")):
        shutil.copy(PHILIPS / f"phantom_varscale.{old}", f"scan.{new}")
    fewphoton("reconstruct", "scan.REC", "-o", "x.nii.gz", *LINEAR)
    ours, theirs = nibabel.load("x.nii.gz"), nibabel.load(PHILIPS / "phantom_varscale.PAR", scaling="fp")
    np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), rtol=1e-4, atol=1e-5 * theirs.get_fdata().max())
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)
    Path("scan.REC").write_bytes(Path("scan.REC").read_bytes()[:-2])
    assert "cut short" in fewphoton("import", "scan.par", "-o", "m.h5", status=2)
    assert "cut short" in fewphoton("import", PHILIPS / "phantom_truncated.PAR", "-o", "m.h5", status=2)


def test_a_bart_plane_may_lie_along_any_axes_and_images_are_refused(fewphoton):
    image = np.abs(CpmgScanner(echoes=1).truth(phantom("brain", 24))[0, :, 2:])
    to_kspace(image).astype("<c8").tofile("k.cfl")
    for sizes in ("22 24", "1 22 24 1", "22 1 24"):
        Path("k.hdr").write_text(f"# Dimensions\r\n{sizes} \r\n# Command\r\n")
        np.testing.assert_allclose(recon.reconstruct(recon.import_readings("k.hdr"), "linear").image, image, atol=1e-5)
    image.astype("<c8").tofile("k.cfl")
    for sizes, message in [("22 24", "looks like images"), ("22 25", "cut short"), ("22 12 1 1 2", "axis 4")]:
        Path("k.hdr").write_text(f"# Dimensions\n{sizes}\n")
        assert message in fewphoton("import", "k.cfl", "-o", "m.h5", status=2)
