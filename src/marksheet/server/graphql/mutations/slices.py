"""Creating and deleting slices."""

import strawberry
from strawberry.scalars import JSON

from marksheet.model.benchmarks import Rule
from marksheet.server.graphql.nodes import described, find, number_of
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.scalars import check_one_of, converted
from marksheet.server.graphql.session import Info
from marksheet.server.graphql.slices import RuleOperator, Slice


@strawberry.input
class RuleInput:
    path: str
    operator: RuleOperator
    value: JSON

    def rule(self) -> Rule:
        given = {**vars(self), "operator": self.operator.value}
        return converted(given, Rule, "A rule's value must be a text, a number or a boolean")


@strawberry.input(description="Takes a `rule`, or `datapointIds`.")
class CreateSliceInput:
    dataset_id: strawberry.ID
    name: str
    description: str = ""
    rule: RuleInput | None = None
    datapoint_ids: list[str] | None = None


@strawberry.input
class DeleteSliceInput:
    slice_id: strawberry.ID


@strawberry.type
class CreateSlicePayload(Payload):
    slice: Slice


@strawberry.type
class DeleteSlicePayload(Payload):
    slice_id: strawberry.ID


@strawberry.type
class SliceMutations:
    @strawberry.field
    def create_slice(self, info: Info, input: CreateSliceInput) -> CreateSlicePayload:
        check_one_of(rule=input.rule, datapointIds=input.datapoint_ids)
        dataset, rule = number_of(input.dataset_id, "Dataset"), input.rule.rule() if input.rule else None
        made = info.context.service.slices.create(dataset, input.name, input.description, rule, input.datapoint_ids)
        return CreateSlicePayload(info=info, slice=Slice.of(made))

    @described("Its datapoints stay.")
    async def delete_slice(self, info: Info, input: DeleteSliceInput) -> DeleteSlicePayload:
        found = (await find(info, input.slice_id, "Slice")).record
        info.context.service.slices.delete(found.dataset_id, found.id)
        return DeleteSlicePayload(info=info, slice_id=input.slice_id)
