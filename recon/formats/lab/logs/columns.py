"""Which of a log's columns are readings."""

import re

import numpy as np

from recon.formats.lab.logs.wanted import Wanted
from recon.formats.tables.layout import READINGS_HEADING
from recon.formats.tables.table import counts_up
from recon.measurement.basics import Array, InputError

LEAST_ROWS = 16  # in a shorter table, a column may rise or repeat by chance
_BOOKKEEPING_HEADING = re.compile(r"time|date|gate|expos|dwell|elaps|durat|temp|humid|wavel|index", re.IGNORECASE)
_PAIR_WITHIN = 1.5  # the factor by which the two halves' light may differ from what the patterns predict
_SPREAD_WITHIN = 3


def names_bookkeeping(heading: str) -> bool:
    """As "Gate, ms" does, and "Counts per gate" does not."""
    return any(_BOOKKEEPING_HEADING.search(each) and not READINGS_HEADING.search(each) for each in heading.split(" / "))


def period_of(values: Array) -> int | None:
    """After how many rows a column repeats itself, if it does so at least once."""
    is_first = values == values[0]
    returns = np.flatnonzero(is_first[1:] & ~is_first[:-1])[:1] + 1
    return next((int(at) for at in returns if 2 * at <= len(values) and (values[at:] == values[:-at]).all()), None)


def _is_bookkeeping(column: Array, heading: str, may_be_steady: bool = False) -> bool:
    """Counters, clocks and settings: they only rise, stay the same, or repeat."""
    values = column[~np.isnan(column)]
    steps = np.diff(values)
    if names_bookkeeping(heading) or (len(values) > 2 and counts_up(values)):
        return True
    if READINGS_HEADING.search(heading) or len(values) < 3:
        return False
    if not steps.any():
        return not may_be_steady
    if len(values) < LEAST_ROWS:
        return bool(heading and (steps > 0).all())
    return bool((steps >= 0).all() or period_of(values))


def _is_a_pair(halves: Array, wanted: Wanted) -> bool:
    """Whether two columns are lit as the patterns and their complements are, and in that order."""
    if 2 * len(halves) > wanted.count or any(counts_up(np.sort(column)) for column in halves.T):
        return False
    light = wanted.light[: halves.size].reshape(-1, 2)
    is_whole = ~np.isnan(halves).any(axis=1)
    halves, light = halves[is_whole], light[is_whole]
    if not len(halves):
        return False
    levels = np.abs(halves.mean(axis=0)) * light.mean(axis=0)[::-1]
    contrast = light[:, 0] - light[:, 1]
    is_stark = np.abs(contrast) > 0.5 * light.sum(axis=1)  # such as all on and all off, whatever the scene
    found = (np.sign(contrast) * (halves[:, 0] - halves[:, 1]) - 0.5 * np.abs(halves.sum(axis=1)))[is_stark]
    spreads = halves[~is_stark].std(axis=0) if np.count_nonzero(~is_stark) >= LEAST_ROWS else np.ones(2)
    return bool(
        levels.max() <= _PAIR_WITHIN * levels.min()
        and spreads.max() <= _SPREAD_WITHIN * spreads.min()
        and found.sum() >= 0
    )


def of_one_detector(
    values: Array, headings: list[str], names: list[str], wanted: Wanted, choose: str, could_be_one: bool = False
) -> list[int]:
    """One column of [measurement, column], or the two of a pair. `choose` says how the user can settle a doubt."""
    filled = np.flatnonzero(~np.isnan(values).all(axis=0)).tolist()
    for at in set(range(len(names))) - set(filled):
        if READINGS_HEADING.search(headings[at]):
            raise InputError(f"column {names[at]} is empty; if another holds the readings, {choose}")
    if len(filled) == 1 and (len(names) == 1 or not _is_bookkeeping(values[:, filled[0]], headings[filled[0]], True)):
        return filled
    kept = [at for at in filled if not _is_bookkeeping(values[:, at], headings[at])]
    if not kept:
        raise InputError(
            f"holds no readings: column {', '.join(names[at] for at in filled[:8])} only rises or repeats, or is headed as "
            f"a time or a setting; if that is wrong, {choose}"
        )
    trends = [np.sign(np.diff(values[:, at])) for at in filled if len(values) >= LEAST_ROWS]
    if any((each < 0).all() for each in trends) and not any((each > 0).all() for each in trends):
        raise InputError(
            f"a column only falls, so the rows may run backwards; sort them, or to keep their order, {choose}"
        )
    if wanted.is_paired and len(kept) == 2 and _is_a_pair(values[:, kept], wanted):
        return kept
    if len(kept) > 1 or could_be_one:
        listing = ", ".join(names[at] for at in (filled if could_be_one else kept)[:8])
        raise InputError(
            f"columns {listing} could each be the readings; {choose}. If all are, save them as one column, "
            "or give a spectrometer's --channel-axis"
        )
    return kept


def of_a_spectrometer(values: Array, headings: list[str]) -> list[int]:
    """All after the bookkeeping. A steady column without a heading, or an empty one, may be a dead channel."""
    last = np.flatnonzero(~np.isnan(values).all(axis=0))[-1]
    is_data = (not _is_bookkeeping(column, name, True) for column, name in zip(values.T, headings, strict=True))
    first = next((at for at, each in enumerate(is_data) if each), 0)
    return [at for at in range(first, last + 1) if at == first or not names_bookkeeping(headings[at])]


def check_order(others: Array, wanted: Wanted) -> None:
    """Refuse one column of readings whose bookkeeping, [row, column], shows that they aren't in the patterns' order."""
    for period in filter(None, map(period_of, others.T)):
        if wanted.is_paired and 2 * period == len(others) > 4:
            raise InputError(
                "its numbering starts again half way; each pattern's reading must come just before its complement's"
            )
        if period == wanted.blocks != len(others) // wanted.blocks:
            raise InputError(
                f"its rows go through all {period} blocks in turn; sort them by block, and then by pattern"
            )
