from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
from PIL import Image

import recon
from scenarios.pictures import builtin

SCENE = builtin("camera", 16)[:8].astype(float)
SIGNS = scipy.linalg.hadamard(128)
PAIRS = np.stack([1 + SIGNS, 1 - SIGNS], axis=1).reshape(256, 128) // 2


def linear():
    return recon.reconstruct(recon.read("lab.h5"), "linear").image


@pytest.mark.parametrize("patterns", ["hadamard", "hadamard-scrambled", "fourier", "raster", "bernoulli", "uniform"])
def test_exported_patterns_import_unchanged(fewphoton, rng, patterns):
    fewphoton(
        "simulate",
        "single-pixel",
        "--set=scene.size=16",
        f"--set=instrument.patterns={patterns}",
        "--set=instrument.ratio=1/4",
        "-o",
        "m.h5",
    )
    fewphoton("export", "m.h5", "-o", "dmd", "--mirrors=270x480", "--scale=16")
    first = Image.open(min(Path("dmd").glob("*.png")))
    assert (first.mode, first.size) == ("1", (480, 270))
    planned, image = recon.read("m.h5"), rng.random((1, 16, 16))
    expected = planned.operator.forward(image) / planned.operator.gain / (256 if patterns == "uniform" else 1)
    np.save("counts.npy", planned.readings[0, 0])
    fewphoton("import", "counts.npy", "--patterns", "dmd/manifest.json", "-o", "lab.h5")
    np.testing.assert_allclose(recon.read("lab.h5").operator.forward(image), expected, rtol=1e-5)
    if patterns != "raster":  # whose images don't show how far the mirrors in use reach
        Path("dmd/manifest.json").unlink()
        fewphoton(
            "import",
            "counts.npy",
            "--patterns",
            "dmd",
            "--shape=16x16",
            *["--block=8"] * (expected.ndim == 3),
            "-o",
            "lab.h5",
        )
        np.testing.assert_allclose(recon.read("lab.h5").operator.forward(image).ravel(), expected.ravel(), rtol=2e-3)


@pytest.mark.parametrize("order", ["row", "column"])
@pytest.mark.parametrize("patterns", ["Hadamard_Natural", "signs.mat", "pairs.mat"])
def test_named_patterns_and_their_matrices_give_the_same_picture(fewphoton, patterns, order):
    scipy.io.savemat("signs.mat", {"H": SIGNS})
    scipy.io.savemat("pairs.mat", {"P": PAIRS})
    readings = PAIRS @ SCENE.ravel("F" if order == "column" else "C") + 0.125
    rows = [f"{index};{0.05 * index:.2f};{value:.4f}".replace(".", ",") for index, value in enumerate(readings)]
    Path("log.csv").write_text("\r\n".join(["Run 7", "", "Index;Time (s);Signal", *rows]))
    fewphoton(
        "import",
        "log.csv",
        "--patterns",
        patterns,
        "--pairs",
        "--pixel-order",
        order,
        "--shape=8x16",
        "--background=0.125",
        "-o",
        "lab.h5",
    )
    assert recon.read("lab.h5").operator.kind == "transform"
    np.testing.assert_allclose(linear(), SCENE, atol=0.05)


def test_differences_and_two_columns_of_pairs_are_understood(fewphoton):
    for readings, options in ((SIGNS @ SCENE.ravel(), []), ((PAIRS @ SCENE.ravel()).reshape(-1, 2), ["--pairs"])):
        np.savetxt("log.txt", readings)
        fewphoton("import", "log.txt", "--patterns=hadamard-natural", "--shape=8x16", *options, "-o", "lab.h5")
        np.testing.assert_allclose(linear(), SCENE, atol=0.05)


def test_a_run_that_was_cut_short_uses_the_first_patterns(fewphoton):
    np.save("counts.npy", np.round(PAIRS[:77] @ SCENE.ravel()))
    fewphoton("import", "counts.npy", "--patterns=hadamard-natural", "--pairs", "--shape=8x16", "-o", "lab.h5")
    np.testing.assert_array_equal(recon.read("lab.h5").operator.patterns(slice(None)).reshape(-1, 128), PAIRS[:77])


def test_a_spectrometers_table_becomes_a_cube(fewphoton):
    cube = SCENE[..., None] * [1, 0.5, 0.2, 0.1, 0.7]
    np.savetxt("spectra.csv", PAIRS @ cube.reshape(128, 5), delimiter=",")
    options = ["spectra.csv", "--patterns=hadamard-natural", "--pairs", "--shape=8x16", "-o", "lab.h5"]
    assert "--channel-axis" in fewphoton("import", *options, status=2)
    fewphoton("import", *options, "--channel-axis=1")
    np.testing.assert_allclose(linear(), cube, atol=0.05)


@pytest.mark.parametrize(("name", "message"), [("hadamard-natural", "--pairs"), ("hadamard", "hadamard-natural")])
def test_what_is_unclear_gets_a_message(fewphoton, name, message):
    np.save("counts.npy", PAIRS @ SCENE.ravel())
    assert message in fewphoton("import", "counts.npy", "--patterns", name, "--shape=8x16", "-o", "lab.h5", status=2)


def test_inspect_warns_and_reconstruct_writes_error_bars(fewphoton):
    fewphoton("simulate", "hadamard", "--set=scene.size=32", "-o", "m.h5")
    assert "The source drifts" in fewphoton("inspect", "m.h5")
    fewphoton("reconstruct", "m.h5", "-o", "picture.npy", "--uncertainty", "--effort=fast")
    sigma, error = np.load("picture-sigma.npy"), np.load("picture.npy") - recon.read_truth("m.h5")
    assert np.sqrt(np.mean(sigma**2)) == pytest.approx(error.std(), rel=0.5)


@pytest.mark.parametrize("mend", ["true", "false"])
def test_a_report_says_whether_its_estimate_was_mended(fewphoton, mend):
    fewphoton("simulate", "hadamard", "-o", "m.h5", "--set", "scene.size=32", "--set", "instrument.drift=0.05")
    fewphoton("reconstruct", "m.h5", "-o", "e.npy", "--effort", "fast", "--report", "r", "--set", f"mend={mend}")
    page = Path("r/report.html").read_text()
    assert "The source drifts" in page
    assert ("mends none of that" in page) == (mend == "false")
