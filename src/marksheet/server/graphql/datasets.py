"""Datasets and their datapoints."""

from datetime import datetime
from typing import Any

import strawberry
from strawberry.scalars import JSON

from marksheet.model.catalog import PAGE
from marksheet.model.datasets import Selection
from marksheet.model.errors import NotFound
from marksheet.model.periods import FailedRows, FailureQuery, PeriodScores
from marksheet.server.graphql import connections
from marksheet.server.graphql.benchmarks import Benchmark
from marksheet.server.graphql.connections import Connection, connection, count
from marksheet.server.graphql.evaluators import DatasetEvaluator
from marksheet.server.graphql.model_types import answering
from marksheet.server.graphql.nodes import Node, described, find, number_of
from marksheet.server.graphql.runs import Run
from marksheet.server.graphql.session import Info
from marksheet.server.graphql.slices import Slice
from marksheet.server.graphql.sorting import DatasetEvaluatorFilter, DatasetEvaluatorSort


@strawberry.type
class Datapoint:
    # It is not called `id`, which clients' caches take to be unique across datasets.
    datapoint_id: str
    split: str
    data: JSON


@strawberry.type
class Label:
    datapoint_id: str
    label: JSON


@strawberry.type
class DatasetVersion:
    number: int
    rows: int
    splits: JSON = strawberry.field(description="The number of rows in each split.")


@answering("A watch's scores in the `last` hours or days, up to the one that holds `at`.")
def scores(
    root: Any, info: Info, by_day: bool = False, last: int | None = None, at: datetime | None = None
) -> PeriodScores:
    return info.context.service.monitoring.scores(root.record.id, "day" if by_day else "hour", last, at)


@answering("The watched rows that failed a series, worst first, by default in the last day.")
def failures(
    root: Any,
    info: Info,
    evaluator: str,
    since: datetime | None = None,
    until: datetime | None = None,
    worse_than: float | None = None,
    first: int | None = PAGE,
    offset: int = 0,
) -> FailedRows:
    query = FailureQuery(evaluator, since, until, worse_than)
    return info.context.service.monitoring.failures(root.record.id, query, offset, connections.size(first))


@strawberry.type
class Dataset(Node):
    look_up = "datasets"
    name: str
    description: str | None
    version: DatasetVersion | None = strawberry.field(description="The current version. Null until there are rows.")
    evaluator_count: int = count("dataset_links")
    benchmarks: Connection[Benchmark] = connection("Benchmark", "dataset_benchmarks")
    runs: Connection[Run] = connection("Run", "dataset_runs", "id")
    slices: Connection[Slice] = connection("Slice", "dataset_slices")
    scores = scores
    failures = failures

    @strawberry.field
    async def dataset_evaluator(self, info: Info, dataset_evaluator_id: strawberry.ID) -> DatasetEvaluator:
        link: DatasetEvaluator = await find(info, dataset_evaluator_id, "DatasetEvaluator")
        if link.record.dataset_id != self.record.id:
            raise NotFound(f"The evaluator {link.name!r} is attached to another dataset than {self.name!r}.")
        return link

    @strawberry.field
    async def dataset_evaluators(
        self,
        info: Info,
        first: int | None = PAGE,
        after: str | None = None,
        sort: DatasetEvaluatorSort | None = None,
        filter: DatasetEvaluatorFilter | None = None,
    ) -> Connection[DatasetEvaluator]:
        paging = connections.paging_of(first, after, sort, filter)
        return await connections.listed(info, "DatasetEvaluator", "dataset_links", self, paging)

    @described("The datapoints of the current version, in order.")
    def datapoints(
        self, info: Info, first: int | None = PAGE, after: str | None = None, splits: list[str] | None = None
    ) -> Connection[Datapoint]:
        page = info.context.service.catalog.datapoints(
            self.record.id, connections.start_after(after), connections.size(first), selection_from(splits)
        )
        items = [Datapoint(datapoint_id=each.id, split=each.split, data=JSON(each.data)) for each in page.items]
        return connections.positioned(items, page.positions, page.more, after, page.total)

    @described("An evaluator's ground truth, by datapoint id. With `runId`, for the outputs that this run scored.")
    def labels(
        self,
        info: Info,
        evaluator: str,
        version: int | None = None,
        first: int | None = PAGE,
        after: str | None = None,
        run_id: strawberry.ID | None = None,
    ) -> Connection[Label]:
        labels, which = info.context.service.labels, (self.record.id, evaluator, version)
        run = None if run_id is None else number_of(run_id, "Run")
        page = labels.page(*which, connections.start_after(after), connections.size(first), run)
        return connections.of_members(
            page,
            after,
            lambda each: Label(datapoint_id=each.id, label=JSON(each.label)),
            lambda: labels.get(*which, run),
        )


def selection_from(splits: list[str] | None, rows: int | None = None) -> Selection:
    return Selection(None if splits is None else tuple(splits), rows)
