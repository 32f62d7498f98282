"""Use cases of looking through a run's rows."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, selection
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.engine.processes.children import cores
from marksheet.model import limits
from marksheet.model.browsing import Row, RowPage, RowQuery
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, NotFound, choices, shown
from marksheet.model.runs import Result, Series
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.records import records
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.scores import Mask
from marksheet.store import blocks, results
from marksheet.store.reading import stored_blocks

A = TypeVar("A")
B = TypeVar("B")


def _on_threads(work: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """Arrow decompresses and searches without the interpreter's lock."""
    with ThreadPoolExecutor(min(cores(), 8)) as threads:
        return list(threads.map(work, items))


def _selected(view: RunView, span: blocks.Span) -> tuple[Rows, Indexes]:
    rows = Rows.of(list(stored_blocks(view.db, [span], view.version.fields, None)))
    return rows, selection.indexes(rows, view.run.selection)[: span.size]


def _holds(columns: Iterable[pa.Array | pa.ChunkedArray], size: int, text: str) -> Mask:
    from pyarrow import compute

    found = np.zeros(size, np.bool_)
    for column in columns:
        if column.null_count < size:
            matched = compute.match_substring(column.cast(pa.large_string()), text, ignore_case=True)
            found |= arrays.to_numpy(matched.cast(pa.float64())) == 1
    return found


def _search(view: RunView, text: str) -> Mask:
    def search(span: blocks.Span) -> Mask:
        rows, chosen = _selected(view, span)
        # The first column holds the rows' shapes.
        return _holds([*rows.parts[0].table.columns[1:], rows.id_array], len(rows), text)[chosen]

    return np.concatenate(_on_threads(search, view.spans))


def _in_groups(view: RunView, query: RowQuery) -> Mask:
    keep = np.ones(view.run.rows, np.bool_)
    if query.split is not None:
        only = Selection((query.split,))
        keep &= np.concatenate(
            [np.isin(np.arange(len(rows)), selection.indexes(rows, only)) for rows in view.batches(())]
        )
    if query.slice is not None:
        known = {each.name: each for each in view.slices}
        if query.slice not in known:
            raise NotFound(f"The dataset has no slice {shown(query.slice)}. {choices(query.slice, known)}")
        if not (members := view.members([known[query.slice]])):
            raise InvalidInput(view.slice_notes[query.slice])
        keep &= np.isin(np.arange(view.run.rows), members[0].positions, kind="table")
    if query.field is not None:
        values, codes = view.codes(query.field)
        keep &= codes == (values.index(query.value) if query.value in values else -1)
    return keep


def _positions(view: RunView, query: RowQuery, sorted_rows: int = 0) -> Indexes:
    """The rows that meet a query. Only the first `sorted_rows` are put in its order."""
    if query.text and len(query.text) > limits.NAME_LENGTH:
        raise InvalidInput(f"Search for at most {limits.NAME_LENGTH} characters.")
    keep = _in_groups(view, query)
    conditions = (query.outcome, query.label, query.min_score, query.max_score)
    if not query.text and query.sort == "position" and all(each is None for each in conditions):
        return np.flatnonzero(keep)
    series = view.run.series_named(query.evaluator)
    needed = {
        "label": query.outcome or query.label is not None,
        "error": query.outcome or query.text,
        "rationale": query.text,
    }
    scores = view.scores(series, ("position", "score", *(name for name, is_needed in needed.items() if is_needed)))
    if query.text:
        found = _search(view, query.text)
        found[scores.position] |= _holds(
            scores.table.select(["rationale", "error"]).columns, len(scores.table), query.text
        )
        keep &= found
    if any(each is not None for each in conditions):
        meets = np.ones(len(scores.table), np.bool_)
        if query.outcome:
            meets = {"scored": scores.scored, "error": scores.error, "abstained": ~(scores.scored | scores.error)}[
                query.outcome
            ]
        if query.label is not None:
            meets = meets & (indexes_in(scores.table["label"], arrays.texts([query.label])) == 0)
        if query.min_score is not None:
            meets = meets & (scores.score >= query.min_score)
        if query.max_score is not None:
            meets = meets & (scores.score <= query.max_score)
        keep &= np.bincount(scores.position[meets], minlength=len(keep)) > 0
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


def _rows_at(view: RunView, positions: Indexes) -> list[Row]:
    wanted = np.unique(positions)
    if len(wanted) > limits.PAGE_ROWS:
        raise InvalidInput(f"A page has at most {limits.PAGE_ROWS} rows. Export the run to get them all.")
    if len(wanted) and not 0 <= wanted[0] <= wanted[-1] < view.run.rows:
        raise NotFound(f"Run {view.run.id} has the positions 0 to {view.run.rows - 1:,} only.")

    def within(first: int, last: int) -> Indexes:
        return wanted[np.searchsorted(wanted, first) : np.searchsorted(wanted, last, "right")]

    def datapoints(span: blocks.Span) -> list[Row]:
        (rows, chosen), own = _selected(view, span), within(span.start, span.start + span.size - 1)
        rows = rows.take(chosen[own - span.start])
        return [Row(*each, {}) for each in zip(own.tolist(), rows.ids, rows.splits, rows.objects())]

    def results_of(series: Series) -> dict[int, Result]:
        with view.db.read() as tx:
            return results.at(tx, series.execution_id, wanted, series.key)

    spans = [span for span in view.spans if len(within(span.start, span.start + span.size - 1))]
    found = {row.position: row for rows in _on_threads(datapoints, spans) for row in rows}
    for series, own in zip(view.run.series, _on_threads(results_of, view.run.series)):
        for position, result in own.items():
            found[position].results[series.name] = result
    return [found[position] for position in positions.tolist()]


class Browsing(Facet):
    @needs("viewer")
    def page(self, run: Ref, query: RowQuery = RowQuery(), offset: int = 0, limit: int = 50) -> RowPage:
        """One page of the rows that meet a query, and how many do."""
        positions = _positions(view := RunView(self._db, run), query, max(offset, 0) + max(limit, 0))
        return RowPage(len(positions), _rows_at(view, positions[max(offset, 0) :][: max(limit, 0)]))

    @needs("viewer")
    def at(self, run: Ref, positions: list[int]) -> list[Row]:
        """The rows at some positions of a run's selection."""
        view = RunView(self._db, run)
        return _rows_at(view, np.array([min(max(position, -1), view.run.rows) for position in positions], np.int64))

    @needs("viewer")
    def results(self, run: Ref, query: RowQuery = RowQuery()) -> Iterator[pa.Table]:
        """One record for each series and each row that meets a query, as `runs.results` gives them."""
        view = RunView(self._db, run)
        keep = np.bincount(_positions(view, query), minlength=view.run.rows) > 0
        return records(self._db, view.run, keep)
