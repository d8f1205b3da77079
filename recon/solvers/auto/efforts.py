"""What `auto` spends, and its constants. docs/methods.md says how they were fitted."""

from dataclasses import dataclass, replace
from pathlib import Path

from recon.priors.nonlocal_filter import NonLocal

_PRIOR = NonLocal(members=(32,), step=8, rank_strength=0.6, wiener_strength=0.85, wiener_share=0.16, plain=0.3)
_SHARED_ERROR_POWER = 0.4  # of the number of frames; 0 would take their errors for independent
_LAST_STEP_POWER = 0.8


@dataclass(frozen=True)
class Effort:
    """Constants of the iteration, by default the normal effort's. Every one is a pure number, so the solver has no scale of its own.

    Attributes:
        gradient_steps: The most conjugate-gradient steps in one data step.
        drafts: The prior's, for the first pass over the schedule.
        matched_stride: Likewise, for a grey still with little noise, where 2 costs nothing.
        start_over_error: The prior's first variance, over a linear estimate's error. Higher wastes iterations; lower keeps aliasing.
        start_over_noise: Its least value, over the readings' noise. Higher follows faint detail, and noise.
        peak_share: Of the strongest detail nearby, that counts where it exceeds the image's average.
        end_over_error: With `end_over_noise`, the last variance: shares of that error, and of the readings' noise.
        pace: Below 1, the variance falls sooner.
        step_size: The data step's variance over the prior's, moving to `last_step_size`. Higher follows the readings more.
        relaxation: Above 1, each data step overshoots, which speeds ADMM.
        frames: Of a video, that are solved together.
        follow: Whether to update each frame from the one before, in place of solving it afresh.
        refine: Whether to go on with the trained prior.
        weights: Its file, if not the one that ships.
    """

    iterations: int = 22
    gradient_steps: int = 8
    prior: NonLocal = _PRIOR
    drafts: tuple[int, int] = (12, 19)
    matched_stride: int = 2
    start_over_error: float = 8.0
    start_over_noise: float = 2.0
    peak_share: float = 0.12
    end_over_error: float = 0.011
    end_over_noise: float = 0.005
    pace: float = 0.76
    step_size: float = 1.3
    last_step_size: float = 1.5
    relaxation: float = 1.8
    frames: int = 8
    follow: bool = False
    refine: bool = False
    weights: Path | None = None

    def for_run(self, frames: int) -> Effort:
        """Copies of a patch in neighbouring frames share much of their error, so the cut-off must rise with their number."""
        factor = frames**_SHARED_ERROR_POWER
        prior = replace(self.prior, rank_strength=factor * self.prior.rank_strength)
        first, last = factor * self.step_size, factor**_LAST_STEP_POWER * self.last_step_size
        end = self.end_over_error / factor
        return replace(self, prior=prior, step_size=first, last_step_size=last, end_over_error=end)


_FAST_PRIOR = NonLocal(members=(16,), step=8, rank_strength=0.95, coarse_share=0.78, coarse_strength=0.72)
_FAST = Effort(iterations=9, gradient_steps=4, prior=_FAST_PRIOR, frames=1, follow=True)
_FAST = replace(_FAST, drafts=(0, 0), matched_stride=1)
_FAST = replace(_FAST, start_over_error=5.4, end_over_error=0.022, end_over_noise=0.003, pace=0.95)
_FAST = replace(_FAST, step_size=1.15, last_step_size=1.4, relaxation=1.85)
EFFORTS = {"fast": _FAST, "normal": Effort(), "best": Effort(refine=True)}
