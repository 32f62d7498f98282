import json
import random
from collections import Counter

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from marksheet.model.output_configs import PASS_FAIL, OutputConfig
from marksheet.model.totals import Bar, ErrorGroup, Totals
from marksheet.stats.totals import add, summarize

DISTANCE = OutputConfig("continuous", lower=0.0)
TEXTS = [(name, pa.large_string()) for name in ("id", "label", "rationale", "error")]
SCHEMA = pa.schema([("position", pa.int64()), ("score", pa.float64()), *TEXTS])
PASS, FAIL = {"score": 1.0, "label": "true"}, {"score": 0.0, "label": "false"}


def totals_of(rows, piece=1_000, backwards=False):
    """Totals that were stored and read back after every piece."""
    rows = [row if isinstance(row, dict) else {"score": row} for row in rows]
    table = pa.Table.from_pylist([{"position": n, "id": f"r{n}", **row} for n, row in enumerate(rows)], SCHEMA)
    totals = Totals()
    for start in sorted(range(0, len(rows) + 1, piece), reverse=backwards):
        add(totals, table.slice(start, piece))
        totals = msgspec.json.decode(msgspec.json.encode(totals), type=Totals)
    return totals


def summary_of(rows, output=DISTANCE, **options):
    return summarize(totals_of(rows, **options), output)


def test_an_abstention_is_not_a_zero():
    summary = summary_of([1, None, 1], OutputConfig(), piece=2)
    assert (summary.scored, summary.abstained, summary.errors, summary.mean) == (2, 1, 0, 1.0)


def test_a_pass_rate_has_a_wilson_interval_and_shows_what_errors_could_hide():
    assert summary_of([PASS] * 8 + [FAIL] * 2, PASS_FAIL).ci == pytest.approx((0.4902, 0.9433), abs=1e-4)
    summary = summary_of([FAIL] * 2 + [PASS] * 6 + [{"error": "bad"}, {"error": "", **PASS}], PASS_FAIL)
    assert (summary.pass_rate, summary.mean, summary.possible) == (True, 0.75, (0.6, 0.8))
    assert summary.distribution == [Bar("true", 6), Bar("false", 2)]


def test_distances_of_0_and_1_are_not_a_pass_rate():
    summary = summary_of([0, 1, 1])
    assert not summary.pass_rate
    assert summary.distribution == [Bar("0", 1), Bar("1", 2)]


@pytest.mark.parametrize(
    ("rows", "mean", "note"),
    [
        ([], None, "No row"),
        ([{"label": "x"}], None, "no scores"),
        ([2.0], 2.0, "two scores"),
        ([1e200, -1e200], 0.0, "too large for an interval"),
        ([1.7e308, 1.7e308, -1.7e308], None, "too large for a mean"),
    ],
)
def test_an_undefined_figure_is_null_with_a_reason(rows, mean, note):
    summary = summary_of(rows, piece=1)
    assert (summary.mean, summary.ci) == (mean, None)
    assert note in summary.note


def test_the_interval_survives_a_large_offset():
    values = np.random.default_rng(1).normal(0, 1, 500)
    low, high = summary_of((values + 1e9).tolist(), piece=7).ci
    assert (low - 1e9, high - 1e9) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=1e-5)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.none(), max_size=40), st.integers(1, 20))
def test_any_scores_give_finite_figures_and_bars_that_add_up(values, piece):
    summary = summary_of(values, piece=piece)
    json.dumps(msgspec.to_builtins(summary), allow_nan=False)
    assert summary.done == len(values)
    assert sum(bar.count for bar in summary.distribution) == summary.scored
    assert len(summary.distribution) <= 12


def test_bins_are_exact_although_counts_are_bounded():
    generator = random.Random(1)
    values = [generator.random() for _ in range(9_000)] + [0.0, 0.3, 1.0]
    totals, tenths = totals_of(values), Counter(int(value * 10) for value in values)
    assert len(totals.values) <= 1_100
    assert summarize(totals, DISTANCE).distribution == [
        *(Bar(f"{n / 10:g} to <{(n + 1) / 10:g}", tenths[n]) for n in range(10)),
        Bar("1", 1),
    ]


@pytest.mark.parametrize("outliers", [[1e9], [-1.79e308, 1.79e308]])
def test_rounded_scores_are_never_shown_as_exact(outliers):
    bars = summary_of([n / 3_000 for n in range(3_000)] + outliers, piece=5_000).distribution
    assert " to <" in max(bars, key=lambda bar: bar.count).label


def test_many_labels_are_counted_in_bounded_space():
    totals = totals_of([{"label": "common" if n % 2 else f"rare {n}"} for n in range(60_000)] + [1.0], piece=20_000)
    bars = summarize(totals, OutputConfig()).distribution
    assert len(totals.labels) <= 201
    assert [bars[0], *bars[-2:]] == [Bar("common", 30_000), Bar("(other)", 29_989), Bar("(no label)", 1)]


def test_errors_are_grouped_by_kind_with_the_first_as_the_example():
    rows = [{"error": f"KeyError: 'k{n}' isn't in row {n}\nTraceback {'x' * n}"} for n in range(3)]
    rows += [{"error": f"Input {name!r} (path '$.a') must be a number, but is '{n}'."} for n, name in enumerate("xxy")]
    assert summary_of(rows, piece=1, backwards=True).common_errors == [
        ErrorGroup("KeyError: 'k0' isn't in row 0", 3, "r0", 0),
        ErrorGroup("Input 'x' (path '$.a') must be a number, but is '0'.", 2, "r3", 3),
        ErrorGroup("Input 'y' (path '$.a') must be a number, but is '2'.", 1, "r5", 5),
    ]


def test_many_kinds_of_error_are_counted_in_bounded_space():
    totals = totals_of([{"error": "x" * n} for n in range(1, 2_001)])
    assert len(totals.error_groups) <= 51
    assert sum(group.count for group in totals.error_groups.values()) == 2_000
    assert len(summarize(totals, DISTANCE).common_errors) == 5


def test_labels_are_counted_alike_in_a_long_run():
    totals = Totals(scored=10_000_000, labels={"true": 10_000_000})
    add(totals, pa.Table.from_pylist([PASS, FAIL, PASS, {}, {"error": "bad", **FAIL}], SCHEMA))
    assert totals.labels == {"true": 10_000_002, "false": 1}
