"""What simulators and solvers share: the measurement record, its operators and noise models, and its file."""

from recon.measurement.basics import InputError
from recon.measurement.io.reader import read, read_scenario, read_truth, streaming
from recon.measurement.io.writer import recording, write
from recon.measurement.noise import (
    CoilNoise,
    DetectorNoise,
    GaussianNoise,
    MagnitudeNoise,
    Noise,
    PoissonNoise,
    SensorNoise,
    TabulatedNoise,
)
from recon.measurement.operators import (
    BlockOperator,
    FourierOperator,
    Operator,
    PixelOperator,
    TransformOperator,
    VolumeOperator,
)
from recon.measurement.record import Frame, Measurement, Setup
