"""`fewphoton train`, on small crops so that a step takes a moment."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import recon
import scenarios
from camera_sim import SinglePixelCamera
from recon.priors.trained.weights import SHIPPED, read_weights
from scenarios.pictures import builtin

torch = pytest.importorskip("torch")

from scenarios.commands import training  # noqa: E402
from scenarios.training import muon, trainer, views  # noqa: E402
from scenarios.training.model import Model  # noqa: E402

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(trainer, "_TEST_STEPS", 1)
    monkeypatch.setattr(trainer, "_TEST_BATCH", 2)
    monkeypatch.setattr(trainer, "best_device", lambda: CPU)
    monkeypatch.setattr(training, "_TEST_VIEWS", 2)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for number, (name, size) in enumerate([("colour-leaves", 200), ("leaves", 48), ("beads", 170)]):
        Image.fromarray(np.uint8(255 * builtin(name, size).clip(0, 1))).save(folder / f"{number}.png")
    return folder


def test_fine_tuned_weights_reach_reconstruct_and_denoise(folder, fewphoton, scene):
    assert "2 learned from, 1 held out" in fewphoton("train", folder, "-o", "mine.h5", "--steps", 1, "--batch", 1)
    recon.write("m.h5", SinglePixelCamera().acquire(scene[:24, :24]))
    np.save("noisy.npy", scene + np.random.default_rng(0).normal(0, 0.1, scene.shape))
    for command in (("reconstruct", "m.h5"), ("denoise", "noisy.npy")):
        fewphoton(*command, "-o", "shipped.npy", "--effort", "best")
        fewphoton(*command, "-o", "mine.npy", "--effort", "best", "--weights", "mine.h5")
        assert 1e-5 < np.std(np.load("mine.npy") - np.load("shipped.npy")) < 0.02
        assert "choose effort best" in fewphoton(*command, "-o", "x.npy", "--weights", "mine.h5", status=2)


def test_a_run_that_is_stopped_and_resumed_ends_as_a_whole_one_does_and_has_learned(folder, tmp_path):
    def stop(step, done):
        if step == "training" and done > 0.3:
            raise KeyboardInterrupt

    keys = dict(steps=4, batch=1, seed=3, from_scratch=True)
    record = scenarios.train(folder, tmp_path / "whole.h5", **keys)
    assert record["after_db"] > record["before_db"] + 0.1
    with pytest.raises(KeyboardInterrupt):
        scenarios.train(folder, output := tmp_path / "resumed.h5", stop, **keys)
    assert not output.exists()
    with pytest.raises(recon.InputError, match="other seed"):
        scenarios.train(folder, output, **keys | {"seed": 4})
    steps = []
    scenarios.train(folder, output, lambda step, _: steps.append(step), **keys)
    assert steps.count("training") == 3
    np.testing.assert_equal(read_weights(output).layers, read_weights(tmp_path / "whole.h5").layers)
    assert not list(tmp_path.glob("*.unfinished"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere -o w.h5", "nowhere"),
        ("pictures/0.png -o w.h5", "two or more different pictures"),
        ("pictures -o w.png", "name it .h5"),
        ("pictures -o w.h5 --steps 0", "steps"),
        ("pictures -o w.h5 --start pictures/0.png", "not an HDF5 file"),
        ("pictures -o w.h5 --start a.h5 --from-scratch", "only one"),
    ],
)
def test_bad_input_is_refused(arguments, words, folder, fewphoton):
    assert words in fewphoton("train", *arguments.split(), status=2)


def test_only_earlier_weights_are_replaced(folder, fewphoton):
    recon.write("m.h5", SinglePixelCamera().acquire(np.ones((8, 8))))
    assert "holds no weights" in fewphoton("train", folder, "-o", "m.h5", status=2)


def test_a_dark_subtracted_stack_gives_views_of_single_pages(tmp_path):
    pages = np.float32([-1, 0, 1, 1, 3])[:, None, None] * np.ones((40, 50), np.float32)
    tifffile.imwrite(path := tmp_path / "stack.tif", pages, photometric="minisblack")
    assert set(views.views_of([path], [1], 30, 0)[:, 80, 80].tolist()) == {0, 0.25, 0.5, 1}


def test_our_convolutions_gradients_are_pytorchs():
    layers = {name: torch.tensor(each, requires_grad=True) for name, each in read_weights(SHIPPED).layers.items()}
    noisy = torch.rand((2, 32, 64), generator=torch.Generator().manual_seed(0), requires_grad=True)
    cleaned = [Model(layers, plain).clean(noisy, 0 * noisy + 0.2, noisy.flip(0)) for plain in (False, True)]
    ours, theirs = (torch.autograd.grad(each.square().sum(), [noisy, *layers.values()]) for each in cleaned)
    assert max((own - other).norm() / other.norm() for own, other in zip(ours, theirs, strict=True)) < 0.01


def test_the_optimiser_steps_as_pytorchs_muon_does():
    generator = torch.Generator().manual_seed(0)
    ours, momentum, theirs = torch.zeros(8, 24), torch.zeros(8, 24), torch.zeros(8, 24, requires_grad=True)
    optimiser = torch.optim.Muon([theirs], lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        theirs.grad = torch.randn(8, 24, generator=generator)
        muon.descend([(ours, momentum, theirs.grad)], 0.1)
        optimiser.step()
    assert (ours - theirs).norm() < 0.05 * ours.norm()  # theirs is in bfloat16
