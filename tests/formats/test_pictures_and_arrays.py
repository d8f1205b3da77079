"""Values, units, order and headers survive `denoise`. With a sigma of 0 it changes no value."""

import io
import struct
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

import recon
import scenarios
from recon.formats.pictures import pictures_in, read_picture
from recon.formats.sequences import open_pictures
from recon.formats.stacks import read_stack

DEEP = np.random.default_rng(0).integers(1, 4000, (10, 12, 3), np.uint16)
GREY = DEEP[..., 0]
BYTES = (DEEP // 16).astype(np.uint8)
PLANES = np.moveaxis(DEEP, 2, 0)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def passed(name, output="out.npy", **options):
    return scenarios.denoise_file(name, output, sigma=0, **options).image


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_a_picture(orientation):
    picture = Image.fromarray(GREY)
    picture.getexif()[274] = orientation
    tifffile.imwrite("a.tif", [GREY, 2 * GREY], extratags=[(274, "H", 1, orientation, False)])
    upright = np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_array_equal(passed("a.tif", channel_axis=0), [upright, 2 * upright])


def test_white_is_zero_is_inverted_unless_imagej_only_shows_it_so():
    tifffile.imwrite("a.tif", 4095 - PLANES, photometric="miniswhite", bitspersample=12, metadata=None)
    np.testing.assert_array_equal(passed("a.tif"), PLANES)
    tifffile.imwrite("b.tif", GREY, photometric="miniswhite", description="ImageJ=1.54f\n", metadata=None)
    np.testing.assert_array_equal(passed("b.tif"), GREY)


def test_imagejs_calibration_gives_the_units_and_its_lookup_table_is_kept():
    table = np.tile(np.arange(256, dtype=np.uint16) * 256, (3, 1)) * np.uint16([[0], [1], [0]])
    tifffile.imwrite("a.tif", BYTES[..., 0], imagej=True, colormap=table, metadata={"cf": 0, "c0": -10, "c1": 0.5})
    passed("a.tif", "b.tif")
    np.testing.assert_array_equal(passed("b.tif"), BYTES[..., 0] / 2 - 10)
    with tifffile.TiffFile("b.tif") as file:
        np.testing.assert_array_equal(file.pages.first.colormap, table)


def test_a_fourth_channel_of_data_is_not_opacity_and_thumbnails_are_no_pages():
    cube = np.dstack([DEEP, GREY // 2]).astype(np.float32)
    with tifffile.TiffWriter("a.tif") as file:
        file.write(cube, photometric="rgb")
        file.write(cube[::2, ::2], photometric="rgb", subfiletype=1, metadata=None)
    np.testing.assert_array_equal(passed("a.tif"), cube)
    for dark in (np.moveaxis(cube // 16, 2, 0).astype(np.uint8), (cube * (cube > 1500)).astype(np.uint16)):
        tifffile.imwrite("b.tif", dark, photometric="rgb", planarconfig="separate" if len(dark) == 4 else "contig")
        np.testing.assert_array_equal(passed("b.tif"), dark)


@pytest.mark.parametrize("options", [{"imagej": True}, {"metadata": None, "compression": "zlib"}])
def test_a_stack_that_is_cut_short_is_refused(options):
    tifffile.imwrite("a.tif", np.tile(PLANES, (4, 1, 1)), photometric="minisblack", **options)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:1500])
    with pytest.raises(recon.InputError, match=r"a\.tif"):
        passed("a.tif")


def test_an_ome_set_is_one_stack_that_needs_all_of_its_files():
    places = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in (2, 0, 1)
    )
    sizes = 'SizeX="12" SizeY="10" SizeZ="3" SizeC="1" SizeT="1" PhysicalSizeZ="0.4"'
    for z, plane in enumerate(PLANES):
        text = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}"><Image ID="Image:0">'
            f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" {sizes}>{places}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"z{z}.ome.tif", plane, description=text, metadata=None)
    passed("z1.ome.tif", "all.ome.tif")
    with pytest.raises(recon.InputError, match="also an input"):
        passed("z1.ome.tif", "z2.ome.tif")
    Path("z0.ome.tif").unlink()
    np.testing.assert_array_equal(tifffile.imread("all.ome.tif"), PLANES)
    assert 'PhysicalSizeZ="0.4"' in tifffile.tiffcomment("all.ome.tif")
    with pytest.raises(recon.InputError, match="lacks planes"):
        passed("z1.ome.tif")


@pytest.mark.parametrize("truncate", [False, True])
def test_a_scenes_channels_are_not_its_frames(truncate):
    tifffile.imwrite("still.tif", PLANES, imagej=True, truncate=truncate, metadata={"axes": "CYX"})
    tifffile.imwrite(
        "clip.tif", np.array([PLANES, 2 * PLANES]), imagej=True, truncate=truncate, metadata={"axes": "TCYX"}
    )
    np.testing.assert_array_equal(open_pictures(Path("still.tif")), DEEP)
    frames = open_pictures(Path("clip.tif"))
    np.testing.assert_array_equal([frames[at] for at in range(len(frames))], [DEEP, 2 * DEEP])


@pytest.mark.parametrize(
    "names",
    [
        ["0.45um", "0.5um", "0.55um"],
        ["z-2", "z-1", "z0", "z1"],
        ["b-2", "b-10"],
        [f"scan1.{at}" for at in range(1, 12)],
    ],
)
def test_bands_come_in_the_order_of_their_numbers(names):
    for name in names:
        Path(f"{name}.png").touch()
    assert [file.stem for file in pictures_in(Path())] == names


def test_a_turned_ome_tiff_says_its_new_sizes():
    tifffile.imwrite(
        "a.ome.tif", PLANES, metadata={"axes": "ZYX", "PhysicalSizeX": 0.5}, extratags=[(274, "H", 1, 6, False)]
    )
    passed("a.ome.tif", "b.ome.tif")
    pixels = tifffile.xml2dict(tifffile.tiffcomment("b.ome.tif"))["OME"]["Image"]["Pixels"]
    assert (pixels["SizeX"], pixels["SizeY"], pixels["PhysicalSizeY"]) == (10, 12, 0.5)


def test_an_hdf5_array_has_its_own_fill_value_and_no_other_scans_echo_times():
    with h5py.File("a.h5", "w") as file:
        file["a/im"], file["a/TE"], file["b/im"] = DEEP, [10, 20, 30], DEEP
        file["b/im"].attrs["_FillValue"] = 7
    first, second = (read_stack(Path("a.h5"), key) for key in ("a/im", "b/im"))
    assert (first.echo_times_s.tolist(), first.no_data) == ([0.01, 0.02, 0.03], None)
    assert (second.echo_times_s, second.no_data) == (None, 7)


def test_netpbm_keeps_its_units_in_text_and_in_binary():
    Path("a.ppm").write_text(f"P3\n# by a camera\n12 10\n4095\n{' '.join(map(str, DEEP.ravel()))}\n")
    np.testing.assert_array_equal(passed("a.ppm", "b.ppm"), DEEP)
    assert Path("b.ppm").read_bytes().endswith(b"4095\n" + DEEP.astype(">u2").tobytes())
    assert b"by a camera" in Path("b.ppm").read_bytes()
    Path("a.pbm").write_text("P1\n2 2\n1 0\n0 0\n")
    assert read_picture(Path("a.pbm")).tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize("colour", [GREY[..., None], DEEP, BYTES])
def test_opacity_is_kept_beside_the_colours(colour):
    top = np.iinfo(colour.dtype).max
    alpha = np.linspace(0, top, 120).astype(colour.dtype).reshape(10, 12, 1)
    Path("a.png").write_bytes(imagecodecs.png_encode(np.dstack([colour, alpha])))
    np.testing.assert_array_equal(passed("a.png", "b.png"), colour.squeeze())
    np.testing.assert_array_equal(imagecodecs.imread("b.png"), np.dstack([colour, alpha]))
    passed("a.png", "b.tif")
    np.testing.assert_allclose(tifffile.imread("b.tif"), np.dstack([colour, alpha / top]), rtol=1e-6)


def test_a_png_keeps_its_resolution_and_text_and_an_animation_is_refused():
    (notes := PngImagePlugin.PngInfo()).add_text("Sample", "7 µm beads")
    Image.fromarray(BYTES).save("a.png", dpi=(600, 600), pnginfo=notes)
    passed("a.png", "b.png")
    assert Image.open("b.png").info == Image.open("a.png").info
    Image.fromarray(BYTES).save("a.gif", append_images=[Image.fromarray(BYTES[::-1])])
    with pytest.raises(recon.InputError, match="animation"):
        passed("a.gif")


def test_envi_fields_keep_their_bytes():
    kept = [
        "description = {Fenêtre, 20 °C,\r\n  second line}".encode("cp1252"),
        b'coordinate system string = {GEOGCS["a",1]}',
    ]
    layout = b"Samples = 12\r\nLines = 10\r\nBands = 3\r\ndata type = 12\r\ninterleave = Bil\r\nbyte order = 1"
    Path("a.HDR").write_bytes(b"\r\n".join([b"ENVI", b"; a comment = 1", *kept, layout]))
    DEEP.swapaxes(1, 2).astype(">u2").tofile("a.raw")
    np.testing.assert_array_equal(passed("a.HDR", "b.hdr"), DEEP)
    assert all(field in Path("b.hdr").read_bytes() for field in kept)


def test_a_field_of_a_struct_is_replaced_and_all_else_keeps_its_bytes():
    others = {"TR": np.uint8([[3]]), "on": np.array([[True]]), "phase": [[1j]], "name": "rat 4"}
    scipy.io.savemat(
        "a.mat", {"study": {"n": 1.5, "scan": others | {"im": DEEP, "z": 2}}, **others}, do_compression=True
    )
    passed("a.mat", "b.mat", key="study.scan.im")
    before, after = (scipy.io.loadmat(name, simplify_cells=True) for name in ("a.mat", "b.mat"))
    assert after["study"]["scan"]["im"].dtype == np.float32
    np.testing.assert_equal(after["study"], before["study"])
    scipy.io.savemat("c.mat", {"cube": DEEP, "notes": {"roi": np.eye(3)}})
    np.testing.assert_array_equal(passed("c.mat"), DEEP)
    assert scipy.io.whosmat("b.mat") == scipy.io.whosmat("a.mat")
    with pytest.raises(
        recon.InputError, match=r"study\.scan is a struct; its arrays are .*study\.scan\.im \(10 x 12 x 3\)"
    ):
        passed("a.mat", key="study.scan")


def test_the_contents_of_matlabs_objects_are_still_found_after_the_array_has_grown():
    scipy.io.savemat(cube := io.BytesIO(), {"cube": BYTES})
    scipy.io.savemat(nameless := io.BytesIO(), {"a": {"b": np.uint8([[1, 2, 3, 4, 5]])}})
    subsystem, start = nameless.getvalue()[-64:], cube.getvalue()
    Path("a.mat").write_bytes(start[:116] + struct.pack("=Q", len(start)) + start[124:] + subsystem)
    passed("a.mat", "b.mat")
    written = Path("b.mat").read_bytes()
    assert len(written) > len(start) + 64
    assert written[struct.unpack_from("=Q", written, 116)[0] :] == subsystem


def test_a_matlab_object_is_passed_over_and_keeps_its_bytes():
    def tagged(kind, data):
        return struct.pack("=2I", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat(handle := io.BytesIO(), {"h": np.uint32([0xDD000000, 2, 1, 1, 1, 1])})
    flags = tagged(6, struct.pack("=2I", 17, 0))  # the class of objects
    names = b"".join(tagged(1, word) for word in (b"taken", b"MCOS", b"datetime"))
    date = tagged(14, flags + names + handle.getvalue()[128:])
    scipy.io.savemat(cube := io.BytesIO(), {"cube": DEEP})
    Path("a.mat").write_bytes(cube.getvalue() + date)
    np.testing.assert_array_equal(passed("a.mat"), DEEP)
    passed("a.mat", "b.mat")
    assert Path("b.mat").read_bytes().endswith(date)
    with pytest.raises(recon.InputError, match="taken is an object"):
        passed("a.mat", key="taken")


def test_any_hdf5_dataset_can_be_named_and_is_written_back_in_its_place():
    with h5py.File("a.nxs", "w") as file:
        cube = file.create_dataset("entry/detector/counts", data=DEEP, compression="lzf")
        cube.attrs["units"] = "photons"
        file["entry/nm"] = [450, 550, 650]
        file["entry/nm"].make_scale()
        cube.dims[2].attach_scale(file["entry/nm"])
        file["entry/dark"] = GREY
        file["entry/data"] = h5py.SoftLink("detector")
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/x")
    with pytest.raises(recon.InputError, match=r"entry/dark \(10 x 12\), entry/detector/counts"):
        passed("a.nxs")
    with pytest.raises(recon.InputError, match="outside this file"):
        passed("a.nxs", key="elsewhere")
    passed("a.nxs", "b.h5", key="/entry/data/counts")
    with h5py.File("b.h5") as file:
        cube = file["entry/detector/counts"]
        assert (cube.dtype, cube.attrs["units"], cube.dims[2][0][1]) == (np.float32, "photons", 550)
        np.testing.assert_array_equal(cube, DEEP)
        np.testing.assert_array_equal(file["entry/dark"], GREY)


def test_patterns_go_out_as_1_bit_bmp_and_come_back_without_their_manifest():
    scenarios.simulate("single-pixel", "m.h5", {"scene.size": 8})
    for name in ("png", "bmp"):
        scenarios.export("m.h5", name, format=name)
    for file in Path("bmp").glob("*.bmp"):
        assert struct.unpack_from("<2s26xH", file.read_bytes()) == (b"BM", 1)
        np.testing.assert_array_equal(Image.open(file), Image.open(f"png/{file.stem}.png"))
    Path("bmp/manifest.json").unlink()
    on = [np.sum(Image.open(file)) for file in sorted(Path("bmp").glob("*.bmp"))]
    np.testing.assert_allclose(recon.import_readings(on, "bmp").operator.forward(np.ones((1, 8, 8))).ravel(), on)
