"""What every module needs: array conventions, errors and limits, random streams, and progress."""

from recon.measurement.basics.arrays import Array, as_planes, as_users_see, narrowest, smoothed
from recon.measurement.basics.errors import (
    MAX_ARRAY_BYTES,
    MAX_FRAME_READINGS,
    MAX_FRAMES,
    MAX_IMAGE_VALUES,
    MAX_PATTERN_VALUES,
    InputError,
    PathLike,
    check_size,
    dimensions,
    naming,
    unknown_name,
)
from recon.measurement.basics.progress import Progress, Tick, part_of
from recon.measurement.basics.streams import stream, stream_key
