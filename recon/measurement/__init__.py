"""The measurement record, its operators and noise models, and its file."""

from recon.measurement.blocks import BlockOperator
from recon.measurement.errors import InputError
from recon.measurement.noise import GaussianNoise, Noise, PoissonNoise, SensorNoise
from recon.measurement.operators import FourierOperator, MatrixFreeOperator, Operator, PixelOperator
from recon.measurement.patterns import RandomPatterns
from recon.measurement.reader import read, read_scenario, read_truth, streaming
from recon.measurement.record import Frame, Measurement, Setup
from recon.measurement.transforms import TransformOperator
from recon.measurement.writer import recording, write

__all__ = [
    "BlockOperator",
    "FourierOperator",
    "Frame",
    "GaussianNoise",
    "InputError",
    "MatrixFreeOperator",
    "Measurement",
    "Noise",
    "Operator",
    "PixelOperator",
    "PoissonNoise",
    "RandomPatterns",
    "SensorNoise",
    "Setup",
    "TransformOperator",
    "read",
    "read_scenario",
    "read_truth",
    "recording",
    "streaming",
    "write",
]
