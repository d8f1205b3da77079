"""What `auto` spends, and its constants. docs/methods.md says how they were fitted."""

from dataclasses import dataclass, replace

from recon.priors.nonlocal_filter import Filter


@dataclass(frozen=True)
class Effort:
    """Constants of the iteration. Every one is a pure number, so the solver has no scale of its own.

    Attributes:
        gradient_steps: The most conjugate-gradient steps in one data step.
        doubt_start: The prior's first variance, over a linear estimate's. Higher wastes turns; lower keeps aliasing.
        noise_start: Its least value, over the readings' noise. Higher follows faint detail, and noise.
        peak_share: Of the strongest detail nearby, that counts where it exceeds the image's average.
        doubt_end: With `noise_end`, the last variance: shares of a linear estimate's, and of the readings' noise.
        pace: Below 1, the variance falls sooner.
        trust: The data step's variance over the prior's, moving to `trust_end`. Higher follows the readings more.
        relaxation: Above 1, each data step overshoots, which speeds ADMM.
        guide_noise: How much of the removed noise the matching sees.
        frames: Of a video, that are solved together.
        follow: Whether to update each frame from the one before, in place of solving it afresh.
    """

    iterations: int
    gradient_steps: int
    prior: Filter
    doubt_start: float
    noise_start: float
    peak_share: float
    doubt_end: float
    noise_end: float
    pace: float
    trust: float
    trust_end: float
    relaxation: float
    guide_noise: float
    frames: int = 8
    follow: bool = False

    def for_run(self, frames: int) -> "Effort":
        """Copies of a patch in neighbouring frames share much of their error, so the cut-off must rise with their number."""
        factor = frames**0.4
        return replace(
            self,
            prior=replace(self.prior, rank_strength=factor * self.prior.rank_strength),
            trust=factor * self.trust,
            trust_end=factor**0.8 * self.trust_end,
            doubt_end=self.doubt_end / factor,
        )


_NORMAL = Effort(
    iterations=22,
    gradient_steps=8,
    prior=Filter(
        members=(32,),
        step=6,
        rank_strength=0.6,
        wiener_strength=0.85,
        wiener_share=0.16,
        halvings=2,
        coarse_share=0.66,
        coarse_strength=0.88,
    ),
    doubt_start=8.0,
    noise_start=2.0,
    peak_share=0.12,
    doubt_end=0.011,
    noise_end=0.005,
    pace=0.76,
    trust=1.3,
    trust_end=1.5,
    relaxation=1.8,
    guide_noise=1.0,
)
EFFORTS = {
    "fast": replace(
        _NORMAL,
        iterations=9,
        frames=1,
        follow=True,
        gradient_steps=4,
        prior=Filter(
            members=(16,),
            step=8,
            rank_strength=0.95,
            wiener_strength=1,
            wiener_share=0,
            halvings=2,
            coarse_share=0.78,
            coarse_strength=0.72,
        ),
        doubt_start=5.4,
        doubt_end=0.022,
        noise_end=0.003,
        pace=0.95,
        trust=1.15,
        trust_end=1.4,
        relaxation=1.85,
    ),
    "normal": _NORMAL,
    "best": replace(
        _NORMAL,
        iterations=28,
        gradient_steps=12,
        prior=replace(_NORMAL.prior, members=(16, 48), step=5),
        doubt_start=12.0,
        doubt_end=0.025,
    ),
}
