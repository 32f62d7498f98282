"""Which rows of a run or a dataset version meet a query, and in what order."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from marksheet.datasets import arrays, search, selection
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.text import well_formed
from marksheet.engine.processes.children import cores
from marksheet.model import limits
from marksheet.model.browsing import DatapointQuery, RowQuery, short_name
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.remedies import remedy
from marksheet.service import failures, ruling
from marksheet.service.classes import classified
from marksheet.service.views import RunView, VersionView, indexes_in, value_name
from marksheet.stats import histogram
from marksheet.stats.scores import Mask, Scores
from marksheet.stats.totals import NO_LABEL, OTHER
from marksheet.store import blocks

A = TypeVar("A")
B = TypeVar("B")


def on_threads(work: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """Arrow decompresses and searches without the interpreter's lock."""
    with ThreadPoolExecutor(min(cores(), 8)) as threads:
        return list(threads.map(work, items))


def _holding(view: VersionView, text: str) -> Mask:
    if len(text) > limits.NAME_LENGTH:
        raise InvalidInput(f"Search for at most {limits.NAME_LENGTH} characters.")

    def holding(span: blocks.Span) -> Mask:
        rows, chosen = view.block(span)
        return search.in_rows(rows.parts[0], well_formed(text))[chosen]

    return np.concatenate(on_threads(holding, view.spans))


def _in_slice(view: VersionView, name: str | None) -> Mask:
    if name is None:
        return np.ones(view.size, np.bool_)
    known = {each.name: each for each in view.slices}
    if name not in known:
        raise NotFound(f"The dataset has no slice {shown(name)}. {choices(name, known)}")
    if not (members := view.members([known[name]])):
        raise InvalidInput(view.slice_notes[name])
    return np.bincount(members[0].positions, minlength=view.size) > 0


def _in_split(view: VersionView, name: str) -> Mask:
    """`valid` stands for `validation` only where the version does not have both, which are two groups."""
    known = view.version.splits
    wanted = {name} if name in known else {each for each in known if selection.includes(Selection((name,)), each)}
    return np.concatenate([np.array([each in wanted for each in rows.splits], np.bool_) for rows in view.batches(())])


def _with_value(view: VersionView, field: str, value: str) -> Mask:
    names, codes = view.codes(field)
    if (name := value if value in names else value_name(value)) not in names:
        names, name = list(map(short_name, names)), value
    found: Mask = codes == (names.index(name) if name in names else -1)
    return found


def _labelled(scores: Scores, labels: list[str]) -> Mask:
    return indexes_in(scores.table["label"], arrays.texts(labels)) >= 0


def _in_bar(scores: Scores, name: str) -> Mask:
    summary, has_label = scores.series.summary, arrays.valid(scores.table["label"])
    if has_label.any():
        own = [bar.label for bar in summary.distribution if bar.label not in (OTHER, NO_LABEL)]
        if name == OTHER:
            return has_label & ~_labelled(scores, own)
        return _labelled(scores, [name]) | (scores.scored & ~has_label & (name == NO_LABEL))
    numbers, bars, below = np.sort(scores.score[scores.scored]), summary.distribution, 0
    if len(numbers) and len(numbers) != summary.numbers:
        # The run has gone on since its summary was read.
        bars = histogram.bars(histogram.counted({}, numbers), float(numbers[-1]))
    # Bars share out the scores in ascending order, so their counts give their bounds, which their names only round.
    for bar in bars if len(numbers) else ():
        if bar.label == name and bar.count:
            found: Mask = (scores.score >= numbers[below]) & (scores.score <= numbers[below + bar.count - 1])
            return found
        below += bar.count
    return np.zeros(len(has_label), np.bool_)


def _meeting(scores: Scores, query: RowQuery) -> Mask:
    meets = np.ones(len(scores.table), np.bool_)
    if query.outcome:
        outcomes = {"scored": scores.scored, "error": scores.error, "abstained": ~(scores.scored | scores.error)}
        meets &= outcomes[query.outcome]
    if query.label is not None:
        meets &= _labelled(scores, [query.label])
    if query.bar is not None:
        meets &= _in_bar(scores, query.bar)
    if query.min_score is not None:
        meets &= scores.score >= query.min_score
    if query.max_score is not None:
        meets &= scores.score <= query.max_score
    return meets


def selected(view: VersionView, query: DatapointQuery | RowQuery) -> Mask:
    """The rows of a slice that meet a rule, and that failed an evaluator."""
    keep = _in_slice(view, query.slice)
    if query.where is not None:
        keep &= ruling.meeting(view, query.where)
    if isinstance(query, RowQuery) and query.failed is not None:
        if not isinstance(view, RunView):
            raise InvalidInput(f"Only the rows of a run have failed. Name the run with {remedy('outputs_of')}.")
        keep &= failures.verdicts(view, view.run.series_named(query.failed))[1]
    return keep


def in_version(view: VersionView, query: DatapointQuery) -> Indexes:
    """The query's version and split are those of the view."""
    keep = selected(view, query)
    return np.flatnonzero(keep & _holding(view, query.text) if query.text else keep)


def in_run(view: RunView, query: RowQuery, sorted_rows: int = 0) -> Indexes:
    """Only the first `sorted_rows` are put in the query's order."""
    keep = selected(view, query)
    if query.split is not None:
        keep &= _in_split(view, query.split)
    if query.field is not None and query.value is not None:
        keep &= _with_value(view, query.field, query.value)
    if query.expected is not None or query.predicted is not None:
        keep &= classified(view, view.run.series_named(query.evaluator)).in_cell(query.expected, query.predicted)
    by_result = any(
        each is not None for each in (query.outcome, query.label, query.bar, query.min_score, query.max_score)
    )
    if not query.text and query.sort == "position" and not by_result:
        return np.flatnonzero(keep)
    needed = {
        "label": query.outcome or query.label is not None or query.bar is not None,
        "error": query.outcome or query.text,
        "rationale": query.text,
    }
    columns = ("position", "score", *(name for name, is_needed in needed.items() if is_needed))
    scores = view.scores(view.run.series_named(query.evaluator), columns)
    if query.text:
        found, reasons = _holding(view, query.text), scores.table.select(["rationale", "error"])
        found[scores.position] |= search.in_columns(reasons.columns, len(reasons), well_formed(query.text))
        keep &= found
    if by_result:
        keep &= np.bincount(scores.position[_meeting(scores, query)], minlength=len(keep)) > 0
    positions = np.flatnonzero(keep)
    if query.sort == "position" or not (sorted_rows := min(sorted_rows, len(positions))):
        return positions
    key = np.full(len(keep), np.nan)
    key[scores.position] = scores.score if query.sort == "lowest" else -scores.score
    key = np.nan_to_num(key[positions], nan=np.inf)
    last = np.partition(key, sorted_rows - 1)[sorted_rows - 1]
    # Ties keep their order, so that pages neither overlap nor skip a row.
    head = np.concatenate([np.flatnonzero(key < last), np.flatnonzero(key == last)[:sorted_rows]])
    return np.concatenate([positions[head[np.argsort(key[head], kind="stable")]], np.delete(positions, head)])
