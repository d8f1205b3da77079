"""A lab's log gives its readings in their places, or a message whose option settles the doubt."""

import csv
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard

import recon
from recon.formats.arrays import read_array

RNG = np.random.default_rng(3)
COUNTS = RNG.poisson(7000, 32).astype(float)
MIRRORS = np.stack([hadamard(32) > 0, hadamard(32) < 0], axis=1).reshape(64, 32)
PAIRED = RNG.poisson(MIRRORS @ RNG.uniform(20, 90, 32)).astype(float)
PAIRS = {"patterns": "hadamard-natural", "pairs": True}
WHOLE = [f"{count:.0f}" for count in COUNTS]
INDEXED = [f"{at},{count}" for at, count in enumerate(WHOLE)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.csv"

    def read(lines, end="\n", patterns="raster", shape=(4, 8), **options):
        path.write_bytes(end.join([*map(str, lines), ""]).encode())
        found = recon.import_readings(path, patterns, shape, **options)
        return np.where(True if found.valid is None else found.valid, found.readings, np.nan).squeeze()

    return read


def without(values, *places):
    return np.where(np.isin(np.arange(len(values)), places), np.nan, values)


def changed(lines, at, text):
    return [*lines[:at], text, *lines[at + 1 :]]


@settings(max_examples=200)
@given(
    marks=st.sampled_from(
        [(",", ".", ""), (";", ",", ""), (";", ",", "."), ("\t", ".", ","), (" ", ".", ""), ("|", ",", " ")]
    ),
    before=st.lists(st.sampled_from(["index", "clock", "seconds", "gate", "polarity"]), unique=True, max_size=3),
    above=st.lists(st.sampled_from(["Run of 2 May", "# gain 4", "", "Gate{s}100", "20 °C"]), max_size=3),
    below=st.sampled_from([[], [""], ["END"], ["", "# done"]]),
    lost=st.dictionaries(st.integers(0, 30), st.sampled_from(["#N/A", "NaN", "OVLD", "n/a", "#DIV/0!"]), max_size=3),
    is_headed=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
)
def test_any_ordinary_log_gives_the_same_readings(read, marks, before, above, below, lost, is_headed, end):
    separator, decimal, thousands = marks
    values = COUNTS + 0.25

    def number(value):
        return f"{value:,}".translate(str.maketrans({",": thousands, ".": decimal}))

    def cells(at):
        known = {"index": at + 1, "clock": f"10:00:{at:02}", "seconds": number(at / 4), "gate": 10, "polarity": at % 2}
        return [*(str(known[name]) for name in before), lost.get(at) or number(values[at])]

    heading = [separator.join([*before, "Counts"])] * is_headed
    lines = [*(line.format(s=separator) for line in above), *heading, *(separator.join(cells(at)) for at in range(32))]
    options = {"decimal": "comma"} if decimal == "," and not before else {}  # or they could be two columns
    np.testing.assert_array_equal(read([*lines, *below], end, **options), without(values, *lost))


@pytest.mark.parametrize(
    ("lines", "lost"),
    [
        (changed(WHOLE, 9, ""), [9]),
        (changed(WHOLE, 9, "no trigger"), [9]),
        (changed(WHOLE, 31, "#N/A"), [31]),
        (changed(WHOLE, 4, "9.9E37"), [4]),
        (changed(INDEXED, 0, "0,"), [0]),
        (changed(INDEXED, 7, "7,lamp off"), [7]),
        (INDEXED[:12] + INDEXED[14:], [12, 13]),
        ([*WHOLE[:9], "", *WHOLE[9:]], []),
        (["counts", *WHOLE[:16], "counts", *WHOLE[16:]], []),
        ([*INDEXED, "Total,224000"], []),
        ([",0", *INDEXED], []),
        ([0, *WHOLE], []),
        ([32, *WHOLE], []),
        (changed(WHOLE, 3, "#VALEUR!"), [3]),
        (changed(WHOLE, 3, "#YOK"), [3]),
        (changed(WHOLE, 3, f"# {WHOLE[3]}"), [3]),
        ([*INDEXED, ",224000"], []),
        ([f"{at * 0.37:.2f},{count}" for at, count in enumerate(WHOLE) if at != 6], [6]),
        (["0    21.5", *(f"{at} {count} 21.5" for at, count in enumerate(WHOLE) if at)], [0]),
        ([str(COUNTS.tolist())], []),
        ([f"y = [{WHOLE[0]};", *(f"{count};" for count in WHOLE[1:-1]), f"{WHOLE[-1]}];"], []),
        ([f"{count[0]}\xa0{count[1:]}" for count in WHOLE], []),
        (
            [
                f"{['Length,32,Points', 'Source,CH1,'][at] if at < 2 else ',,'},{at / 8},{count}"
                for at, count in enumerate(WHOLE)
            ],
            [],
        ),
        (["counts", "------", *WHOLE, "------"], []),
        (changed(WHOLE, 9, "---"), [9]),
        (["Values,Values", "time,counts", *(f"{at / 7},{count}" for at, count in enumerate(WHOLE))], []),
        ([",".join(changed(WHOLE, 5, "jam"))], [5]),
        ([f"{at // 8},{at % 8},{count}" for at, count in enumerate(WHOLE)], []),
    ],
)
def test_a_lost_reading_keeps_its_place_and_other_lines_take_none(read, lines, lost):
    np.testing.assert_array_equal(read(lines), without(COUNTS, *lost))


@pytest.mark.parametrize(
    ("lines", "named", "options", "expected"),
    [
        (changed(WHOLE[:20], 9, ""), "line 10 .*--gaps", {"gaps": "missing"}, without(COUNTS[:20], 9)),
        (changed(WHOLE[:20], 9, ""), "line 10 .*--gaps", {"gaps": "skip"}, np.delete(COUNTS[:20], 9)),
        (changed(WHOLE, 0, "jam"), "line 1 .*--gaps", {"gaps": "missing"}, without(COUNTS, 0)),
        (INDEXED[:9] + INDEXED[10:20], "line 10 .*--gaps", {"gaps": "missing"}, without(COUNTS[:20], 9)),
        (["Counts", "", "", *WHOLE[2:]], "line 2 .*--gaps", {"gaps": "missing"}, without(COUNTS, 0, 1)),
        (["Counts", "", *WHOLE[1:20]], "line 2 .*--gaps", {"gaps": "missing"}, without(COUNTS[:20], 0)),
        (INDEXED[3:], "line 1 .*--gaps", {"gaps": "missing"}, without(COUNTS, 0, 1, 2)),
        ([",".join(changed(WHOLE, 0, "SAT"))], "line 1 .*--gaps", {"gaps": "missing"}, without(COUNTS, 0)),
        ([0, *changed(WHOLE, 9, '""')], "line 1 .*--skip-lines 1", {"skip_lines": 1}, without(COUNTS, 9)),
        ([0, *WHOLE[:20]], "line 1 .*--skip-lines 1", {"skip_lines": 1}, COUNTS[:20]),
        ([0, *COUNTS[:20] / 1e4], "line 1 .*--skip-lines 1", {"skip_lines": 1}, COUNTS[:20] / 1e4),
        ([0, *WHOLE[:20]], "line 1 .*--skip-lines 0", {"skip_lines": 0}, [0, *COUNTS[:20]]),
        (
            [f"{at};{count / 1e3:.3f}" for at, count in enumerate(COUNTS)],
            "line 1.*--decimal",
            {"decimal": "comma"},
            COUNTS,
        ),
        ([f'"{count:,.0f}"' for count in COUNTS], "line 1.*--decimal", {"decimal": "point"}, COUNTS),
        ([f"0,{count}" for count in WHOLE], "--decimal comma", {"decimal": "comma"}, COUNTS / 1e4),
        (
            ["a,b", *(f"{a},{b}" for a, b in zip(WHOLE, WHOLE[::-1], strict=True))],
            "'a', 'b'.*--key",
            {"key": "A"},
            COUNTS,
        ),
        ([f"{31 - at},{count}" for at, count in enumerate(WHOLE)], "backwards.*--key", {"key": "2"}, COUNTS),
    ],
)
def test_a_doubt_is_named_with_the_option_that_settles_it(read, lines, named, options, expected):
    with pytest.raises(recon.InputError, match=named):
        read(lines)
    np.testing.assert_allclose(read(lines, **options), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "lines",
    [
        ["time_s,counts", *(f"{at / 10}," for at in range(32))],
        ["counts,temperature", *(f",{20 + at % 5 * at / 100}" for at in range(32))],
        [f"{at}\t100" for at in range(32)],
    ],
)
def test_bookkeeping_alone_is_no_measurement(read, lines):
    with pytest.raises(recon.InputError, match=r"empty|no readings"):
        read(lines)


def test_two_columns_are_a_pair_only_if_their_light_says_so(read):
    halves = PAIRED.reshape(-1, 2)[:16]
    np.testing.assert_array_equal(read([f"{at},{a},{b}" for at, (a, b) in enumerate(halves)], **PAIRS), PAIRED[:32])
    np.testing.assert_array_equal(read([f"{at // 2} {count}" for at, count in enumerate(PAIRED)], **PAIRS), PAIRED)
    with pytest.raises(recon.InputError, match="--key A,B"):
        read([f"{count},{RNG.normal(21, 0.1):.2f}" for count in PAIRED[:32]], **PAIRS)


def test_pairs_that_are_swapped_sorted_or_short_of_a_half_are_refused(read):
    numbered = [f"{at // 2},{count}" for at, count in enumerate(PAIRED)]
    for lines, cause in [
        ([f"{b},{a}" for a, b in PAIRED.reshape(-1, 2)], "--key A,B"),
        ([*numbered[::2], *numbered[1::2]], "half way"),
        (numbered[:20] + numbered[21:], "breaks off at line 2[12]"),
    ]:
        with pytest.raises(recon.InputError, match=cause):
            read(lines, **PAIRS)
    np.testing.assert_array_equal(read(numbered[:20] + numbered[22:], **PAIRS), without(PAIRED, 20, 21))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_spectrometers_labels_are_no_channels(read, axis):
    spectra = RNG.poisson(500, (32, 10))
    table = np.block([[0, np.arange(450, 550, 10)], [np.arange(1, 33)[:, None], spectra]])
    lines = [",".join(map(str, row)) for row in (table if axis else table.T)]
    np.testing.assert_array_equal(read(lines, channel_axis=axis), spectra.T)


@pytest.mark.parametrize("patterns", [3, 4])
def test_a_few_dim_counts_are_not_taken_for_labels(read, patterns):
    for seed in range(40):
        counts = np.random.default_rng(seed).poisson(1, (2, patterns))
        counts[:, 0] = 0, 1
        lines = [",".join(map(str, row)) for row in counts]
        np.testing.assert_array_equal(read(lines, patterns=np.eye(16)[:4], block=4), counts)


def test_channels_that_only_rise_are_still_channels(read):
    ramps = np.outer(np.arange(32) + 0.5, [1, 2, 3])
    np.testing.assert_array_equal(
        read([f"{at},{a},{b},{c}" for at, (a, b, c) in enumerate(ramps)], channel_axis=1), ramps.T
    )


def test_pairs_are_known_in_dim_light_and_under_a_background(read):
    for seed, (light, background) in itertools.product(range(10), [(0.1, 0), (1, 500)]):
        counts = np.random.default_rng(seed).poisson(light * MIRRORS.sum(axis=1) + background)
        np.testing.assert_array_equal(read([f"{a} {b} " for a, b in counts.reshape(-1, 2) * 1.0], **PAIRS), counts)


def test_the_numbers_that_pandas_adds_are_no_part_of_a_matrix(read, tmp_path):
    import pandas

    blocks = RNG.poisson(900, (8, 4))
    for index in (True, False):
        lines = pandas.DataFrame(blocks).to_csv(index=index).splitlines()
        np.testing.assert_array_equal(read(lines, patterns=np.eye(4), block=2), blocks)
        pandas.DataFrame(MIRRORS.astype(int)).to_csv(tmp_path / "p.csv", index=index)
        np.testing.assert_array_equal(read_array(tmp_path / "p.csv"), MIRRORS)


def test_thousands_that_start_late_in_a_long_table_are_noticed(read):
    with pytest.raises(recon.InputError, match=r"'1\.234' on line 4001"):
        read([*RNG.poisson(50, 4000), *["1.234"] * 96], shape=(64, 64))


@pytest.mark.parametrize("separator", [",", "\n"])
def test_a_table_of_many_batches_equals_what_csv_reads(read, separator):
    text = separator.join(changed(list(map(str, RNG.poisson(50_000, 2**16))), 60_000, "nan"))
    expected = [float(cell) for row in csv.reader(text.splitlines()) for cell in row]
    np.testing.assert_array_equal(read([text], shape=(256, 256)), expected)


def test_mixed_units_are_refused(read):
    with pytest.raises(recon.InputError, match=re.escape("mixes the units V and mV")):
        read([f"{count / 1e4} {'mV' if at % 3 else 'V'}" for at, count in enumerate(COUNTS)])


def test_a_missing_reading_does_not_harm_the_picture(scene):
    patterns = np.random.default_rng(0).integers(0, 2, (400, 256))
    readings = patterns @ scene[:16, :16].ravel()
    found = recon.import_readings(without(readings, 3, 77), patterns, (16, 16), sigma=0)
    np.testing.assert_allclose(recon.reconstruct(found, "linear"), scene[:16, :16], atol=0.01)
