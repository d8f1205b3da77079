"""What is written in any format reads back the same, by our reader and by the format's own library."""

import h5py
import imagecodecs
import netpbmfile
import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from spectral.io import envi

from recon.formats.output import write_frames
from recon.formats.stack import Stack
from recon.formats.stacks import check_stack_output, read_stack
from recon.formats.suffixes import function_for

OUTSIDE = {
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["denoised"],
    ".mat": lambda path: scipy.io.loadmat(path)["denoised"],
    ".h5": lambda path: h5py.File(path)["denoised"][()],
    ".tif": tifffile.imread,
    ".ome.tif": tifffile.imread,
    ".nii": lambda path: np.asarray(nibabel.load(path).dataobj),
    ".nii.gz": lambda path: np.asarray(nibabel.load(path).dataobj),
    ".hdr": lambda path: envi.open(path).open_memmap(),
    ".png": imagecodecs.imread,
    ".pnm": netpbmfile.imread,
    ".pam": netpbmfile.imread,
}
CHANNELS_LAST = (".nii", ".nii.gz", ".hdr")


def values(shape, dtype):
    rng = np.random.default_rng(0)
    array = rng.integers(0, 256 if dtype == "u1" else 2**16, shape).astype(dtype)
    return array + 1j * array[::-1] if array.dtype.kind == "c" else array


@pytest.mark.parametrize("suffix", OUTSIDE)
@settings(max_examples=25)
@given(data=st.data())
def test_a_stack_reads_back_with_its_values_and_its_channels(tmp_path_factory, suffix, data):
    is_picture = suffix in (".png", ".pnm", ".pam")
    shape = data.draw(st.lists(st.integers(2, 7), min_size=2, max_size=2 if is_picture else 3 + (suffix != ".hdr")))
    shape += [3] * (is_picture and data.draw(st.booleans()))
    axis = 2 if is_picture or len(shape) == 2 else data.draw(st.integers(0, len(shape) - 1))
    array = values(shape, data.draw(st.sampled_from(["u1", "u2", ">u2"] if is_picture else ["f4", "c8"])))
    path = tmp_path_factory.mktemp("trip") / f"a{suffix}"
    like = Stack(array, "npy", [], channel_axis=axis)
    check_stack_output(path, like)
    function_for("write", path)(path, array, axis, like)
    found = read_stack(path)
    expected = np.moveaxis(np.atleast_3d(array), axis, -1).squeeze() if suffix in CHANNELS_LAST else array
    np.testing.assert_array_equal(found.array.squeeze(), expected)
    np.testing.assert_array_equal(np.squeeze(OUTSIDE[suffix](path)), expected)
    assert found.array.dtype.name == array.dtype.name
    if "tif" in suffix and len(shape) > 2:
        assert found.channel_axis == axis


@settings(max_examples=60)
@given(
    sides=st.dictionaries(st.sampled_from("TZC"), st.integers(2, 4), max_size=2),
    form=st.sampled_from(["imagej", "ome", "shaped"]),
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    options=st.sampled_from([{}, {"compression": "zlib"}, {"byteorder": ">"}]),
)
def test_a_tiff_keeps_its_form_and_its_axes(tmp_path_factory, sides, form, dtype, options):
    axes = "".join(sorted(sides, key="TZC".index) if form == "imagej" else sides) + "YX"
    array = values([(sides | {"Y": 5, "X": 6})[letter] for letter in axes], dtype)
    folder = tmp_path_factory.mktemp("tiff")
    tifffile.imwrite(
        folder / "a.tif", array, photometric="minisblack", metadata={"axes": axes}, **{form: True}, **options
    )
    stack = read_stack(folder / "a.tif")
    function_for("write", folder / "b.tif")(folder / "b.tif", stack.array.astype("f4"), stack.channel_axis, stack)
    with tifffile.TiffFile(folder / "b.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == (form, axes)
        np.testing.assert_array_equal(file.asarray(), array)


@settings(max_examples=40)
@given(
    count=st.integers(1, 5),
    sides=st.lists(st.integers(2, 6), min_size=2, max_size=3),
    suffix=st.sampled_from([".npy", ".npz", ".mat", ".tif", ".ome.tif"]),
)
def test_estimates_read_back_frame_by_frame(tmp_path_factory, count, sides, suffix):
    frames = values((count, *sides), "f4")
    write_frames(path := tmp_path_factory.mktemp("frames") / f"e{suffix}", iter(frames), count)
    np.testing.assert_array_equal(read_stack(path).array, frames.squeeze())
