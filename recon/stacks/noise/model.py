"""What is known of a stack's noise, and how to say it in a line."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recon.measurement.basics import Array
from recon.stacks.noise.blocks import Points
from recon.stacks.noise.laws import Law

FEW_CHANNELS = 4  # up to this many are colours, each with a law of its own. More are a cube or a series, and share one
_LINES = {
    "gaussian": "Gaussian: sigma {sigma}",
    "poisson": "Poisson: the values are photon counts",
    "poisson-gaussian": "Poisson-Gaussian: {gain} codes a photon, {floor}",
    "emccd": "EMCCD: {gain} codes a photon, with twice the shot noise's variance, {floor}",
    "rician": "Rician: sigma {sigma}",
    "chi": "Non-central chi: {coils} coils, sigma {sigma}",
    "curve": "Signal-dependent: sigma from {least_sigma} to {greatest_sigma}, on a measured curve",
}


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """`str()` states it in one line.

    Attributes:
        laws: Of variance against mean: one for each channel, or one that all share.
        points: What each law was fitted to.
        values: The stack's least and greatest.
        sigmas: Each channel's own level, where its law leaves that open.
        spectra: Of correlated noise once its variance is even, [component, 8, 8]. Colours have brightness first.
        looks_correlated: What the data say, whatever was stated.
    """

    laws: list[Law]
    points: list[Points]
    values: tuple[float, float]
    is_correlated: bool = False
    sigmas: Array | None = None
    spectra: Array | None = None
    looks_correlated: bool = False

    @property
    def kind(self) -> str:
        """That of the most general law."""
        return max((law.kind for law in self.laws), key=list(_LINES).index)

    @property
    def is_plain(self) -> bool:
        """Whether the noise is white, and doesn't follow the signal."""
        is_clipped = any(np.isfinite(law.clip).any() for law in self.laws)
        return self.kind == "gaussian" and not self.is_correlated and not is_clipped

    @property
    def correlation(self) -> tuple[float, float]:
        """Between neighbouring pixels, down and across."""
        if self.spectra is None:
            return 0.0, 0.0
        power = self.spectra.sum(axis=0)
        cosines = np.cos(np.pi * (np.arange(len(power)) + 0.5) / len(power))
        return float(cosines @ power.sum(axis=1) / power.sum()), float(cosines @ power.sum(axis=0) / power.sum())

    def laws_for(self, channels: int) -> list[Law]:
        """One for each."""
        return self.laws * (channels // len(self.laws))

    def with_sigmas(self, sigmas: Array) -> Self:
        """Where a law has a sigma, each channel gets its own."""
        laws = self.laws_for(len(sigmas))
        noises: list[Any] = [law.noise for law in laws]
        laws = [
            law._replace(noise=replace(noise, sigma=float(sigma)))
            for law, noise, sigma in zip(laws, noises, sigmas, strict=True)
        ]
        return replace(self, laws=laws, sigmas=sigmas)

    def parameters(self) -> list[dict[str, Any]]:
        """Each law's kind and numbers."""
        return [_parameters(law) for law in self.laws]

    def __str__(self) -> str:
        every = self.parameters()
        kinds = {each["kind"]: [n for n, other in enumerate(every) if other["kind"] == each["kind"]] for each in every}
        lines = [(numbers, _line([every[number] for number in numbers])) for numbers in kinds.values()]
        line = "; ".join(
            f"channel {' and '.join(map(str, numbers))}, " * (len(kinds) > 1) + each for numbers, each in lines
        )
        if ends := sorted({end + 0.0 for law in self.laws for end in law.clip if np.isfinite(end)}):
            line += f"; clipped at {' and '.join(f'{end:g}' for end in ends)}"
        if self.is_correlated:
            line += "; neighbours correlate by {:.2f} down and {:.2f} across".format(*self.correlation)
        return line


def _parameters(law: Law) -> dict[str, Any]:
    stored = law.noise.stored()
    found: dict[str, Any] = {name: stored[name] for name in ("sigma", "coils", "gain", "read_noise") if name in stored}
    if "gain" in found:
        found |= {"offset": stored["background"], "is_offset_known": law.is_offset_known}
    if "variances" in stored:
        found |= {
            "least_sigma": float(stored["variances"].min()) ** 0.5,
            "greatest_sigma": float(stored["variances"].max()) ** 0.5,
        }
    return {"kind": law.kind} | found


def _line(alike: list[dict[str, Any]]) -> str:
    """Numbers that differ between channels are given as a range."""

    def worded(name: str) -> str:
        ends = (pick(each[name] or 0 for each in alike) for pick in (min, max))
        return " to ".join(dict.fromkeys(f"{end:.0f}" if 100 <= abs(end) < 1e7 else f"{end:.3g}" for end in ends))

    words = {name: worded(name) for name in alike[0] if name != "kind"}
    if "least_sigma" in words:
        words = {"least_sigma": words["least_sigma"].split()[0], "greatest_sigma": words["greatest_sigma"].split()[-1]}
    if "gain" in words:
        about = "" if all(each["is_offset_known"] for each in alike) else " (the data barely tell these two apart)"
        words["floor"] = f"offset {words['offset']}, read noise {words['read_noise']}{about}"
    return _LINES[alike[0]["kind"]].format(**words).replace(": 1 codes", ": 1 code")
