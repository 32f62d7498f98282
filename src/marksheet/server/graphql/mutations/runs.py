"""Starting and cancelling executions."""

import strawberry

from marksheet.model.errors import InvalidInput
from marksheet.model.runs import RunRequest
from marksheet.server.graphql.datasets import selection_from
from marksheet.server.graphql.nodes import described, number_of
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.runs import Run
from marksheet.server.graphql.session import Info


@strawberry.input
class StartExecutionInput:
    dataset_id: strawberry.ID
    dataset_evaluator_ids: list[strawberry.ID] | None = strawberry.field(default=None, description="Null means all.")
    splits: list[str] | None = None
    rows: int | None = None
    version_name: str | None = None
    name: str | None = None


@strawberry.input
class CancelExecutionInput:
    execution_id: strawberry.ID


@strawberry.input
class CancelRunInput:
    run_id: strawberry.ID


@strawberry.type
class RunMutationPayload(Payload):
    run: Run


@strawberry.type
class RunMutations:
    @described("Start a run with one execution for each link, and return at once.")
    def start_execution(self, info: Info, input: StartExecutionInput) -> RunMutationPayload:
        if input.dataset_evaluator_ids == []:
            raise InvalidInput("datasetEvaluatorIds is empty. Name some links, or leave it out to run them all.")
        request = RunRequest(
            number_of(input.dataset_id, "Dataset"),
            link_ids=tuple(number_of(each, "DatasetEvaluator") for each in input.dataset_evaluator_ids or ()),
            version_name=input.version_name,
            selection=selection_from(input.splits, input.rows),
            name=input.name,
        )
        return RunMutationPayload(info=info, run=Run.of(info.context.service.runs.start(request)))

    @described("Stop one execution, and keep its results so far.")
    def cancel_execution(self, info: Info, input: CancelExecutionInput) -> RunMutationPayload:
        runs, number = info.context.service.runs, number_of(input.execution_id, "Execution")
        return RunMutationPayload(info=info, run=Run.of(runs.cancel(runs.of_execution(number).id, number)))

    @described("Stop all of a run's executions, and keep their results so far.")
    def cancel_run(self, info: Info, input: CancelRunInput) -> RunMutationPayload:
        stopped = info.context.service.runs.cancel(number_of(input.run_id, "Run"))
        return RunMutationPayload(info=info, run=Run.of(stopped))
