"""The baseline with no prior: of the least-squares images, the one nearest to flat blocks."""

from collections.abc import Iterator

import numpy as np

from recon.measurement import Measurement
from recon.solvers.data_step import DataStep
from recon.solvers.estimate import Estimate, Tick, as_image
from recon.solvers.likelihood import Likelihood, Variances
from recon.solvers.options import Options

_ROUNDS = 4  # each resolves all but a thousandth of the misfit, along directions that are measured well
_GRADIENT_STEPS = 30


def solve(measurement: Measurement, tick: Tick, _: Options) -> Iterator[Estimate]:
    for index, frame in enumerate(measurement):
        data = Likelihood(frame)
        image = data.level(data.target)
        for _round in range(_ROUNDS):
            image = DataStep(data, _GRADIENT_STEPS)(image, 1.0, Variances(np.zeros((), np.float32)), data.valid)
        tick(index + 1)
        yield Estimate(as_image(image * data.unit), data.noise)
