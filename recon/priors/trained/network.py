"""The network's wiring, written once for NumPy, which runs it, and for PyTorch, which trains it.

It is a U-Net of residual blocks that predicts the noise. It has no biases and only rectifiers, so scaling its inputs
scales its output. It sees each picture less its local level, so adding a constant changes nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from recon.measurement.basics import Array, smoothed

_WIDTHS = (48, 96, 112)  # channels at each scale, from half of the picture's down to an eighth
_BLOCKS = (2, 2, 1)  # at each scale, on the way down and again on the way up
_LEVEL_WINDOW = 21  # pixels. Noise that is smoother than this stays, and so does each region's light
FEATURES = 3
CELL = 2 ** len(_WIDTHS)  # a picture's sides must be multiples of this


class Layers[Maps](Protocol):
    """The three kinds of layer. Each looks up its weights by name."""

    def convolve(self, name: str, maps: Maps, rectify: bool = False, plus: Maps | None = None) -> Maps:
        """3 x 3, with zeros beyond the edges. Weights are [out, y, x, in]."""

    def halve(self, name: str, maps: Maps) -> Maps:
        """One pixel from each 2 x 2 cell. Weights are [out, y, x, in]."""

    def double(self, name: str, maps: Maps, plus: Maps | None = None) -> Maps:
        """A 2 x 2 cell from each pixel. Weights are [in, y, x, out]."""


def weight_shapes() -> dict[str, tuple[int, int, int, int]]:
    shapes = {"first": (_WIDTHS[0], 2, 2, FEATURES), "last": (_WIDTHS[0], 2, 2, 1)}
    for scale, (width, blocks) in enumerate(zip(_WIDTHS, _BLOCKS, strict=True)):
        if scale:
            shapes[f"halve{scale}"] = shapes[f"double{scale}"] = (width, 2, 2, _WIDTHS[scale - 1])
        shapes |= {f"scale{scale}.{block}{half}": (width, 3, 3, width) for block in range(2 * blocks) for half in "ab"}
    return shapes


def noise_in[Maps](layers: Layers[Maps], features: Maps) -> Maps:
    """One channel: what to take from the noisy picture."""
    return layers.double("last", _through(layers, 0, layers.halve("first", features)))


def _through[Maps](layers: Layers[Maps], scale: int, maps: Maps) -> Maps:
    """One scale's blocks, with all coarser scales between their two halves."""
    for block in range(2 * _BLOCKS[scale]):
        if block == _BLOCKS[scale] and scale + 1 < len(_WIDTHS):
            coarse = _through(layers, scale + 1, layers.halve(f"halve{scale + 1}", maps))
            maps = layers.double(f"double{scale + 1}", coarse, plus=maps)
        inner = layers.convolve(f"scale{scale}.{block}a", maps, rectify=True)
        maps = layers.convolve(f"scale{scale}.{block}b", inner, plus=maps)
    return maps


def local_level(image: Array) -> Array:
    return smoothed(smoothed(image, _LEVEL_WINDOW), _LEVEL_WINDOW)


def features_of(noisy: Any, sigma: Any, leader: Any, level: Callable[[Any], Any] = local_level) -> Sequence[Any]:
    """The network's inputs. All are pictures of one shape, as arrays or as tensors.

    Args:
        sigma: The noise's standard deviation.
        leader: A stronger channel of the same scene, already denoised, or zeros.
    """
    return noisy - level(noisy), sigma, leader - level(leader)
