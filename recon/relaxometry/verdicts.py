"""Where the fraction can't be known, and what else puts a fit in doubt."""

import numpy as np

from recon.measurement.basics import Array
from recon.relaxometry.choices import Choices
from recon.relaxometry.floor import MOST_SAMPLES
from recon.relaxometry.pools import is_too_late

_LEAST_ECHOES = 8
_MOST_SD = 0.25  # about the largest fraction that tissue has
_NEAR_CUTOFF = 1.1  # main water with a T2 within this factor spills over it
_POOR_FIT = 2.5  # the residual over the noise
_GOOD_ENOUGH = 0.004  # of the density: a residual that hardly moves the maps, however low the noise
_NOTABLE = 0.1  # of the voxels


def undetermined(
    choices: Choices, sd: Array, single_t2_s: Array, tissue_t2_s: Array, share: Array
) -> tuple[Array, dict[int, str]]:
    """Each voxel's reason for having no fraction, or 0, and what the reasons mean. `share` is the water below the cut-off."""
    times, cutoff_s = choices.echo_times_s, choices.cutoff_s
    is_late = is_too_late(times[0], cutoff_s)
    near_s = _NEAR_CUTOFF * cutoff_s
    # Noise moves such water to either side of the cut-off, but hardly moves the single T2. Fat or fluid lengthens that one.
    is_short = ((single_t2_s < near_s) | ((tissue_t2_s < near_s) & (share > 0.6))) & (choices.options.cutoff_s is None)
    causes: dict[str, Array | bool] = {
        f"the first echo that is fitted, at {1e3 * times[0]:.3g} ms, comes too late for myelin water": is_late,
        f"{len(times)} echoes are too few for a spectrum": len(times) < _LEAST_ECHOES,
        f"noise leaves it uncertain by more than {_MOST_SD}": sd > _MOST_SD,
        "the main water's T2 is as short as myelin water's, as in muscle; to count it, give the cut-off": is_short,
    }
    reason = np.select([np.broadcast_to(each, sd.shape) for each in causes.values()], range(1, len(causes) + 1))
    return reason.astype(np.uint8), {code: text for code, text in enumerate(causes, 1) if (reason == code).any()}


def cut_off_values(signals: Array, sigma: float) -> list[str]:
    """Some scanners set values below a threshold to 0, which shortens every decay that reaches it."""
    sample = signals[:: 1 + len(signals) // MOST_SAMPLES]
    least = float(np.abs(sample[sample != 0]).min())
    if np.mean((sample == 0).any(axis=1)) < _NOTABLE or least < 2 * sigma or least == 1:
        return []
    return [
        f"Values below {least:.3g} were set to 0, which makes the maps wrong. Fit only the echoes that stay above it."
    ]


def warnings_about(
    choices: Choices, reason: Array, reasons: dict[int, str], residual: Array, density: Array
) -> list[str]:
    said = []
    if excess := choices.first_echo_excess:
        finding = (
            f"In fluid, the first echo is {excess:.0%} above the train of the others, as if the scanner had rescaled it"
        )
        advice = "; or else the fluid flows. If it is rescaled, the maps are wrong: set use_first_echo=false."
        said.append(finding + (", so it is left out." if choices.first_left_out else advice))
    for code, text in reasons.items():
        if (count := np.count_nonzero(reason == code)) >= 0.01 * len(reason):
            where = "" if count == len(reason) else f" in {count / len(reason):.0%} of the voxels"
            said.append(f"The myelin fraction can't be known{where}, and is NaN: {text}.")
    sigma = choices.floor.sigma
    is_poor = residual > np.maximum(_POOR_FIT * sigma, _GOOD_ENOUGH * density)
    if is_poor.mean() > _NOTABLE:
        size = f"{np.median(residual[is_poor] / (density[is_poor] + 1e-30)):.1%} of the signal"
        size += f", {np.median(residual[is_poor]) / sigma:.1f} times the noise" if sigma else ""
        suspects = "the B1 map, " * choices.has_b1_map + "the angle that was given, " * bool(
            choices.options.refocusing_deg
        )
        suspects += "the pulses that were given, " * (not choices.options.says_nothing)
        said.append(
            f"The model fits {is_poor.mean():.0%} of the voxels poorly: the residual there is {size}. "
            f"Check {suspects}the echo times, and the images for motion or ringing."
        )
    if not sigma:
        said.append("The series shows no noise, as after denoising or in very few voxels, so the deviations are NaN.")
    return said
