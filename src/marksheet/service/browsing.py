"""Use cases of looking through the rows of a run or a dataset."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from marksheet.datasets import selection as selections
from marksheet.datasets.arrays import Indexes
from marksheet.evaluators.suggested_paths import offered
from marksheet.model import limits
from marksheet.model.browsing import DatapointQuery, ExportFormat, Row, RowPage, RowQuery
from marksheet.model.catalog import PAGE, Datapoint, DatapointPage, check_page
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.runs import Result, Series
from marksheet.service import exports, filters
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.datasets import numbered_version
from marksheet.service.filters import on_threads
from marksheet.service.records import records
from marksheet.service.views import RunView, VersionView
from marksheet.store import blocks, datasets, results, slices

_SAMPLED_ROWS = 200


def _datapoints_at(view: VersionView, positions: Indexes) -> list[Datapoint]:
    def datapoints(held: tuple[blocks.Span, Indexes]) -> list[Datapoint]:
        rows = view.rows_in(*held)
        return list(map(Datapoint, rows.ids, rows.splits, rows.objects()))

    return [each for found in on_threads(datapoints, view.spread(positions)) for each in found]


def _ids_at(view: VersionView, positions: Indexes) -> list[str]:
    return [id_ for _, rows in view.rows_at(positions, ()) for id_ in rows.ids]


def with_results(view: RunView, positions: Indexes) -> list[Row]:
    """The rows at some positions, in that order, each with the result of every series."""
    wanted = np.unique(positions)
    if len(wanted) > limits.PAGE_ROWS:
        raise InvalidInput(f"A page has at most {limits.PAGE_ROWS} rows. Export the run to get them all.")
    if len(wanted) and not 0 <= wanted[0] <= wanted[-1] < view.run.rows:
        raise NotFound(f"Run {view.run.id} has the positions 0 to {view.run.rows - 1:,} only.")

    def results_of(series: Series) -> dict[int, Result]:
        with view.db.read() as tx:
            return results.at(tx, series.execution_id, wanted, series.key)

    datapoints = zip(wanted.tolist(), _datapoints_at(view, wanted))
    found = {position: Row(position, each.id, each.split, each.data, {}) for position, each in datapoints}
    for series, own in zip(view.run.series, on_threads(results_of, view.run.series)):
        for position, result in own.items():
            found[position].results[series.name] = result
    return [found[position] for position in positions.tolist()]


def _outline(values: list[Any]) -> dict[str, Any] | None:
    """One object with the keys of them all, down to their texts and numbers. Those have None in their place."""
    inner: dict[str, list[Any]] = {}
    for value in values:
        for key, each in value.items() if type(value) is dict else ():
            if type(each) is not list:
                inner.setdefault(key, []).append(each)
    return {key: _outline(own) for key, own in inner.items()} or None


class Browsing(Facet):
    @needs("viewer")
    def page(self, run: Ref, query: RowQuery = RowQuery(), offset: int = 0, limit: int = 50) -> RowPage:
        """One page of the rows that meet a query, and how many do."""
        positions = filters.in_run(view := RunView(self._db, run), query, max(offset, 0) + max(limit, 0))
        return RowPage(len(positions), with_results(view, positions[max(offset, 0) :][: max(limit, 0)]))

    @needs("viewer")
    def at(self, run: Ref, positions: list[int]) -> list[Row]:
        """The rows at some positions of a run's selection."""
        view = RunView(self._db, run)
        return with_results(view, np.array([min(max(position, -1), view.run.rows) for position in positions], np.int64))

    @needs("viewer")
    def ids(self, run: Ref, query: RowQuery = RowQuery()) -> list[str]:
        """The ids of the rows that meet a query, in the order of the run's selection."""
        return _ids_at(view := RunView(self._db, run), filters.in_run(view, query))

    @needs("viewer")
    def results(self, run: Ref, query: RowQuery = RowQuery()) -> Iterator[pa.Table]:
        """One record for each series and each row that meets a query, as `runs.results` gives them."""
        view = RunView(self._db, run)
        return records(self._db, view.run, np.bincount(filters.in_run(view, query), minlength=view.size) > 0)

    @needs("viewer")
    def export(self, run: Ref, query: RowQuery = RowQuery(), format: ExportFormat = "parquet") -> Iterator[pa.Table]:
        """The rows that meet a query, in its order, with their fields and a column for each series.

        The columns are those of a file of `format`: typed for Parquet, text for CSV, and one of lines for JSONL.
        """
        view = RunView(self._db, run)
        return exports.of_run(view, filters.in_run(view, query, view.size), format)

    @needs("viewer")
    def groupings(self, run: Ref) -> list[str]:
        """What to offer for grouping: every field, and the paths to the texts and numbers nested in the first rows."""
        view = RunView(self._db, run)
        fields, outline = view.version.fields, {}
        if nested := [name for name, field in fields.items() if "nested" in field.kinds]:
            rows, chosen = view.block(view.spans[0], nested)
            rows = rows.take(chosen[:_SAMPLED_ROWS])
            outline = {name: _outline(rows.values(name)) for name in nested}
        return [path for path, inner in offered(fields, [outline]).items() if path in fields or not inner]

    def _matching(self, dataset: Ref, query: DatapointQuery) -> tuple[VersionView, Indexes]:
        with self._db.read() as tx:
            version = numbered_version(tx, datasets.get(tx, dataset), query.version)
            named = slices.of_dataset(tx, version.dataset_id)
        chosen = Selection((query.split,) if query.split else None)
        size = selections.size(chosen, version.splits)
        view = VersionView(self._db, version, named, chosen, size, f"version {version.number}")
        return view, filters.in_version(view, query)

    @needs("viewer")
    def datapoints(
        self, dataset: Ref, query: DatapointQuery = DatapointQuery(), start: int = 0, first: int = PAGE
    ) -> DatapointPage:
        """One page of a dataset's rows that meet a query. Its positions count those rows only."""
        check_page(first, start)
        view, positions = self._matching(dataset, query)
        items = _datapoints_at(view, positions[start : start + first])
        stop = start + len(items)
        return DatapointPage(items, list(range(start, stop)), stop < len(positions), len(positions))

    @needs("viewer")
    def datapoint_ids(self, dataset: Ref, query: DatapointQuery = DatapointQuery()) -> list[str]:
        """The ids of a dataset's rows that meet a query."""
        return _ids_at(*self._matching(dataset, query))

    @needs("viewer")
    def export_datapoints(
        self, dataset: Ref, query: DatapointQuery = DatapointQuery(), format: ExportFormat = "parquet"
    ) -> Iterator[pa.Table]:
        """A dataset's rows that meet a query, with columns as in `export`."""
        return exports.of_version(*self._matching(dataset, query), format)
