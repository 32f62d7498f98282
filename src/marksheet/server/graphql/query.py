"""Where reading starts."""

import strawberry

from marksheet.model import judges
from marksheet.model.catalog import PAGE
from marksheet.server.graphql import analysis
from marksheet.server.graphql.benchmarks import Benchmark
from marksheet.server.graphql.connections import Connection, connection, count, listed, paging_of
from marksheet.server.graphql.datasets import Dataset
from marksheet.server.graphql.evaluators import BuiltInEvaluator, Evaluator
from marksheet.server.graphql.model_types import answering
from marksheet.server.graphql.nodes import Node, described, find
from marksheet.server.graphql.runs import Run
from marksheet.server.graphql.session import Info
from marksheet.server.graphql.sorting import EvaluatorFilter, EvaluatorSort
from marksheet.server.graphql.users import User


@strawberry.type
class Query:
    evaluator_count: int = count("evaluators")
    datasets: Connection[Dataset] = connection("Dataset", "datasets")
    benchmarks: Connection[Benchmark] = connection("Benchmark", "benchmarks")
    runs: Connection[Run] = connection("Run", "runs", "id")
    standings = analysis.standings

    @strawberry.field
    async def node(self, info: Info, id: strawberry.ID) -> Node:
        node: Node = await find(info, id)
        return node

    @described("The caller.")
    def viewer(self, info: Info) -> User:
        return User.of(info.context.service.accounts.me())

    @strawberry.field
    def dataset_by_name(self, info: Info, name: str) -> Dataset:
        return Dataset.of(info.context.service.datasets.get(name))

    @strawberry.field
    def built_in_evaluators(self, info: Info) -> list[BuiltInEvaluator]:
        return [Evaluator.of(each) for each in info.context.service.evaluators.builtins()]

    @answering("The connections to providers, `openai` and `anthropic` included.")
    def connections(self, info: Info) -> list[judges.Connection]:
        return info.context.service.judges.connections()

    @described("Every definition, the built-ins included.")
    async def evaluators(
        self,
        info: Info,
        first: int | None = PAGE,
        after: str | None = None,
        sort: EvaluatorSort | None = None,
        filter: EvaluatorFilter | None = None,
    ) -> Connection[Evaluator]:
        return await listed(info, "Evaluator", "evaluators", self, paging_of(first, after, sort, filter))


@strawberry.type
class Payload:
    """What a mutation returns. Making one empties the loaders, whose contents the change has made stale."""

    info: strawberry.Private[Info]

    def __post_init__(self) -> None:
        self.info.context.forget()

    @strawberry.field
    def query(self) -> Query:
        return Query()
