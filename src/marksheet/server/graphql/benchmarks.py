"""Benchmarks and their criteria."""

from typing import TYPE_CHECKING, Annotated

import strawberry
from strawberry.scalars import JSON

from marksheet.server.graphql.connections import Connection, connection
from marksheet.server.graphql.evaluators import DatasetEvaluator
from marksheet.server.graphql.nodes import Node, members, reference
from marksheet.server.graphql.runs import Run

if TYPE_CHECKING:
    from marksheet.server.graphql.datasets import Dataset

_Dataset = Annotated["Dataset", strawberry.lazy("marksheet.server.graphql.datasets")]


@strawberry.type(description="A label schema, and the one link that scores it.")
class Criteria(Node):
    look_up = "criteria"
    name: str
    description: str | None
    label_map: JSON
    requires_rationale: bool
    archived: bool
    benchmark: "Benchmark" = reference("Benchmark", "benchmark_id")
    dataset_evaluator: DatasetEvaluator | None = reference("DatasetEvaluator", "link_id")


@strawberry.type(description="A named set of criteria over one dataset.")
class Benchmark(Node):
    look_up = "benchmarks"
    name: str
    description: str | None
    archived: bool
    dataset: _Dataset = reference("Dataset", "dataset_id")
    criteria: list[Criteria] = members("Criteria", "benchmark_criteria")
    runs: Connection[Run] = connection("Run", "benchmark_runs", "id")
