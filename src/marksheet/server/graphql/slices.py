"""Slices of a dataset."""

from enum import Enum

import strawberry
from strawberry.scalars import JSON

from marksheet.model.catalog import PAGE
from marksheet.server.graphql.connections import Connection, of_members, size, start_after
from marksheet.server.graphql.nodes import Node
from marksheet.server.graphql.session import Info


@strawberry.enum
class RuleOperator(Enum):
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    CONTAINS = "contains"
    MENTIONS = "mentions"


@strawberry.type(description="Rows whose value at `path` compares so with `value`: a text, a number or a boolean.")
class Rule:
    path: str
    operator: RuleOperator
    value: JSON
    also: list["Rule"] = strawberry.field(description="Further conditions, which a row must all meet.")


@strawberry.type
class SliceMember:
    datapoint_id: str


@strawberry.type(description="The rows that meet a rule or, without one, those whose ids were given.")
class Slice(Node):
    look_up = "slices"
    name: str
    description: str
    rule: Rule | None

    @strawberry.field
    def members(self, info: Info, first: int | None = PAGE, after: str | None = None) -> Connection[SliceMember]:
        slices, number = info.context.service.slices, self.record.id
        page = slices.page(number, start_after(after), size(first))
        return of_members(page, after, lambda each: SliceMember(datapoint_id=each.id), lambda: slices.ids(number))
