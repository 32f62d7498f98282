"""Estimating, starting, resuming and cancelling executions."""

import strawberry
from msgspec import structs

from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import USUAL_CONCURRENCY, Code
from marksheet.model.judges import Estimate, Spending
from marksheet.model.runs import Application, RunRequest
from marksheet.server.graphql.configs import EvaluatorInputMappingInput, mapping_from
from marksheet.server.graphql.datasets import selection_from
from marksheet.server.graphql.judges import SpendingInput
from marksheet.server.graphql.model_types import built, holding
from marksheet.server.graphql.nodes import described, number_of
from marksheet.server.graphql.query import Payload
from marksheet.server.graphql.runs import TRIAL_OF, Run
from marksheet.server.graphql.session import Info

_USUAL = Application(Code(""))


@strawberry.input(description="The application under test, in Python. What it returns is stored, and then scored.")
class TaskInput:
    source_code: str
    function: str
    input_mapping: EvaluatorInputMappingInput | None = None
    output_field: str | None = strawberry.field(default=None, description="Null means a new field `output`.")
    concurrency: int = USUAL_CONCURRENCY
    timeout: float = strawberry.field(default=_USUAL.code.timeout, description="Seconds for one call.")

    def application(self) -> Application:
        return Application(
            Code(self.source_code, self.function, "task.py", timeout=self.timeout),
            mapping_from(self.input_mapping),
            output_field=self.output_field,
            concurrency=self.concurrency,
        )


@strawberry.input
class EstimateExecutionInput:
    dataset_id: strawberry.ID
    dataset_evaluator_ids: list[strawberry.ID] | None = strawberry.field(default=None, description="Null means all.")
    splits: list[str] | None = None
    rows: int | None = None
    version_name: str | None = None
    dataset_version: int | None = strawberry.field(default=None, description="Its number. Null means the current one.")
    spending: SpendingInput | None = None
    sample: int | None = strawberry.field(default=None, description="So many rows, drawn at random by `seed`.")
    seed: int = 0
    outputs_of: strawberry.ID | None = strawberry.field(default=None, description="A run to score the outputs of.")

    def request(
        self, name: str | None = None, task: TaskInput | None = None, trial_of: str | None = None, trials: int = 1
    ) -> RunRequest:
        if self.dataset_evaluator_ids == []:
            raise InvalidInput("datasetEvaluatorIds is empty. Name some links, or leave it out to run them all.")
        earlier = None if self.outputs_of is None else number_of(self.outputs_of, "Run")
        rows = selection_from(self.splits, self.rows)
        return RunRequest(
            number_of(self.dataset_id, "Dataset"),
            link_ids=tuple(number_of(each, "DatasetEvaluator") for each in self.dataset_evaluator_ids or ()),
            version_name=self.version_name,
            dataset_version=self.dataset_version,
            selection=structs.replace(rows, sample=self.sample, seed=self.seed, outputs_of=earlier),
            name=name,
            spending=built(Spending, self.spending) if self.spending else Spending(),
            task=task.application() if task else None,
            trial_of=trial_of,
            trials=trials,
        )


@strawberry.input
class StartExecutionInput(EstimateExecutionInput):
    name: str | None = None
    task: TaskInput | None = None
    trial_of: str | None = strawberry.field(default=None, description=TRIAL_OF)
    trials: int = strawberry.field(default=1, description="How often the task is called for each row.")


@strawberry.input
class SetRunTrialOfInput:
    run_id: strawberry.ID
    trial_of: str = strawberry.field(description=TRIAL_OF)


@strawberry.input(description="A cap that is given replaces the run's, and counts what the run has already spent.")
class ResumeRunInput:
    run_id: strawberry.ID
    retry_errors: bool = False
    max_cost: float | None = None
    max_calls: int | None = None
    drop_caps: bool = strawberry.field(default=False, description="Remove the caps that are not given here.")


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
class EstimateExecutionPayload:
    estimates: list[Estimate] = holding(list[Estimate])


@strawberry.type
class RunMutations:
    @described("Start a run with one execution for each link, and return at once.")
    def start_execution(self, info: Info, input: StartExecutionInput) -> RunMutationPayload:
        started = info.context.service.runs.start(input.request(input.name, input.task, input.trial_of, input.trials))
        return RunMutationPayload(info=info, run=Run.of(started))

    @described("What each judge of such a run would use. No call is made, and nothing is stored.")
    def estimate_execution(self, info: Info, input: EstimateExecutionInput) -> EstimateExecutionPayload:
        return EstimateExecutionPayload(estimates=info.context.service.judges.estimate(input.request()))

    @described("Score a run's missing rows and, if asked, its errored ones.")
    def resume_run(self, info: Info, input: ResumeRunInput) -> RunMutationPayload:
        number, caps = number_of(input.run_id, "Run"), (input.max_cost, input.max_calls, input.drop_caps)
        resumed = info.context.service.runs.resume(number, input.retry_errors, False, *caps)
        return RunMutationPayload(info=info, run=Run.of(resumed))

    @described("Declare the unit of sampling of a run that has ended. Nothing is scored again.")
    def set_run_trial_of(self, info: Info, input: SetRunTrialOfInput) -> RunMutationPayload:
        changed = info.context.service.runs.set_trial_of(number_of(input.run_id, "Run"), input.trial_of)
        return RunMutationPayload(info=info, run=Run.of(changed))

    @described("Stop one execution, and keep its results so far.")
    def cancel_execution(self, info: Info, input: CancelExecutionInput) -> RunMutationPayload:
        runs, number = info.context.service.runs, number_of(input.execution_id, "Execution")
        return RunMutationPayload(info=info, run=Run.of(runs.cancel(runs.of_execution(number).id, number)))

    @described("Stop all of a run's executions, and keep their results so far.")
    def cancel_run(self, info: Info, input: CancelRunInput) -> RunMutationPayload:
        stopped = info.context.service.runs.cancel(number_of(input.run_id, "Run"))
        return RunMutationPayload(info=info, run=Run.of(stopped))
