"""What a solver returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recon.diagnosis.findings import Findings
from recon.measurement import Noise, Operator
from recon.measurement.basics import Array, as_users_see


@dataclass(frozen=True, eq=False)
class Learning:
    """What a published method shows of its work.

    Attributes:
        atoms: A learned dictionary, [atom, y, x, channel].
        objective: Its value by iteration.
        chosen: Settings that the method ran with, such as `penalty`.
    """

    atoms: Array | None = None
    objective: Array | None = None
    chosen: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A recovered image. NumPy functions take it as that image.

    Attributes:
        image: In the scene's units: [y, x], or a 3-D scan's [slice, y, x], with frames first and channels last if there are several.
        noise: The noise model, with what the solver had to estimate filled in.
        operator: Likewise, where the solver had to estimate part of it, such as coil sensitivities.
        findings: The faults that were found and undone. `findings.mends` names them.
        sigma: Like `image`, each value's standard deviation, if `uncertainty` was asked for.
        encoded: The image as `operator` takes it, if a scan's `image` is cropped, interpolated or transposed from that.
        number: With `timestamp_ns`, the frame's own, as the camera counted. Of several frames, the last one's.
    """

    image: Array
    noise: Noise
    learning: Learning = field(default_factory=Learning)
    operator: Operator | None = None
    findings: Findings = field(default_factory=Findings)
    sigma: Array | None = None
    encoded: Array | None = None
    number: int = 0
    timestamp_ns: int = 0

    @property
    def source_levels(self) -> Array | None:
        """[measurement]: the light over its usual level, if drift or an uneven throughput was found."""
        return self.findings.levels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.image, dtype, copy=copy)


def as_image(planes: Array) -> Array:
    """A solver's [channel, y, x] or [channel, slice, y, x] as users see it, in single precision."""
    dtype = np.complex64 if np.iscomplexobj(planes) else np.float32
    return np.ascontiguousarray(as_users_see(np.moveaxis(planes, 0, -1)[None]), dtype)
