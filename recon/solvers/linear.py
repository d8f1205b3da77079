"""The baseline with no prior: among the images that fit the readings best, the one that is flattest in each block."""

from collections.abc import Iterator

import numpy as np

from recon.estimate import Estimate, as_image
from recon.measurement import Measurement
from recon.measurement.basics import Tick
from recon.solvers.options import Options
from recon.solvers.terms.data_steps import DataStep
from recon.solvers.terms.likelihood import Likelihood
from recon.solvers.terms.weighted import Variances

_ROUNDS = 4  # each resolves all but a thousandth of the misfit, along directions that are measured well
_GRADIENT_STEPS = 30
_NO_NOISE = Variances(np.zeros((), np.float32))


def solve(measurement: Measurement, tick: Tick, _: Options) -> Iterator[Estimate]:
    for index, frame in enumerate(measurement):
        data = Likelihood(frame)
        image = data.level(data.target)
        for _round in range(_ROUNDS):
            image = image + DataStep(data, _GRADIENT_STEPS).change(data.misfit(image), 1.0, _NO_NOISE, data.valid)
        tick(index + 1)
        yield Estimate(as_image(image * data.unit), data.noise)
