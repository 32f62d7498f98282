"""Benchmarks and their criteria."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import strawberry
from strawberry.scalars import JSON

from marksheet.model.catalog import PAGE, Paging
from marksheet.server.graphql.connections import Connection, connection, listed, size
from marksheet.server.graphql.evaluators import DatasetEvaluator
from marksheet.server.graphql.nodes import Node, described, load, members, reference
from marksheet.server.graphql.runs import Execution, Run
from marksheet.server.graphql.session import Info

if TYPE_CHECKING:
    from marksheet.server.graphql.datasets import Dataset

_Dataset = Annotated["Dataset", strawberry.lazy("marksheet.server.graphql.datasets")]


@strawberry.type(description="A label schema, and the one link that scores it.")
class Criteria(Node):
    look_up = "criteria"
    name: str
    key: str = strawberry.field(description="The name of its link, and of its ground truth.")
    description: str | None
    label_map: JSON
    requires_rationale: bool
    archived: bool
    benchmark: "Benchmark" = reference("Benchmark", "benchmark_id")
    dataset_evaluator: DatasetEvaluator | None = reference("DatasetEvaluator", "link_id")

    @described("Its executions in the benchmark's latest `first` runs, oldest first. Each says if it is `partial`.")
    async def trend(self, info: Info, first: int | None = PAGE) -> list[Execution]:
        benchmark = await load(info, "Benchmark", self.record.benchmark_id)
        newest = await listed(info, "Run", "benchmark_runs", benchmark, Paging(size(first), descending=True))
        every = (each for edge in reversed(newest.edges) for each in edge.node.record.executions)
        return [Execution.of(each) for each in every if each.name == self.key]


@strawberry.type(description="A named set of criteria over one dataset.")
class Benchmark(Node):
    look_up = "benchmarks"
    name: str
    description: str | None
    archived: bool
    dataset: _Dataset = reference("Dataset", "dataset_id")
    criteria: list[Criteria] = members("Criteria", "benchmark_criteria")
    runs: Connection[Run] = connection("Run", "benchmark_runs", "id")

    @described("All that `importBenchmark` or `marksheet benchmark import` needs to make it again.")
    def config(self, info: Info) -> JSON:
        return JSON(msgspec.to_builtins(info.context.service.benchmarks.config(self.record.id)))
