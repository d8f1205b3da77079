"""How readings scatter about what the operator predicts. `base.Noise` is the seam."""

from recon.measurement.noise.base import Noise
from recon.measurement.noise.detector import DetectorNoise
from recon.measurement.noise.gaussian import CoilNoise, GaussianNoise
from recon.measurement.noise.magnitude import MagnitudeNoise
from recon.measurement.noise.poisson import PoissonNoise
from recon.measurement.noise.sensor import SensorNoise
from recon.measurement.noise.tabulated import TabulatedNoise
