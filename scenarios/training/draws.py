"""Random tensors on the training device, and the noisy scenes that are made with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from recon.measurement.basics import Array, smoothed, stream, stream_key

SIDE = 96
_SPLICED = 0.15  # of the scenes show a second view through a random opening, which makes new edges
_STRIPED = 0.12  # of the scenes. Photographs have too few fine stripes to teach the network that they aren't noise


class Draws:
    """All of one step's randomness. It depends on the seed and the step alone, so training can resume anywhere."""

    def __init__(self, device: torch.device, seed: int, step: int) -> None:
        self.device = device
        self.rng = stream(seed, "training choices", step)
        self._generator = torch.Generator(device).manual_seed(stream_key(seed, "training tensors", step))

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def uniform(self, count: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """[count, 1, 1], as are the others that take a count."""
        return low + (high - low) * torch.rand((count, 1, 1), generator=self._generator, device=self.device)

    def log_uniform(self, count: int, low: float, high: float) -> Tensor:
        return self.uniform(count, math.log(low), math.log(high)).exp()

    def chance(self, count: int, share: float) -> Tensor:
        return self.uniform(count) < share

    def index(self, count: int, choices: int) -> Tensor:
        return torch.randint(choices, (count, 1, 1), generator=self._generator, device=self.device)

    def field(self, count: int) -> Tensor:
        """Smooth random pictures, with values of about 1."""
        return torch.nn.functional.interpolate(self.normal(count, 1, 5, 5), SIDE, mode="bicubic")[:, 0]


@cache
def _matrix(smooth: Callable[..., Array], arguments: tuple[int, ...], side: int, device: torch.device) -> Tensor:
    return torch.tensor(smooth(np.eye(side)[..., None], *arguments)[..., 0], dtype=torch.float32, device=device)


def filtered(smooth: Callable[..., Array], images: Tensor, *arguments: int) -> Tensor:
    """Apply one of our NumPy filters to tensors [scene, y, x]. It must be linear, and the same along each axis."""
    rows, columns = (_matrix(smooth, arguments, side, images.device) for side in images.shape[1:])
    return rows.T @ images @ columns


@dataclass(frozen=True)
class Scenes:
    """Pictures [scene, y, x]. Each of the last `followers` is a weaker channel of one of the first, its leader."""

    truth: Tensor
    followers: int

    @property
    def leaders(self) -> int:
        return len(self.truth) - self.followers

    def shared(self, values: Tensor) -> Tensor:
        """The leaders' values, and the same again for their followers."""
        return torch.cat([values, values[: self.followers]])


def draw_scenes(views: Tensor, count: int, draws: Draws) -> Scenes:
    followers = min(count // 2, int(count / 4 + draws.rng.random()))
    leaders = count - followers
    own, other = _crops(views, leaders, draws), _crops(views, leaders, draws)
    edge = (
        draws.field(leaders) + 0.3 * filtered(smoothed, draws.field(leaders) ** 2, 5) - draws.uniform(leaders, 0, 1.5)
    )
    opening = (0.5 + edge * draws.uniform(leaders, 5, 25)).clamp(0, 1)
    truth = torch.lerp(own, other, opening * draws.chance(leaders, _SPLICED))
    truth = truth ** draws.log_uniform(leaders, 0.75, 1.4)
    truth = truth * (1 - _stripes(leaders, draws) * draws.chance(leaders, _STRIPED))
    weaker = _weaker_channel(truth[:followers], opening[:followers], views, draws) if followers else truth[:0]
    return Scenes(torch.cat([torch.where(draws.chance(leaders, 0.2), 1 - truth, truth), weaker]), followers)


def with_noise(scenes: Scenes, draws: Draws) -> tuple[Tensor, Tensor]:
    """The noisy scenes, and their noise's standard deviation, which is known only roughly.

    The noise may be skewed, as that of few photons is, and may vary across the picture.
    """
    count, total = scenes.leaders, len(scenes.truth)
    level = torch.where(
        draws.chance(count, 0.08), draws.log_uniform(count, 5e-4, 2), draws.log_uniform(count, 0.008, 0.5)
    )
    sigma = scenes.shared(level * (draws.chance(count, 0.3) * draws.uniform(count, 0, 0.7) * draws.field(count)).exp())
    noise = draws.normal(total, SIDE, SIDE)
    skew = draws.chance(total, 0.3) * draws.uniform(total, -0.15, 0.25)
    noisy = scenes.truth + sigma * (noise + skew * (noise**2 - 1)) / (1 + 2 * skew**2).sqrt()
    return noisy, sigma * scenes.shared(draws.log_uniform(count, 0.96, 1.04))


def _crops(views: Tensor, count: int, draws: Draws) -> Tensor:
    """Each is flipped and transposed at random."""
    steps = torch.arange(SIDE, device=draws.device)
    rows, columns = (
        draws.index(count, views.shape[1] - SIDE + 1) + torch.where(draws.chance(count, 0.5), steps, steps.flip(0))
        for _ in range(2)
    )
    crops = views[draws.index(count, len(views)), rows.mT, columns].float()
    return torch.where(draws.chance(count, 0.5), crops, crops.mT)


def _stripes(count: int, draws: Draws) -> Tensor:
    """From 0 to 1: patches of bent stripes, as on cloth. Some are crossed by others, and some have sharp sides."""
    steps = torch.arange(SIDE, device=draws.device)
    waves = []
    for _ in range(2):
        angle, period = draws.uniform(count, 0, math.pi), draws.log_uniform(count, 2.2, 12)
        along = steps * angle.cos() + steps[:, None] * angle.sin() + 8 * draws.uniform(count) ** 2 * draws.field(count)
        waves.append((draws.log_uniform(count, 0.5, 2) * (2 * math.pi * along / period).sin()).tanh())
    wave = torch.lerp(waves[0], waves[1], 0.5 * draws.chance(count, 0.3))
    patches = (draws.field(count) * draws.log_uniform(count, 2, 30) + draws.uniform(count, -1, 3)).clamp(0, 1)
    return draws.log_uniform(count, 0.15, 0.9) * patches * (1 + wave) / 2


def _weaker_channel(leader: Tensor, opening: Tensor, views: Tensor, draws: Draws) -> Tensor:
    """Like a colour difference: the leader's shading times a hue. The hue changes with the leader's brightness, slowly
    across the picture, and at edges that the leader may lack. Some channels also have detail of their own.
    """
    count = len(leader)
    brightness = torch.lerp(leader, filtered(smoothed, leader, 5), draws.uniform(count))
    hue = draws.uniform(count, 0, 2 * math.pi) + draws.log_uniform(count, 1, 12) * brightness
    hue = hue + draws.uniform(count) * draws.field(count) + 3 * draws.uniform(count) ** 2 * opening
    shading = torch.lerp(leader, filtered(smoothed, leader, 3), draws.uniform(count) ** 2) + 0.2 * draws.uniform(count)
    own = 1.5 * draws.uniform(count) ** 4 * _crops(views, count, draws)
    return draws.log_uniform(count, 0.03, 0.7) * (shading * hue.sin() + own)
