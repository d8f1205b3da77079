"""Series as scanners and their converters write them keep their values, their echo times and their place."""

import itertools
import json
from functools import partial
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

import recon
import scenarios
from recon.formats.stacks import read_beside, read_stack

TIMES_MS = [12, 24, 36, 48, 60]
ECHOES = np.round(np.random.default_rng(0).uniform(900, 1100, (6, 8, 1)) * np.exp(-np.array(TIMES_MS) / 70))
AFFINE = np.array([[0, 2, 0, -5], [1.5, 0, 0, 7], [0, 0, 3, 1], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def item(**tags):
    (data := Dataset()).update(tags)
    return data


def image(echo, z=0, gain=1, pixels=None, **tags):
    geometry = {
        "ImagePositionPatient": [1, 2, z],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [1, 1],
    }
    usual = {"SOPClassUID": uid.MRImageStorage, "ImageType": ["ORIGINAL", "PRIMARY", "M"], "EchoTime": TIMES_MS[echo]}
    data = item(**usual | geometry | tags)
    data.set_pixel_data((gain * ECHOES[..., echo] if pixels is None else pixels).astype("u2"), "MONOCHROME2", 16)
    return data


def marked(data, group, creator, *element):
    data.private_block(group, "SOMEONE ELSE", create=True)  # so that the block is not the usual one
    data.private_block(group, creator, create=True).add_new(*element)
    return data


def saved(images, folder="scan"):
    Path(folder).mkdir(parents=True)
    for number, data in enumerate(images):
        data.save_as(f"{folder}/1.2.{number}", enforce_file_format=True)
    return Path(folder)


def assert_is_the_series(stack):
    np.testing.assert_allclose(stack.array[:, :, 0], ECHOES, rtol=1e-6)
    np.testing.assert_allclose(1e3 * stack.echo_times_s, TIMES_MS)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_philips_scale_slope_is_undone_in_scans_that_lie_in_their_own_folders(syntax):
    for echo in range(5):
        data = marked(
            image(echo, gain=echo + 1, RescaleSlope=7), 0x2005, "Philips MR Imaging DD 001", 0x0E, "FL", echo + 1
        )
        data.file_meta.TransferSyntaxUID = syntax
        saved([data], f"scan/{9 - echo}")
    assert_is_the_series(read_stack(Path("scan")))


def test_an_enhanced_file_gives_its_magnitudes_on_one_scale():
    def frame(echo, part):
        own = marked(item(ImagePositionPatient=[0, 0, 99]), 0x2005, "Philips MR Imaging DD 001", 0x0E, "FL", echo + 1)
        group = item(
            MREchoSequence=[item(EffectiveEchoTime=TIMES_MS[echo])],
            MRImageFrameTypeSequence=[item(ComplexImageComponent=part)],
        )
        return marked(group, 0x2005, "Philips MR Imaging DD 005", 0x0F, "SQ", [own])

    order = list(itertools.product([3, 0, 1, 4, 2], ["PHASE", "MAGNITUDE"]))
    pixels = np.array([ECHOES[..., echo] * (echo + 1) * (part != "PHASE") for echo, part in order])
    saved([image(0, pixels=pixels, PerFrameFunctionalGroupsSequence=list(itertools.starmap(frame, order)))])
    stack = read_stack(Path("scan/1.2.0"))
    assert_is_the_series(stack)
    np.testing.assert_allclose(stack.header.affine[:3, 3], [-1, -2, 0])


@pytest.mark.parametrize(
    "other",
    [
        lambda: image(1, ImageType=["ORIGINAL", "PRIMARY", "P", "ND"]),
        lambda: image(1, ImageType=["DERIVED", "PRIMARY", "T2 MAP", "ND"]),
        lambda: image(1, ImageType=["DERIVED", "SECONDARY", "PROCESSED"]),
        lambda: image(1, ImageType=["ORIGINAL", "PRIMARY", "R2_UNSPECIFIED", "R2"], EchoTime=0),
        lambda: marked(image(1), 0x0043, "GEMS_PARM_01", 0x2F, "SS", 3),
    ],
)
def test_what_is_no_echo_is_passed_over(other):
    assert_is_the_series(read_stack(saved([other(), *map(image, range(5))])))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLossless, partial(imagecodecs.jpeg8_encode, lossless=True, predictor=4, bitspersample=16)),
        (uid.JPEGLSLossless, partial(imagecodecs.jpegls_encode, out=4096)),
        (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True)),
    ],
)
def test_compressed_pixels_are_decoded(syntax, encode):
    images = list(map(image, range(5)))
    for data in images:
        data.PixelData = encapsulate([bytes(encode(data.pixel_array))])
        data["PixelData"].VR = "OB"
        data.file_meta.TransferSyntaxUID = syntax
    assert_is_the_series(read_stack(saved(images)))


def test_uneven_slices_stay_where_they_were():
    depths = [15, 0, 6]
    stack = read_stack(saved([image(echo, z, gain=1 + z) for z in depths for echo in range(5)]))
    for z in depths:
        place = apply_affine(np.linalg.inv(stack.header.affine), [-1, -2, z])
        np.testing.assert_allclose(place, place.round(), atol=1e-6)
        np.testing.assert_array_equal(stack.array[:, :, round(place[2])], (1 + z) * ECHOES)
    assert stack.array.any(axis=(0, 1, 3)).sum() == 3


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"PixelSpacing": [2, 2]}, "spacings"),
        ({"RepetitionTime": 900}, "RepetitionTime"),
        ({"ImagePositionPatient": [5, 2, 0]}, "shifted"),
    ],
)
def test_echoes_that_dont_belong_together_are_refused(odd, message):
    images = [image(echo, **{"RepetitionTime": 2000} | (odd if echo == 3 else {})) for echo in range(5)]
    with pytest.raises(recon.InputError, match=message):
        read_stack(saved(images))


