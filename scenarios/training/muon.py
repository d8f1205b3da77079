"""The Muon optimiser (Jordan and others, 2024): momentum whose singular values are evened out, layer by layer.

PyTorch has one too, but it works in bfloat16, which on most CPUs takes longer than the gradients do.
"""

from collections.abc import Iterable
from itertools import groupby

import torch
from torch import Tensor

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05
_QUINTIC = 3.4445, -4.7750, 2.0315  # five rounds of it take any singular value that matters to about 1
_ROUNDS = 5
_SIZE = 0.2  # of an update's values over the rate, as with Adam


def orthogonalised(matrices: Tensor) -> Tensor:
    """[matrix, row, column], by Newton-Schulz iteration."""
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_QUINTIC[0])
    return matrices


@torch.no_grad()
def descend(layers: Iterable[tuple[Tensor, Tensor, Tensor]], rate: float) -> None:
    """Update each (weights, momentum, gradient) in place. All are matrices."""
    for shape, alike in groupby(sorted(layers, key=lambda each: each[0].shape), lambda each: each[0].shape):
        weights, momenta, gradients = zip(*alike, strict=True)
        gradient = torch.stack(gradients)
        momentum = torch.lerp(gradient, torch.stack(momenta), _MOMENTUM)
        update = orthogonalised(torch.lerp(gradient, momentum, _MOMENTUM)) * (rate * _SIZE * max(shape) ** 0.5)
        changed = torch.stack(weights) * (1 - rate * _WEIGHT_DECAY) - update
        for old, new in zip(weights + momenta, (*changed, *momentum), strict=True):
            old.copy_(new)
