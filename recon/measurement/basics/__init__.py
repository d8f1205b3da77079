"""What every module needs: array conventions, errors and limits, random streams, threads and progress."""

from recon.measurement.basics.arrays import Array, Linear, Sides, Values, as_planes, as_users_see, slices, smoothed
from recon.measurement.basics.errors import InputError, PathLike, check_size, dimensions, naming, unknown_name
from recon.measurement.basics.progress import Metrics, Progress, Tick, part_of, ticker, unreported
from recon.measurement.basics.streams import stream, stream_key
from recon.measurement.basics.threads import in_bands, in_threads
