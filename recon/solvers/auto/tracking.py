"""Fast video: predict each frame from the last by its motion, correct that by the readings, and denoise once."""

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel
from recon.priors.channels import InPrincipalComponents
from recon.priors.nonlocal_filter import NonLocal
from recon.solvers.admm import Stage, admm
from recon.solvers.terms.data_steps import DataStep, FrameByFrame
from recon.solvers.terms.likelihood import Likelihood

_PRIOR = InPrincipalComponents(NonLocal(members=(16,), step=8, halvings=0))
_FIRST_ROUNDS = 4  # of motion estimation, when there is no earlier motion to start from
_PULL = 0.2  # of the mean slope energy, towards the whole image's motion; lower follows small objects, and noise
_CUT = 0.15  # of the first frame's detail; a prediction that errs by more is dropped, which costs a full solve
_STRENGTH = 1.2  # the prior's variance over the local error
_ERROR_FLOOR = 0.1  # of the mean error, added to the local one
_STEP_SIZE = 5.0
_GRADIENT_STEPS = 4
_RELAXATION = 1.8  # makes up for the directions that the readings miss; past 2 it diverges


class Tracker:
    """Carries an image, and its motion, from frame to frame."""

    def __init__(self, data: Likelihood, image: Array) -> None:
        self._image = image
        self._unit = data.unit
        self._count = 0
        self._flow = np.zeros((2, *image.shape[1:]), np.float32)
        self._detail = float(_error(data, data.misfit(data.level(data.target)), data.valid).mean())

    def follow(self, data: Likelihood) -> Array | None:
        """The next frame, or None if it is too unlike the last to start from."""
        last = np.ascontiguousarray(self._image * (self._unit / data.unit))
        for _ in range(1 if self._count else _FIRST_ROUNDS):
            self._flow += _motion(data, _warped(last, self._flow))
        image = _warped(last, self._flow)
        used = data.informative(image)
        misfit = data.misfit(image) * used
        error = _error(data, misfit, used)
        if error.mean() > _CUT * self._detail:
            return None
        variance = (_STRENGTH * (error + _ERROR_FLOOR * error.mean()) + 1e-12).astype(np.float32)
        self._count += 1
        stage = Stage(variance[None], _STEP_SIZE, _RELAXATION)
        (state,) = admm(FrameByFrame([DataStep(data, _GRADIENT_STEPS)]), _PRIOR, [stage], image[:, None], self._count)
        self._image = state.estimate[:, 0]
        self._unit = data.unit
        return self._image


def _error(data: Likelihood, misfit: Array, used: Array) -> Array:
    """The variance of the error in an image's detail that would leave this misfit, [y, x]."""
    seen = data.operator.footprint(data.row_energy * used).mean(axis=0)
    return data.operator.footprint(np.abs(data.detail_of(misfit) * used) ** 2).mean(axis=0) / np.maximum(seen, 1e-6)


def _motion(data: Likelihood, image: Array) -> Array:
    """For each part of the image, the shift of up to a pixel that best explains the readings, [2, y, x].

    This is Lucas and Kanade's least squares, with the image's slopes seen through the operator.
    """
    padded = np.pad(image / 2, [(0, 0), (1, 1), (1, 1)], "edge")
    y = data.forward(padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]) * data.valid
    x = data.forward(padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]) * data.valid
    misfit = data.misfit(image)
    pairs = (y, y), (x, x), (x, y), (y, misfit), (x, misfit)
    yy, xx, xy, ym, xm = (data.operator.footprint((left.conj() * right).real).sum(axis=0) for left, right in pairs)
    # Where there is little detail, or only an edge, lean on the motion of the whole image.
    pull = _PULL * float(yy.mean() + xx.mean()) + 1e-20
    normal = np.array([[yy.mean(), xy.mean()], [xy.mean(), xx.mean()]], float) + pull / 100 * np.eye(2)
    down, across = np.linalg.solve(normal, [ym.mean(), xm.mean()]).tolist()
    yy, xx, xy, ym, xm = yy / pull + 1, xx / pull + 1, xy / pull, ym / pull + down, xm / pull + across
    return np.clip(np.stack([xx * ym - xy * xm, yy * xm - xy * ym]) / (yy * xx - xy * xy), -1, 1)


def _warped(image: Array, flow: Array) -> Array:
    for axis in (0, 1):
        source, image = image, np.empty_like(image)
        _shift(source, flow[axis], 1 - axis, axis, image)
    return image


@kernel
def _shift(source: Array, shifts: Array, down: int, across: int, target: Array) -> None:
    """Sample each pixel `shifts` further along a direction, by Keys's cubic with a = -3/4, which blurs little."""
    channels, height, width = source.shape
    for y in range(height):
        for x in range(width):
            whole = int(np.floor(shifts[y, x]))
            t = shifts[y, x] - whole
            near = 1 + t * t * (1.25 * t - 2.25), 1 + (1 - t) ** 2 * (-1 - 1.25 * t)
            weights = -0.75 * t * (1 - t) ** 2, near[0], near[1], -0.75 * t * t * (1 - t)
            for channel in range(channels):
                total = source.dtype.type(0)
                for tap in range(4):
                    step = whole + tap - 1
                    row = min(max(y + down * step, 0), height - 1)
                    column = min(max(x + across * step, 0), width - 1)
                    total += weights[tap] * source[channel, row, column]
                target[channel, y, x] = total
