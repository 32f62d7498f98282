"""Paged and batched reading, for interfaces that show many things at once."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets import selection as selections
from marksheet.datasets.rows import Rows
from marksheet.model.benchmarks import Benchmark, Criteria
from marksheet.model.catalog import (
    LARGEST_BATCH,
    LARGEST_PAGE,
    PAGE,
    Datapoint,
    DatapointPage,
    Listing,
    Named,
    Page,
    Paging,
    ResultPage,
)
from marksheet.model.datasets import Dataset, Selection
from marksheet.model.errors import InvalidInput, TooLarge
from marksheet.model.evaluators import Evaluator, EvaluatorVersion, Link, PromptVersion
from marksheet.model.runs import Execution, Result, Run
from marksheet.service.context import Facet, Ref, needs
from marksheet.store import blocks, catalog, datasets, prompts, results, runs
from marksheet.store.database import Tx
from marksheet.store.reading import in_order

T = TypeVar("T")

_BLOCKS_PER_PAGE = 8


def _check_page(first: int, start: int = 0) -> None:
    if not 0 <= first <= LARGEST_PAGE:
        raise InvalidInput(f"`first` must be 0 to {LARGEST_PAGE:,}, not {first:,}. Ask for the rest as further pages.")
    if not 0 <= start < 2**62:
        raise InvalidInput(f"A page cannot start at position {start}. The first position is 0.")


def _batch(ids: list[int]) -> list[int]:
    if len(ids) > LARGEST_BATCH:
        raise TooLarge(f"One call takes up to {LARGEST_BATCH:,} ids, not {len(ids):,}. Ask in parts.")
    return ids


class Catalog(Facet):
    """A listing gives ids. A look-up gives the records of those ids that exist, in no set order."""

    @needs("viewer")
    def pages(self, listing: Listing, parent_ids: list[int], paging: Paging = Paging()) -> list[Page]:
        """One page of a listing for each parent. A listing of everything has the one parent 0."""
        _check_page(paging.first)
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
        self, dataset: Ref, start: int = 0, first: int = PAGE, selection: Selection = Selection()
    ) -> DatapointPage:
        """Datapoints of the current version, from a position on. Very large rows make a page short."""
        _check_page(first, start)
        with self._db.read() as tx:
            if (version := datasets.get(tx, dataset).version) is None:
                return DatapointPage([], [], False, 0)
            total, stop = selections.size(selection, version.splits), start + first
            spans = blocks.spans(tx, version.id, selection)
            wanted = [span for span in spans if max(start, span.start) < min(stop, span.start + span.size)]
            loaded = [(span, blocks.load(tx, span, True)) for span in wanted[:_BLOCKS_PER_PAGE]]
        items: list[Datapoint] = []
        for span, block in loaded:
            rows = Rows.of([block])
            chosen = selections.indexes(rows, selection)[: span.size]
            rows = rows.take(chosen[max(start - span.start, 0) : stop - span.start])
            items += map(Datapoint, rows.ids, rows.splits, rows.objects())
        stop = start + len(items)
        return DatapointPage(items, list(range(start, stop)), stop < total, total)

    @needs("viewer")
    def results(self, execution_id: int, start: int = 0, first: int = PAGE) -> ResultPage:
        """An execution's results so far, from a position on."""
        _check_page(first, start)
        held: list[pa.Table] = []
        with self._db.read() as tx:
            runs.execution(tx, execution_id)
            for low, high in results.ranges(tx, execution_id):
                # Pieces may interleave, so one is needed until it starts past a page that is already full.
                if held and len(held[0]) > first and low > held[0].column("position")[first].as_py():
                    break
                if high >= start:
                    table = in_order(pa.concat_tables(held + results.pieces(tx, execution_id, [low])))
                    skipped = int(np.searchsorted(arrays.to_numpy(table.column("position")), start))
                    held = [table.slice(skipped, first + 1)]
        rows = held[0].to_pylist() if held else []
        positions = [row.pop("position") for row in rows[:first]]
        return ResultPage([Result(**row) for row in rows[:first]], positions, len(rows) > first)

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
