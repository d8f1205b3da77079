import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image

import recon
from recon.formats.arrays import read_array
from recon.formats.pictures import read_picture

TABLE = [[1.5, 20], [-3, 4000]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,20\n-3,4e3",
        "\ufeffRun 7, of 2 May\r\n\r\na,b\r\n1.5, 20,\r\n,,\r\n-3, 4000,\r\n",
        "a;b\n1,5;20\n-3;4.000,0\n",
        "# note\n1.5\t20\n−3\t4000\n",
        "  1.5   20\n  -3   4000\n",
        "1,5 20,0\n-3,0 4000,0\n",
        '"1.5","20"\n"-3","4,000.0"\n',
        ",1.5,20\n,-3,4000\n",
    ],
)
def test_tables_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "t.CSV").write_bytes(text.encode())
    np.testing.assert_array_equal(read_array(tmp_path / "t.CSV"), TABLE)


def test_a_column_is_chosen_by_heading_or_number(tmp_path):
    (tmp_path / "t.csv").write_text("time,Counts\n10:00,7\n10:01,9\n")
    assert (
        read_array(tmp_path / "t.csv", "counts").tolist() == read_array(tmp_path / "t.csv", "2").tolist() == [[7], [9]]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,234;5\n2,500;6", "decimals or thousands"),
        ("1,2\n3\n4,5", "line 2"),
        ("1,2\n3,x\n4,5", r"line 2 \('3,x'\)"),
        ("a,b\n1,n/a\n3,4\n5,6", r"line 2 \('1,n/a'\)"),
        ("1,2,3\n3,,4\n", "empty cell"),
        ("", "no numbers"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(recon.InputError, match=message):
        read_array(tmp_path / "t.csv")


def test_arrays_come_from_numpy_and_matlab_files(tmp_path):
    np.savez(tmp_path / "a.npz", table=TABLE, scalar=3, note="text")
    scipy.io.savemat(tmp_path / "a.mat", {"table": TABLE, "scalar": 3, "note": "text"})
    scipy.io.savemat(tmp_path / "sparse.mat", {"table": scipy.sparse.csc_matrix(TABLE)})
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file["table"] = np.transpose(TABLE)
    for name in ("a.npz", "a.mat", "sparse.mat", "v73.mat"):
        np.testing.assert_array_equal(read_array(tmp_path / name), TABLE)


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", y=[1, 2], phi=TABLE)
    with pytest.raises(recon.InputError, match=r"y \(2\), phi \(2 x 2\).*--key"):
        read_array(tmp_path / "a.npz")
    assert read_array(tmp_path / "a.npz", "y").tolist() == [1, 2]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(recon.InputError, match=r"a\.npy"):
        read_array(tmp_path / "a.npy")


def test_pictures_keep_their_depth_colours_and_orientation(tmp_path, rng):
    deep = rng.integers(0, 2**16, (4, 6, 3), np.uint16)
    (tmp_path / "deep.PNG").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(
        tmp_path / "deep.tif", np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig="separate", compression="lzw"
    )
    Image.fromarray(deep[..., 0]).save(tmp_path / "grey.png")
    np.testing.assert_array_equal(read_picture(tmp_path / "deep.PNG"), deep)
    np.testing.assert_array_equal(read_picture(tmp_path / "deep.tif"), deep)
    np.testing.assert_array_equal(read_picture(tmp_path / "grey.png"), deep[..., 0])
    colour = Image.fromarray((deep >> 8).astype(np.uint8))
    colour.quantize(256).save(tmp_path / "palette.png")
    colour.convert("CMYK").save(tmp_path / "cmyk.tif")
    (turned := Image.Exif())[0x0112] = 6
    colour.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
    for name in ("palette.png", "cmyk.tif", "turned.png"):
        np.testing.assert_array_equal(read_picture(tmp_path / name), deep >> 8)


def test_what_is_transparent_is_dark(tmp_path):
    Image.fromarray(np.array([[[200, 255], [200, 0]]], np.uint8)).save(tmp_path / "a.png")
    assert read_picture(tmp_path / "a.png").tolist() == [[200, 0]]
