"""Which frames the block solver takes, and what is kept from one frame to the next."""

import itertools
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from recon.diagnosis.screening import find_faults
from recon.estimate import Estimate, as_image
from recon.measurement import Frame, Setup
from recon.measurement.basics import Tick, in_threads, unreported
from recon.solvers.auto.mending import predicted
from recon.solvers.live.blocks import BlockSolver, blocks_of


class LiveSolver:
    """Call it with a camera's frames in turn. What the block solver can't take goes to effort `fast`.

    Args:
        mend: Look for faults in the first frame. If it has any, `fast` takes all frames, since it mends each.
    """

    def __init__(self, mend: bool) -> None:
        self._mend = mend
        self._is_faulty: bool | None = None if mend else False
        self._setup: Setup | None = None
        self._blocks: BlockSolver | None = None

    def __call__(self, frames: Iterable[Frame]) -> list[Estimate]:
        """The block solver takes them side by side, in threads."""
        estimates: list[Estimate] = []
        for setup, group in itertools.groupby(frames, lambda frame: frame.setup):
            run = list(group)
            if setup != self._setup:
                self._blocks, self._setup = self._prepared(run[0]), setup
            if self._blocks is None:
                estimates += map(self._iterate, run)
            else:
                estimates += (Estimate(as_image(each), self._blocks.noise) for each in in_threads(self._blocks, run))
        return estimates

    def _prepared(self, frame: Frame) -> BlockSolver | None:
        operator, noise = frame.setup.operator, frame.setup.noise
        if not (blocks := blocks_of(operator)) or frame.readings.dtype.kind == "c":
            return None
        if self._is_faulty is None:
            self._is_faulty = bool(find_faults(frame, predicted).mends)
            if self._is_faulty:
                logging.getLogger("fewphoton").warning("The first frame has faults to mend, which takes effort fast.")
        if self._is_faulty:
            return None
        return BlockSolver(operator, blocks, noise if noise.is_known else self._iterate(frame).noise)

    def _iterate(self, frame: Frame) -> Estimate:
        return self._fast([frame], unreported)[0]

    @cached_property
    def _fast(self) -> Callable[[Sequence[Frame], Tick], list[Estimate]]:
        from recon.solvers.auto.cameras import Solver
        from recon.solvers.auto.efforts import EFFORTS

        return Solver(EFFORTS["fast"], self._mend)
