"""Running totals of results, whose size does not grow with the rows, and the summary that they give."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np
import pyarrow as pa
from msgspec import UNSET, structs
from numpy.typing import NDArray

from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.model.output_configs import OutputConfig
from marksheet.model.totals import Bar, ErrorGroup, Summary, Totals
from marksheet.stats import histogram, latency, means, reliability
from marksheet.stats.intervals import bounds_of
from marksheet.stats.means import OVERFLOW
from marksheet.stats.units import spread, sums_by_unit

MOST_LABELS = 200
MOST_ERROR_GROUPS = 50
OTHER, NO_LABEL = "(other)", "(no label)"

_COUNTED = ("label", "direction")
_LABEL_BARS = 12
_COMMON_ERRORS = 5
_MESSAGE_LENGTH = 300
# Arrow counts labels faster than Python does, but takes 40 ms to import its kernels.
_ROWS_WORTH_ARROW = 200_000
# An input's name and path tell one problem from another, so they are kept.
_VARIABLE = re.compile(r"""^(Input '\w+'(?: \(path .*?['"…]\))?)|(?<!\w)(?:'[^']*['…]|"[^"]*["…])|\d+(?:\.\d+)?""")


def add(totals: Totals, results: pa.Table) -> None:
    """Count more results, in every series. An error is neither scored nor abstained, whatever else its row holds."""
    failed = arrays.valid(results["error"])
    scored, errors = _add_scored(totals, results, None, failed), int(np.count_nonzero(failed))
    totals.errors += errors
    totals.abstained += results.num_rows - int(np.count_nonzero(scored)) - errors
    if errors:
        _add_errors(totals, results, np.flatnonzero(failed).tolist())
    if pieces.LATENCY in results.column_names:
        seconds = pieces.measure(results)[scored]
        totals.latencies = latency.counted(totals.latencies, seconds[~np.isnan(seconds)])
    if pieces.COST in results.column_names:
        costs = arrays.to_numpy(results[pieces.COST])
        totals.cost += float(np.nansum(costs))
        totals.priced += int(np.count_nonzero(~np.isnan(costs[scored])))
    totals.has_metadata |= pieces.has_metadata(results)
    for key in pieces.keys(results):
        own = totals.keyed.get(key) or Totals()
        more = _add_scored(own, results, key, failed) & ~scored
        totals.keyed[key], scored = own, scored | more
        totals.only_keyed += int(np.count_nonzero(more))


def _add_scored(totals: Totals, piece: pa.Table, key: str | None, failed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    scores, results = pieces.measure(piece, key), pieces.series(piece, key, _COUNTED)
    has_score = ~np.isnan(scores) & ~failed
    has_label = arrays.valid(results["label"]) & ~failed
    # A task's row has an output unless it failed. One that was made in a batch has no latency.
    scored: NDArray[np.bool_] = (
        ~failed if key is None and pieces.LATENCY in piece.column_names else has_score | has_label
    )
    totals.scored += int(np.count_nonzero(scored))
    if has_score.any():
        _add_numbers(totals, numbers := np.clip(scores[has_score], -OVERFLOW, OVERFLOW))
        totals.binary = totals.binary and bool(((numbers == 0) | (numbers == 1)).all())
        totals.values = histogram.counted(totals.values, numbers)
    if has_label.any():
        _add_labels(totals, results["label"], has_label)
    if (directions := results["direction"]).null_count < len(directions):
        totals.direction = directions[int(arrays.valid(directions).argmax())].as_py()
    return scored


def of_series(totals: Totals, key: str | None) -> Totals:
    """A row's error is one in every series, and a row that lacks a key abstains in its series."""
    if key is None:
        return totals
    own = totals.keyed.get(key) or Totals()
    abstained = totals.scored + totals.abstained - own.scored
    shared = {"errors": totals.errors, "error_groups": totals.error_groups, "cached": totals.cached}
    return structs.replace(own, abstained=abstained, **shared)


def of_scores(scores: NDArray[np.float64], units: Indexes | None = None) -> Totals:
    """As much of their totals as a mean and its interval need. `units` gives each score's unit of sampling."""
    totals = Totals(units=None if units is None else spread(*sums_by_unit(scores, units)))
    if len(scores):
        _add_numbers(totals, scores)
    return totals


def _finite(value: float) -> float:
    return value if abs(value) < OVERFLOW else OVERFLOW


def _add_numbers(totals: Totals, scores: NDArray[np.float64]) -> None:
    before, count = totals.numbers, len(scores)
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(scores.sum())
        squares = float(np.square(scores - total / count).sum())
    if before:
        # The pairwise update of Chan, Golub and LeVeque, which subtracts no large sums of squares.
        shift = total / count - totals.sum / before
        squares += shift * shift * (before * count / (before + count))
    totals.numbers += count
    totals.sum = OVERFLOW if totals.sum == OVERFLOW else _finite(totals.sum + total)
    totals.squares = _finite(totals.squares + squares)
    lowest, highest = float(scores.min()), float(scores.max())
    totals.lowest = lowest if totals.lowest is None else min(lowest, totals.lowest)
    totals.highest = highest if totals.highest is None else max(highest, totals.highest)


def _add_labels(totals: Totals, column: pa.ChunkedArray, counted: NDArray[np.bool_]) -> None:
    if np.count_nonzero(counted) != len(column) - column.null_count:
        column = column.filter(arrays.from_numpy(counted))
    if totals.scored < _ROWS_WORTH_ARROW:
        counts = dict(Counter(column.to_pylist()))
    else:
        pairs = column.value_counts()
        counts = dict(zip(pairs.field("values").to_pylist(), pairs.field("counts").to_pylist()))
    counts.pop(None, None)
    for label, count in sorted(counts.items(), key=lambda pair: -pair[1]):
        key = label if label in totals.labels or len(totals.labels) < MOST_LABELS else OTHER
        totals.labels[key] = totals.labels.get(key, 0) + count


@lru_cache(maxsize=256)
def _masked(line: str) -> str:
    return _VARIABLE.sub(lambda found: found[1] or "#", line)


def _add_errors(totals: Totals, results: pa.Table, indexes: list[int]) -> None:
    messages, ids, positions = (results[name].to_pylist() for name in ("error", "id", "position"))
    groups = totals.error_groups
    for index in indexes:
        line = messages[index].lstrip()[:_MESSAGE_LENGTH].partition("\n")[0]
        key = _masked(line)
        if key not in groups and len(groups) >= MOST_ERROR_GROUPS:
            key, line = OTHER, f"Errors of other kinds, such as: {line}"
        group = groups.get(key)
        if group is None or positions[index] < group.position:
            group = groups[key] = ErrorGroup(line, group.count if group else 0, ids[index], positions[index])
        group.count += 1


def output_shown(totals: Totals, output: OutputConfig, key: str | None) -> OutputConfig:
    """A series' config. Where no direction was chosen, the one that its results name holds."""
    if key is not None and output.derives(key):
        return output_shown(totals, output, key.rpartition(".")[0] or None).passing()
    own, direction = output.of(key), of_series(totals, key).direction
    direction = direction if direction and own.follows_results else own.direction
    return structs.replace(own, direction=direction, must_maximize=UNSET)


def summarize_all(totals: Totals, output: OutputConfig) -> tuple[Summary, dict[str | None, Summary]]:
    """The summary of an execution, and those of its series by key."""
    plain = summarize(totals, output)
    keys = dict.fromkeys([*(output.series or ()), *totals.keyed])
    by_key: dict[str | None, Summary] = {None: plain} if totals.scored or not keys else {}
    by_key |= {key: summarize(of_series(totals, key), output.of(key)) for key in keys}
    if not totals.only_keyed:
        return plain, by_key
    scored, abstained = totals.scored + totals.only_keyed, totals.abstained - totals.only_keyed
    note = "Each series has its own figures."
    whole = Summary(scored, abstained, totals.errors, None, None, False, note, None, [], plain.common_errors)
    return structs.replace(whole, cached=totals.cached), by_key


def summarize(totals: Totals, output: OutputConfig) -> Summary:
    """The figures that the totals give. The mean and its interval are over the scored rows that have a number."""
    n, errors, passes = totals.numbers, totals.errors, totals.sum
    pass_rate = n > 0 and totals.binary and not output.is_unbounded
    groups = sorted(totals.error_groups.values(), key=lambda group: (-group.count, group.position))
    passing = totals.units.passes if pass_rate and totals.units else None
    lower_is_better = passing is not None and output_shown(totals, output, None).direction == "MINIMIZE"
    return Summary(
        scored=totals.scored,
        abstained=totals.abstained,
        errors=errors,
        **means.of(totals, bounds_of(output), pass_rate)._asdict(),
        pass_rate=pass_rate,
        numbers=n,
        latency=latency.of(totals.latencies),
        cost=totals.cost if 0 < totals.scored == totals.priced else None,
        possible=(passes / (n + errors), (passes + errors) / (n + errors)) if pass_rate and errors else None,
        distribution=_label_bars(totals, output) if totals.labels else histogram.bars(totals.values, totals.highest),
        common_errors=groups[:_COMMON_ERRORS],
        cached=totals.cached,
        **reliability.of(passing, lower_is_better, errors > 0).reliability(),
    )


def _label_bars(totals: Totals, output: OutputConfig) -> list[Bar]:
    """The output's own labels in its order, then the commonest others. The bars add up to the scored rows."""
    counts = totals.labels
    declared = [choice.label for choice in output.values if choice.label in counts]
    others = sorted(counts.keys() - {*declared, OTHER}, key=lambda label: (-counts[label], label))
    bars = [Bar(label, counts[label]) for label in declared + others[:_LABEL_BARS]]
    labelled = sum(counts.values())
    rest = [Bar(OTHER, labelled - sum(bar.count for bar in bars)), Bar(NO_LABEL, totals.scored - labelled)]
    return bars + [bar for bar in rest if bar.count]
