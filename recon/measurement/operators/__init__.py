"""Linear maps from an image to the mean of its readings. `base.Operator` is the seam."""

from recon.measurement.operators.base import Operator, Shape
from recon.measurement.operators.blocks import BlockOperator
from recon.measurement.operators.blur import Blurred
from recon.measurement.operators.fourier import FourierOperator, VolumeOperator
from recon.measurement.operators.matrix_free import MatrixFreeOperator
from recon.measurement.operators.patterns import RandomPatterns
from recon.measurement.operators.pixels import PixelOperator
from recon.measurement.operators.transforms import TransformOperator
from recon.measurement.operators.wrappers import Mosaic, PixelGains
