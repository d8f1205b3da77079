"""The trained prior's arithmetic and its file. tests/recon/test_best.py has what it does for pictures."""

import h5py
import numpy as np
import pytest
from scipy.signal import correlate

import recon
from recon.priors.trained import prior, winograd
from recon.priors.trained.layers import CpuLayers
from recon.priors.trained.prior import Trained, layers_of
from recon.priors.trained.weights import SHIPPED, read_weights, write_weights
from scenarios.pictures import builtin


def denoised(noisy, sigma, iteration=0):
    stack = noisy.astype(np.float32)[None, None]
    return Trained(layers_of(None))(stack, np.full(stack.shape[1:], sigma**2, np.float32), stack, iteration)[0, 0]


@pytest.mark.parametrize("shape", [(1, 1, 1, 8), (2, 7, 10, 16), (1, 70, 67, 8)])
def test_the_convolution_is_scipys(shape, rng):
    maps, weights = rng.standard_normal(shape, np.float32), rng.standard_normal((8, 3, 3, shape[3]), np.float32)
    padded = np.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)])
    expected = np.concatenate([correlate(padded, each[None], "valid") for each in weights], axis=3)
    matrices = winograd.transformed(weights)
    np.testing.assert_allclose(winograd.convolved(maps, matrices), expected, atol=1e-3)
    np.testing.assert_allclose(winograd.convolved(maps, matrices, rectify=True), expected.clip(0), atol=1e-3)
    np.testing.assert_allclose(winograd.convolved(maps, matrices, plus=expected.copy()), 2 * expected, atol=1e-3)


def test_inference_equals_pytorchs(rng):
    torch = pytest.importorskip("torch")
    from scenarios.training.model import Model

    truth = np.moveaxis(builtin("astronaut", 128)[:40, 30:86, :2], 2, 0) / 255
    noisy, guide = (np.float32(truth + sigma * rng.standard_normal(truth.shape)) for sigma in (0.1, 0.02))
    sigma = rng.uniform(0.08, 0.12, truth.shape[1:]).astype(np.float32)
    ours = Trained(layers_of(None))(noisy[:, None], sigma[None] ** 2, guide[:, None], 0)[:, 0]
    model = Model({name: torch.tensor(each) for name, each in read_weights(SHIPPED).layers.items()}, plain=True)
    pictures = noisy, np.stack([sigma, sigma]), np.stack([0 * guide[0], guide[0]])
    theirs = model.clean(*map(torch.tensor, pictures)).numpy()
    assert np.std(ours - noisy) > 0.03
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


def test_tiles_leave_no_seam(rng, monkeypatch):
    noisy = builtin("camera", 200)[:150] / 255 + 0.1 * rng.standard_normal((150, 200))
    whole = denoised(noisy, 0.1, 5)
    monkeypatch.setattr(prior, "_TILE", 80)
    assert 0 < np.abs(denoised(noisy, 0.1, 5) - whole).max() < 0.01  # a tenth of the noise


def test_weights_gone_wild_cant_move_a_pixel_far(rng):
    wild = CpuLayers({name: 3 * each for name, each in read_weights(SHIPPED).layers.items()})
    noisy = rng.standard_normal((1, 1, 16, 16), np.float32)
    assert np.abs(Trained(wild)(noisy, np.ones_like(noisy[0]), noisy, 0) - noisy).max() == pytest.approx(8, abs=0.01)


def test_the_weights_are_small_and_say_how_they_were_made():
    assert SHIPPED.stat().st_size < 3e6
    training = read_weights(SHIPPED).training
    assert training["steps_done"] == training["recipe"]["steps"]


def _cut(path):
    path.write_bytes(path.read_bytes()[:-1000])


def _flipped(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def _edited(change):
    def edit(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return edit


def _replaced(file, value):
    del file["last"]
    file["last"] = value


SPOILT = {
    "cut short": (_cut, "damaged"),
    "one bit": (_flipped, "damaged"),
    "a pickle": (lambda path: path.write_bytes(b"cos\nmkdir\n(S'ran'\ntR."), "not an HDF5 file"),
    "a dictionary": (lambda path: recon.write_dictionary(path, np.ones((2, 8, 8, 1))), "not a fewphoton prior"),
    "another network": (_edited(lambda file: _replaced(file, np.ones((1, 3, 3, 64)))), "another network's"),
    "a link": (_edited(lambda file: _replaced(file, h5py.ExternalLink(str(SHIPPED), "last"))), "is a link"),
    "not finite": (_edited(lambda file: _replaced(file, np.full((48, 2, 2, 1), np.nan))), "aren't finite"),
    "newer": (_edited(lambda file: file.attrs.modify("format_version", 2)), "newer"),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_damaged_or_foreign_file_is_refused_even_after_it_was_read_whole(fault, tmp_path):
    spoil, words = SPOILT[fault]
    write_weights(path := tmp_path / "mine.h5", read_weights(SHIPPED))
    layers_of(path)
    spoil(path)
    with pytest.raises(recon.InputError, match=rf"mine\.h5.*{words}"):
        recon.denoise(np.ones((16, 16)), effort="best", weights=path)