def test_another_scan_or_a_file_that_is_cut_short_is_not_overlooked():
    saved([image(echo, SeriesNumber=4, SeriesDescription="cpmg") for echo in range(5)], "scan/a")
    saved([image(0, EchoTime=90, SeriesNumber=5, SeriesDescription="tse")], "scan/b")
    with pytest.raises(recon.InputError, match=r"other scans.*--key.*4 cpmg, 5 tse"):
        read_stack(Path("scan"))
    assert_is_the_series(read_stack(Path("scan"), "4"))
    Path("scan/a/1.2.0").write_bytes(Path("scan/a/1.2.0").read_bytes()[:400])
    with pytest.raises(recon.InputError, match=r"1\.2\.0"):
        read_stack(Path("scan/a"))


def test_converted_echoes_must_share_their_repetition_time():
    for echo, time in enumerate(TIMES_MS):
        volume(f"se/se_e{echo}.nii")
        Path(f"se/se_e{echo}.json").write_text(json.dumps({"EchoTime": time / 1e3, "RepetitionTime": 1 + echo}))
    with pytest.raises(recon.InputError, match="another RepetitionTime"):
        read_stack(Path("se"))


def test_denoise_reads_dicom_and_fit_reads_what_it_writes():
    saved(map(image, range(5)))
    for output in ("clean.nii.gz", "clean.mat", "clean.h5"):
        scenarios.denoise_file("scan", output, sigma=0)
        assert_is_the_series(read_stack(Path(output), is_series=True))
    maps = scenarios.fit_file("clean.nii.gz", "maps", refocusing_deg=180)
    np.testing.assert_allclose(maps.t2, 0.07, rtol=0.01)
    np.testing.assert_allclose(nibabel.load("maps/t2.nii.gz").affine, read_stack(Path("scan")).header.affine)


def volume(name, values=ECHOES[..., :1], affine=AFFINE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, affine), name)


def test_bids_names_choose_the_echoes_and_sidecars_are_inherited():
    anat = "study/sub-a/ses-1/anat/sub-a_ses-1"
    for name in ("T1w", "T2map", "echo-1_MEGRE", "echo-2_MEGRE", "run-1_echo-1_part-phase_MESE"):
        volume(f"{anat}_{name}.nii.gz")
    Path("study/dataset_description.json").write_text("{}")
    for echo, time in enumerate(TIMES_MS):
        volume(f"{anat}_run-1_echo-{echo + 8}_part-mag_MESE.nii.gz", ECHOES[..., [echo]])
        Path(f"study/echo-{echo + 8}_MESE.json").write_text(json.dumps({"EchoTime": time / 1e3 if echo else 0.4}))
    Path("study/sub-a/sub-a_echo-8_MESE.json").write_text('{"EchoTime": 0.012}')
    Path("study/sub-a/sub-a_acq-other_echo-9_MESE.json").write_text('{"EchoTime": 0.5}')
    assert_is_the_series(read_stack(Path("study/sub-a")))
    volume(f"{anat}_run-2_echo-8_MESE.nii.gz")
    with pytest.raises(recon.InputError, match="2 series; choose by --key"):
        read_stack(Path("study/sub-a"))
    assert_is_the_series(read_stack(Path("study"), "run-1"))
    assert_is_the_series(read_stack(Path(f"{anat}_run-1_echo-9_part-mag_MESE.nii.gz"), is_series=True))


def test_a_mask_marks_the_same_voxels_however_it_is_stored():
    inside = np.pad(np.random.default_rng(0).integers(0, 2, (3, 4, 2), np.uint8), [(1, 1), (2, 0), (0, 1)])
    volume("series.nii", np.ones((*inside.shape, 3)))
    series = read_stack(Path("series.nii"))
    whole = nibabel.Nifti1Image(inside, AFFINE)
    for order, flips in itertools.product(itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)):
        for mask in (whole, whole.slicer[1:4, 2:, :2]):
            nibabel.save(mask.as_reoriented(np.transpose([order, flips])), "mask.nii")
            np.testing.assert_array_equal(read_beside(Path("mask.nii"), series, "mask")[0], inside)
    for affine in (np.eye(4), AFFINE @ np.diag([2, 2, 1, 1]), AFFINE + np.eye(4, k=3), AFFINE + 40 * np.eye(4, k=3)):
        volume("mask.nii", inside, affine)
        with pytest.raises(recon.InputError, match=r"mask\.nii: .*affine"):
            read_beside(Path("mask.nii"), series, "mask")


def test_a_b1_map_is_turned_like_its_scene():
    b1 = np.linspace(0.7, 1.2, 48).reshape(6, 8, 1)
    volume("echoes.nii", ECHOES[:, :, None])
    nibabel.save(nibabel.Nifti1Image(b1, AFFINE).as_reoriented([[1, -1], [0, 1], [2, 1]]), "b1.nii")
    scenario = scenarios.load(
        "cpmg", {"scene.path": "echoes.nii", "instrument.b1_map": "b1.nii", "instrument.b1_spread": 0}
    )
    np.testing.assert_allclose(scenario.instrument.b1_map, b1[..., 0], rtol=1e-6)
