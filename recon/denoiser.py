"""`denoise`: from a noisy stack to a clean one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from recon.measurement import InputError, Measurement
from recon.measurement.basics import Array, Progress, ticker
from recon.solve import check_method, check_options, check_weights, reconstruct
from recon.solvers import needs
from recon.solvers.denoisers import DENOISERS, bound
from recon.stacks.denoising import Denoised, denoise_array
from recon.stacks.noise.options import NoiseOptions


def noisy_image(measurement: Measurement) -> tuple[Array, int, float | None]:
    """The image that a measurement's readings are, its channel axis, and its noise if the measurement states that."""
    operator = measurement.operator
    if not all(each.operator.is_complete for each in measurement.setups()) or not needs.has_all_readings(measurement):
        raise InputError("this measurement doesn't read every pixel, so there is no image to denoise; use reconstruct")
    if operator.axis_lengths.get("coil", 1) > 1:
        raise InputError("this scan has several coils, which must be combined; use reconstruct, with the same --method")
    if measurement.changes and not measurement.is_placed:
        raise InputError("this measurement's setup changes between frames, so they share no noise; use reconstruct")
    sigma = measurement.noise.level and measurement.noise.level / operator.peak
    sigma = sigma if operator.shown_shape == operator.shape else None  # interpolation makes neighbours share it
    return reconstruct(measurement, "linear").image, len(operator.shape.space) + (len(measurement) > 1), sigma


def denoise(
    stack: Any,
    method: str = "auto",
    effort: str = "normal",
    progress: Progress | None = None,
    *,
    channel_axis: int | None = None,
    mask: Array | None = None,
    no_data: float | None = None,
    bad_bands: Sequence[int] = (),
    **options: Any,
) -> Denoised:
    """Remove the noise from a picture, a cube, a volume or a series, real or complex. The noise is found from the stack.

    Args:
        stack: An array of 2 to 4 axes, or a `Measurement` that reads every pixel.
        method: "auto", "joint-dl", "ksvd", "kronecker" or "joint-wavelet".
        channel_axis: By default the last. One past the last says that there are no channels.
        mask: Nonzero where values count. Others come back as they were, as do `no_data` values and `bad_bands`.
        options: A method's `penalty`, in units of the noise, or `iterations`; `weights` for "best"; and whatever is known of the noise:
            noise: "gaussian", "poisson", "poisson-gaussian", "emccd", "rician", "chi" or "curve".
            sigma: Of Gaussian noise or of magnitudes, per real component, for all channels or for each.
            gain, offset, read_noise: Of a detector, in the stack's units. The gain is that of one photon.
            coils: Whose squares were summed into the magnitudes.
            correlated: Whether neighbouring pixels share their noise.
            saturation: The value at which the detector clips.
            dark, flat: One or more frames, [frame, y, x], taken in the dark and under even light.
    """
    name = check_method(method, DENOISERS)
    known = {key: options.pop(key) for key in NoiseOptions.model_fields if key in options}
    settings = check_options([name], options | {"effort": effort})
    check_weights(settings)
    run = bound(name, settings.iterated())
    if isinstance(stack, Measurement):
        stack, channel_axis, stated = noisy_image(stack)
        known = with_stated(known, stated)
    noise = NoiseOptions.checked(known)
    with threadpool_limits(1, "blas"):
        return denoise_array(
            np.asarray(stack), run, ticker(progress, name), noise, channel_axis, mask, no_data, bad_bands
        )


def with_stated(options: dict[str, Any], sigma: float | None) -> dict[str, Any]:
    """A file's own sigma holds, unless the options say otherwise."""
    is_open = all(options.get(key) is None for key in NoiseOptions.model_fields)
    return options | {"sigma": sigma} if is_open and sigma is not None else options
