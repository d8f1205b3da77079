"""The optimiser and its schedule, with a state that can be saved and taken up again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from recon.measurement.basics import Array
from scenarios.training import muon
from scenarios.training.draws import Draws, draw_scenes, with_noise
from scenarios.training.model import Model

_RATE = 2e-3
_FINE_TUNING_RATE = 6e-5  # times the cube root of the steps, since a longer run has time to recover from larger ones
_WARM_UP = 0.02  # of the steps
_STEADY = 0.25  # until this share of the steps; then the rate falls to 0
_TEST_STEPS, _TEST_BATCH = 8, 8
_FLOOR = 3e-5  # of a scene's mean squared error; little is left to learn below it


def errors_db(model: Model, views: Tensor, count: int, draws: Draws) -> Tensor:
    """Each scene's mean squared error, once noise has been added and removed. Easy scenes count down to a floor."""
    scenes = draw_scenes(views, count, draws)
    noisy, sigma = with_noise(scenes, draws)
    leaders = scenes.leaders
    clean = model.clean(noisy[:leaders], sigma[:leaders], torch.zeros_like(noisy[:leaders]))
    if scenes.followers:
        clean = torch.cat([clean, model.clean(noisy[leaders:], sigma[leaders:], clean[: scenes.followers].detach())])
    variance = sigma.square().mean((1, 2))
    floor = (0.1 * variance).clamp(max=_FLOOR) + 2e-3 * variance
    return 10 * ((clean - scenes.truth).square().mean((1, 2)) + floor).log10()


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def _one_thread() -> Iterator[None]:
    """The convolutions bring their own threads. On a busy machine, PyTorch's would spin against them for minutes."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Trainer:
    """Keeps each layer as a matrix, which is how the optimiser sees it."""

    def __init__(self, layers: Mapping[str, Array], momenta: Mapping[str, Array] | None, device: torch.device) -> None:
        def matrix(values: Array) -> Tensor:
            return torch.tensor(values.reshape(len(values), -1), device=device)

        self._device = device
        torch.backends.cudnn.benchmark = True
        self._layers = {name: matrix(each).requires_grad_() for name, each in layers.items()}
        self._momenta = {name: matrix(momenta[name] if momenta else 0 * each) for name, each in layers.items()}

    def layers(self) -> dict[str, Array]:
        return {name: each.numpy(force=True) for name, each in self._layers.items()}

    def momenta(self) -> dict[str, Array]:
        return {name: each.numpy(force=True) for name, each in self._momenta.items()}

    def placed(self, views: Array) -> Tensor:
        return torch.from_numpy(views).to(self._device)

    @_one_thread()
    def step(self, views: Tensor, batch: int, seed: int, step: int, steps: int, is_new: bool) -> None:
        done = (step + 0.5) / steps
        peak = _RATE if is_new else min(_RATE, _FINE_TUNING_RATE * steps ** (1 / 3))
        rate = peak * min(done / _WARM_UP, 1, (1 - done) / (1 - _STEADY))
        loss = errors_db(Model(self._layers), views, batch, Draws(self._device, seed, step)).mean()
        gradients = torch.autograd.grad(loss, list(self._layers.values()))
        size = torch.nn.utils.get_total_norm(gradients)  # evened out, so that no rare batch rules the momentum
        layers = zip(self._layers.values(), self._momenta.values(), (each / size for each in gradients), strict=True)
        muon.descend(layers, rate)

    @_one_thread()
    @torch.no_grad()
    def score(self, views: Tensor) -> float:
        """Mean PSNR, on problems that are the same at every call."""
        model = Model(self._layers)
        errors = [errors_db(model, views, _TEST_BATCH, Draws(self._device, 0, at)) for at in range(_TEST_STEPS)]
        return round(-torch.cat(errors).mean().item(), 2)
