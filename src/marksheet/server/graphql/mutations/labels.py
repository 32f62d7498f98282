"""Drawing rows to label, and storing their ground truth."""

from typing import Any

import strawberry
from strawberry.scalars import JSON

from marksheet.model.analysis import Drawn
from marksheet.model.errors import InvalidInput
from marksheet.server.graphql.model_types import holding
from marksheet.server.graphql.nodes import described, number_of
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.scalars import check_one_of
from marksheet.server.graphql.session import Info


@strawberry.input
class DrawSampleInput:
    run_id: strawberry.ID
    evaluator: str
    size: int


@strawberry.input
class LabelInput:
    datapoint_id: str
    label: JSON


@strawberry.input(description="Takes `labels`, or a `field` to copy them from.")
class AddLabelsInput:
    dataset_id: strawberry.ID
    evaluator: str = strawberry.field(description="The name of a link, or the key of a criteria.")
    labels: list[LabelInput] | None = None
    field: str | None = None
    version: int | None = strawberry.field(default=None, description="The one that was labelled. Null is the current.")
    run_id: strawberry.ID | None = strawberry.field(default=None, description="The run whose outputs were labelled.")
    settle: bool = strawberry.field(default=False, description="Whether `labels` overrule other people's.")


@strawberry.input
class AdoptLabelsInput:
    run_id: strawberry.ID
    evaluator: str


@strawberry.input
class DeclareNewQuestionInput:
    run_id: strawberry.ID
    evaluator: str


@strawberry.type
class DrawSamplePayload(Payload):
    sample: list[Drawn] = holding(list[Drawn])


@strawberry.type
class AddLabelsPayload(Payload):
    count: int


@strawberry.type
class LabelMutations:
    @described("Draw scored rows at random until the evaluator's sample has `size`.")
    def draw_sample(self, info: Info, input: DrawSampleInput) -> DrawSamplePayload:
        if input.size == 0:
            raise InvalidInput("A size of 0 draws nothing. To read the sample, ask for Run.sample.")
        drawn = info.context.service.analysis.sample(number_of(input.run_id, "Run"), input.evaluator, input.size)
        return DrawSamplePayload(info=info, sample=drawn)

    @described("Store ground truth, in place of the caller's own earlier labels and beside other people's.")
    def add_labels(self, info: Info, input: AddLabelsInput) -> AddLabelsPayload:
        check_one_of(labels=input.labels, field=input.field)
        labels, dataset = info.context.service.labels, number_of(input.dataset_id, "Dataset")
        run = None if input.run_id is None else number_of(input.run_id, "Run")
        if input.field is not None and input.settle:
            raise InvalidInput("A field cannot settle rows. Give the `labels` to settle them on.")
        if input.field is not None:
            count = labels.from_field(dataset, input.evaluator, input.field, input.version, run)
        else:
            given: dict[str, Any] = {each.datapoint_id: each.label for each in input.labels or ()}
            count = labels.add(dataset, input.evaluator, given, input.version, run, settle=input.settle)
        return AddLabelsPayload(info=info, count=count)

    @described("Declare that the labels that `Agreement.adoptable` counts are about this run's outputs.")
    def adopt_labels(self, info: Info, input: AdoptLabelsInput) -> AddLabelsPayload:
        count = info.context.service.labels.adopt(number_of(input.run_id, "Run"), input.evaluator)
        return AddLabelsPayload(info=info, count=count)

    @described("Declare that from this run on the evaluator asks something else. Counts the labels left behind.")
    def declare_new_question(self, info: Info, input: DeclareNewQuestionInput) -> AddLabelsPayload:
        count = info.context.service.labels.new_question(number_of(input.run_id, "Run"), input.evaluator)
        return AddLabelsPayload(info=info, count=count)
