"""The network in PyTorch."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d

from recon.measurement.basics import Array, stream
from recon.priors.trained import winograd
from recon.priors.trained.network import features_of, local_level, noise_in, weight_shapes
from scenarios.training.draws import filtered


def first_weights(seed: int) -> dict[str, Array]:
    """A network that changes nothing, and whose blocks start small beside their inputs."""
    rng = stream(seed, "training weights")
    layers = {}
    for name, shape in weight_shapes().items():
        gain = 0 if name == "last" else 0.3 if name.endswith("b") else 1
        layers[name] = (gain * rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
    return layers


def _channels_last(maps: Tensor) -> Array:
    return maps.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _channels_second(maps: Array) -> Tensor:
    return torch.from_numpy(maps).permute(0, 3, 1, 2).detach()


def _both_ways(weights: Array) -> tuple[Array, Array]:
    """The matrices of a convolution, and of its adjoint."""
    return winograd.transformed(weights), winograd.transformed(weights[:, ::-1, ::-1].swapaxes(0, 3))


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weights: Tensor, matrices: tuple[Array, Array]) -> Tensor:
        context.save_for_backward(maps)
        context.adjoint = matrices[1]
        return _channels_second(winograd.convolved(_channels_last(maps), matrices[0]))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        gradient = _channels_last(gradients[0])
        of_weights = winograd.weights_gradient(_channels_last(*context.saved_tensors), gradient)
        return _channels_second(winograd.convolved(gradient, context.adjoint)), _channels_second(of_weights), None


class Model:
    """Its maps are [scene, channel, y, x], stored with the channels last. On a GPU they are in bfloat16.

    On a CPU it uses our convolution, which is the faster, unless it is told to be `plain`.
    """

    def __init__(self, layers: Mapping[str, Tensor], plain: bool = False) -> None:
        self._is_plain = plain or layers["first"].is_cuda
        self._matrices: dict[str, tuple[Array, Array]] = {}
        self._dtype = torch.bfloat16 if layers["first"].is_cuda else torch.float32
        shaped = {name: layers[name].view(shape).to(self._dtype) for name, shape in weight_shapes().items()}
        self._layers = {name: each.permute(0, 3, 1, 2) for name, each in shaped.items()}

    def convolve(self, name: str, maps: Tensor, rectify: bool = False, plus: Tensor | None = None) -> Tensor:
        weights = self._layers[name]
        if self._is_plain:
            maps = conv2d(maps, weights, padding=1)
        else:
            self._matrices[name] = self._matrices.get(name) or _both_ways(_channels_last(weights))
            maps = _Winograd.apply(maps, weights, self._matrices[name])
        return maps.relu() if rectify else maps if plus is None else maps + plus

    def halve(self, name: str, maps: Tensor) -> Tensor:
        return conv2d(maps, self._layers[name], stride=2)

    def double(self, name: str, maps: Tensor, plus: Tensor | None = None) -> Tensor:
        maps = conv_transpose2d(maps, self._layers[name], stride=2)
        return maps if plus is None else maps + plus

    def clean(self, noisy: Tensor, sigma: Tensor, leader: Tensor) -> Tensor:
        """Of pictures [scene, y, x]; `features_of` describes the arguments."""
        features = [each.to(self._dtype) for each in features_of(noisy, sigma, leader, partial(filtered, local_level))]
        return noisy - noise_in(self, torch.stack(features, dim=3).permute(0, 3, 1, 2))[:, 0]
