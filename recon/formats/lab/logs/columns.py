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
_CHANCE = 4  # standard deviations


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
    contrast = light[:, 0] - light[:, 1]
    is_stark = np.abs(contrast) > 0.5 * light.sum(axis=1)  # such as all on and all off, whatever the scene
    usual, stark = halves[~is_stark], halves[is_stark]
    sums = halves.sum(axis=1)
    noise = _CHANCE * float((usual if len(usual) else halves).sum(axis=1).std()) + 1e-6 * np.abs(sums).max()
    levels = np.abs(halves.mean(axis=0)) * light.mean(axis=0)[::-1] / light.mean()
    spreads = usual.std(axis=0) if len(usual) >= LEAST_ROWS else np.zeros(2)
    if levels.max() > _PAIR_WITHIN * levels.min() + noise / len(halves) ** 0.5:
        return False
    if spreads.max() > _SPREAD_WITHIN * spreads.min() + 1e-6 * np.abs(sums).max():
        return False
    if not len(stark):
        return True
    lead = np.mean(np.sign(contrast[is_stark]) * (stark[:, 0] - stark[:, 1]))
    adds_up = abs(sums[is_stark].mean() - np.median(sums)) <= noise  # a background hides the contrast, but not this
    return bool(lead > 0.5 * abs(sums[is_stark].mean()) or (adds_up and lead >= -noise))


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
    may_be_dark = wanted.is_paired and len(filled) == 2 and not np.nan_to_num(values[:, filled]).any(axis=0).all()
    if len(kept) > 1 or could_be_one or may_be_dark:
        listing = ", ".join(names[at] for at in (kept if len(kept) > 1 else filled)[:8])
        raise InputError(
            f"columns {listing} could each be the readings; {choose}. If all are, save them as one column, "
            "or give a spectrometer's --channel-axis"
        )
    return kept


def of_a_spectrometer(values: Array, headings: list[str]) -> list[int]:
    """All after the bookkeeping. A steady column without a heading, or an empty one, may be a dead channel."""
    last = np.flatnonzero(~np.isnan(values).all(axis=0))[-1]
    forms = [re.sub(r"\d+", "0", heading) for heading in headings]
    is_orderly = _is_bookkeeping(values[:, last], "")  # as all channels are, of a ramp or of a scene without noise

    def is_channel(at: int) -> bool:
        if names_bookkeeping(headings[at]) or counts_up(values[:, at]):
            return False
        is_one_of_many = bool(forms[at]) and forms[at] == forms[last]
        return is_orderly or is_one_of_many or not _is_bookkeeping(values[:, at], headings[at], True)

    first = next(filter(is_channel, range(last + 1)), 0)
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
