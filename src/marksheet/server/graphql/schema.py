"""The whole schema. `python -m marksheet.server.graphql.schema` prints it."""

from typing import Any

import strawberry
from strawberry.schema.config import StrawberryConfig

from marksheet.server.graphql.evaluators import KINDS
from marksheet.server.graphql.limits import Meter
from marksheet.server.graphql.mutations.benchmarks import BenchmarkMutations
from marksheet.server.graphql.mutations.datasets import DatasetMutations
from marksheet.server.graphql.mutations.judges import JudgeMutations
from marksheet.server.graphql.mutations.labels import LabelMutations
from marksheet.server.graphql.mutations.links import LinkMutations
from marksheet.server.graphql.mutations.previews import PreviewMutations
from marksheet.server.graphql.mutations.runs import RunMutations
from marksheet.server.graphql.mutations.slices import SliceMutations
from marksheet.server.graphql.plain_lists import Executor
from marksheet.server.graphql.query import Query
from marksheet.server.graphql.scalars import SCALARS


@strawberry.type
class Mutation(
    BenchmarkMutations,
    LabelMutations,
    SliceMutations,
    JudgeMutations,
    RunMutations,
    PreviewMutations,
    LinkMutations,
    DatasetMutations,
):
    pass


class _Schema(strawberry.Schema):
    def process_errors(self, *_: Any, **__: Any) -> None:
        """A caller's mistake is not logged. Unexpected errors are, where they are hidden from the caller."""


schema = _Schema(
    Query,
    Mutation,
    types=KINDS.values(),
    extensions=[Meter],
    execution_context_class=Executor,
    config=StrawberryConfig(scalar_map=SCALARS),
)

if __name__ == "__main__":
    print(schema)
