"""How links and evaluators are sorted and filtered."""

from enum import Enum

import strawberry

from marksheet.server.graphql.connections import SortDir


@strawberry.enum
class EvaluatorColumn(Enum):
    name = "name"
    kind = "kind"
    createdAt = "created_at"
    updatedAt = "updated_at"


@strawberry.enum
class FilterColumn(Enum):
    name = "name"


@strawberry.input
class EvaluatorSort:
    col: EvaluatorColumn
    dir: SortDir


@strawberry.input(description="A plain substring, in any case.")
class EvaluatorFilter:
    col: FilterColumn
    value: str


@strawberry.input
class DatasetEvaluatorSort(EvaluatorSort):
    pass


@strawberry.input(description="A plain substring, in any case.")
class DatasetEvaluatorFilter(EvaluatorFilter):
    pass
