"""Paged and batched reading, for interfaces that show many things at once."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, pieces
from marksheet.datasets import selection as selections
from marksheet.datasets.rows import Rows
from marksheet.evaluators.suggested_paths import offered
from marksheet.model.benchmarks import Benchmark, Criteria, Slice
from marksheet.model.catalog import (
    LARGEST_BATCH,
    PAGE,
    Datapoint,
    DatapointPage,
    Listing,
    Named,
    Page,
    Paging,
    ResultPage,
    check_page,
)
from marksheet.model.datasets import Dataset, Selection
from marksheet.model.errors import TooLarge
from marksheet.model.evaluators import Evaluator, EvaluatorVersion, PromptVersion
from marksheet.model.links import Link
from marksheet.model.runs import Execution, Preview, Run
from marksheet.service import previews
from marksheet.service.context import Facet, Ref, needs
from marksheet.service.datasets import numbered_version
from marksheet.store import blocks, catalog, datasets, prompts, results, runs
from marksheet.store.database import Tx
from marksheet.store.reading import in_order

T = TypeVar("T")

_BLOCKS_PER_PAGE = 8
_SAMPLED_ROWS = 20


def _batch(ids: list[int]) -> list[int]:
    if len(ids) > LARGEST_BATCH:
        raise TooLarge(f"One call takes up to {LARGEST_BATCH:,} ids, not {len(ids):,}. Ask in parts.")
    return ids


def _datapoints(tx: Tx, spans: list[blocks.Span], selection: Selection, start: int, stop: int) -> list[Datapoint]:
    wanted = [span for span in spans if max(start, span.start) < min(stop, span.start + span.size)]
    items: list[Datapoint] = []
    for span in wanted[:_BLOCKS_PER_PAGE]:
        rows = Rows.of([blocks.load(tx, span, True)])
        chosen = selections.indexes(rows, selection)[: span.size]
        rows = rows.take(chosen[max(start - span.start, 0) : stop - span.start])
        items += map(Datapoint, rows.ids, rows.splits, rows.objects())
    return items


class Catalog(Facet):
    """A listing gives ids. A look-up gives the records of those ids that exist, in no set order."""

    @needs("viewer")
    def pages(self, listing: Listing, parent_ids: list[int], paging: Paging = Paging()) -> list[Page]:
        """One page of a listing for each parent. A listing of everything has the one parent 0."""
        check_page(paging.first)
        with self._db.read() as tx:
            return catalog.pages(tx, listing, _batch(parent_ids), paging)

    @needs("viewer")
    def members(self, listing: Listing, parent_ids: list[int]) -> list[list[int]]:
        """All the ids of a listing for each parent, oldest first."""
        with self._db.read() as tx:
            return catalog.members(tx, listing, _batch(parent_ids))

    @needs("viewer")
    def counts(self, listing: Listing, parent_ids: list[int], search: str = "") -> list[int]:
        """The size of a listing for each parent."""
        with self._db.read() as tx:
            return catalog.counts(tx, listing, _batch(parent_ids), search)

    @needs("viewer")
    def datapoints(
        self,
        dataset: Ref,
        start: int = 0,
        first: int = PAGE,
        selection: Selection = Selection(),
        version: int | None = None,
    ) -> DatapointPage:
        """Datapoints of a version, by default the current one, from a position on. Large rows make a page short."""
        check_page(first, start)
        with self._db.read() as tx:
            if (found := datasets.get(tx, dataset)).version is None:
                return DatapointPage([], [], False, 0)
            chosen = numbered_version(tx, found, version)
            total = selections.size(selection, chosen.splits)
            items = _datapoints(tx, blocks.spans(tx, chosen.id, selection), selection, start, start + first)
        stop = start + len(items)
        return DatapointPage(items, list(range(start, stop)), stop < total, total)

    @needs("member")
    def uploaded(self, upload_id: int, first: int = PAGE) -> list[Datapoint]:
        """The first datapoints of an upload, with the ids and splits that they would have."""
        check_page(first)
        with self._db.read() as tx:
            return _datapoints(tx, blocks.upload_spans(tx, blocks.datasource(tx, upload_id).id), Selection(), 0, first)

    @needs("viewer")
    def paths(self, dataset: Ref) -> dict[str, str]:
        """Every field of a dataset and the paths into its first rows, each with the start of a value found there."""
        with self._db.read() as tx:
            version = datasets.get(tx, dataset).version
        sample = self.datapoints(dataset, first=_SAMPLED_ROWS).items
        return offered(version.fields if version else (), [each.data for each in sample])

    @needs("member")
    def inputs(self, request: Preview) -> list[dict[str, Any]]:
        """What a mapping reads from each row of a preview: nothing, where a row cannot supply every input."""
        return previews.inputs(self._context, request)

    @needs("viewer")
    def results(self, execution_id: int, start: int = 0, first: int = PAGE, key: str | None = None) -> ResultPage:
        """The results so far of an execution's series of `key`, from a position on."""
        check_page(first, start)
        held: list[pa.Table] = []
        with self._db.read() as tx:
            runs.execution(tx, execution_id)
            for low, high in results.ranges(tx, execution_id):
                # Pieces may interleave, so one is needed until it starts past a page that is already full.
                if held and len(held[0]) > first and low > held[0].column("position")[first].as_py():
                    break
                if high >= start:
                    more = results.pieces(tx, execution_id, [low], (*pieces.WITH_METADATA, pieces.LATENCY), key)
                    table = in_order(pa.concat_tables(held + more))
                    skipped = int(np.searchsorted(arrays.to_numpy(table.column("position")), start))
                    held = [table.slice(skipped, first + 1)]
        if not held:
            return ResultPage([], [], False)
        page = held[0].slice(0, first)
        return ResultPage(pieces.records(page, key), page["position"].to_pylist(), len(held[0]) > first)

    def _look_up(self, query: Callable[[Tx, list[int]], list[T]], ids: list[int]) -> list[T]:
        with self._db.read() as tx:
            return query(tx, _batch(ids))

    @needs("viewer")
    def datasets(self, ids: list[int]) -> list[Dataset]:
        """Datasets, by id."""
        return self._look_up(catalog.datasets_in, ids)

    @needs("viewer")
    def links(self, ids: list[int]) -> list[Link]:
        """Links, by id."""
        return self._look_up(catalog.links_in, ids)

    @needs("viewer")
    def evaluators(self, ids: list[int]) -> list[Evaluator]:
        """Evaluators, by id."""
        return self._look_up(catalog.evaluators_in, ids)

    @needs("viewer")
    def versions(self, ids: list[int]) -> list[EvaluatorVersion]:
        """Versions of evaluators, by id."""
        return self._look_up(catalog.versions_in, ids)

    @needs("viewer")
    def prompts(self, ids: list[int]) -> list[Named]:
        """Prompts, by id."""
        return self._look_up(catalog.prompts_in, ids)

    @needs("viewer")
    def prompt_versions(self, ids: list[int]) -> list[PromptVersion]:
        """Versions of prompts, by id."""
        return self._look_up(prompts.versions, ids)

    @needs("viewer")
    def projects(self, ids: list[int]) -> list[Named]:
        """Projects, by id."""
        return self._look_up(catalog.projects_in, ids)

    @needs("viewer")
    def benchmarks(self, ids: list[int]) -> list[Benchmark]:
        """Benchmarks, by id."""
        return self._look_up(catalog.benchmarks_in, ids)

    @needs("viewer")
    def criteria(self, ids: list[int]) -> list[Criteria]:
        """Criteria, by id."""
        return self._look_up(catalog.criteria_in, ids)

    @needs("viewer")
    def runs(self, ids: list[int]) -> list[Run]:
        """Runs, by id."""
        return self._look_up(catalog.runs_in, ids)

    @needs("viewer")
    def executions(self, ids: list[int]) -> list[Execution]:
        """Executions, by id."""
        return self._look_up(catalog.executions_in, ids)

    @needs("viewer")
    def slices(self, ids: list[int]) -> list[Slice]:
        """Slices, by id."""
        return self._look_up(catalog.slices_in, ids)
