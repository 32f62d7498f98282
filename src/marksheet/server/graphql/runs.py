"""Runs, their executions, and the results of those."""

from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, Self

import strawberry
from msgspec.structs import replace
from strawberry.scalars import JSON

from marksheet.model import runs as model
from marksheet.model import totals
from marksheet.model.catalog import PAGE
from marksheet.model.errors import NotFound, choices, shown
from marksheet.model.judges import Spending, Usage
from marksheet.server.graphql import analysis, configs
from marksheet.server.graphql.connections import Connection, positioned, size, start_after
from marksheet.server.graphql.evaluators import DatasetEvaluator
from marksheet.server.graphql.judges import Traces
from marksheet.server.graphql.model_types import holding
from marksheet.server.graphql.nodes import Node, described, load, reference
from marksheet.server.graphql.session import Info
from marksheet.server.graphql.users import User

if TYPE_CHECKING:
    from marksheet.server.graphql.benchmarks import Benchmark
    from marksheet.server.graphql.datasets import Dataset

_Benchmark = Annotated["Benchmark", strawberry.lazy("marksheet.server.graphql.benchmarks")]
_Dataset = Annotated["Dataset", strawberry.lazy("marksheet.server.graphql.datasets")]

TRIAL_OF = 'The field whose value the trials of one case share, or "none" if the rows are independent.'


@strawberry.enum(description="RUNNING includes queued work. UNKNOWN is unfinished work whose worker is gone.")
class RunStatus(Enum):
    RUNNING = "running"
    COMPLETED = "completed"
    DECIDED = "decided"
    FAILED = "failed"
    CANCELLED = "cancelled"
    CAPPED = "capped"
    UNKNOWN = "unknown"


@strawberry.enum(description="TASK calls the application under test. Its summary and its results have a latency.")
class ExecutionKind(Enum):
    LLM = "LLM"
    CODE = "CODE"
    BUILTIN = "BUILTIN"
    TASK = "TASK"


@strawberry.type(description="One datapoint's result: an error, an abstention (no score and no label), or scored.")
class Result:
    id: str = strawberry.field(name="datapointId")
    score: float | None
    label: str | None
    rationale: str | None
    error: str | None
    metadata: JSON | None
    key: str | None = strawberry.field(description="That of its series, where a call gives several scores.")
    latency: float | None = strawberry.field(description="Of a task's call, in seconds. `score` repeats it.")


def _results(info: Info, series: model.Series, first: int | None, after: str | None) -> Connection[Result]:
    page = info.context.service.catalog.results(series.execution_id, start_after(after), size(first), series.key)
    # The model's results have the type's fields, so they are not copied.
    items: list[Any] = [each if each.latency is None else replace(each, score=each.latency) for each in page.items]
    return positioned(items, page.positions, page.more, after, series.summary.done)


@strawberry.type(description="One score for each row, named as its evaluator, or NAME.KEY where a call gives several.")
class Series:
    record: strawberry.Private[model.Series]
    execution_id: strawberry.Private[int]
    name: str
    key: str | None
    summary: totals.Summary = holding(totals.Summary)
    output_configs: list[configs.AnyConfig] = configs.output_configs()
    execution: "Execution" = reference("Execution", "execution_id")

    @classmethod
    def of(cls, record: model.Series) -> Self:
        plain = ("execution_id", "name", "key", "summary")
        return cls(record=record, **{name: getattr(record, name) for name in plain})

    @described("The results so far, in the order of the datapoints.")
    def results(self, info: Info, first: int | None = PAGE, after: str | None = None) -> Connection[Result]:
        return _results(info, self.record, first, after)


@strawberry.type(description="One link run over one selection, with the mapping and output config that it used.")
class Execution(Node):
    look_up = "executions"
    name: str
    kind: ExecutionKind
    evaluator_name: str
    version_name: str | None
    status: RunStatus
    reason: str | None
    summary: totals.Summary = holding(totals.Summary)
    usage: Usage | None = holding(Usage | None)
    batching: model.Batching | None = holding(model.Batching | None)
    input_mapping: configs.EvaluatorInputMapping = configs.input_mapping()
    output_configs: list[configs.AnyConfig] = configs.output_configs()
    run: "Run" = reference("Run", "run_id")
    dataset_evaluator: DatasetEvaluator | None = reference("DatasetEvaluator", "link_id")

    @described('Why its means do not stand for all rows, such as "capped" or "only train". Null if they do.')
    async def partial(self, info: Info) -> str | None:
        run: model.Run = (await load(info, "Run", self.record.run_id)).record
        # The series of an execution share its errors.
        return run.partial(self.record.series[0])

    @described("One for each score that a call gives.")
    def series(self) -> list[Series]:
        return [Series.of(each) for each in self.record.series]

    @described("The results so far of the series of `key`, by default the first, in the order of the datapoints.")
    def results(
        self, info: Info, first: int | None = PAGE, after: str | None = None, key: str | None = None
    ) -> Connection[Result]:
        known = {each.key: each for each in self.record.series}
        if key is not None and key not in known:
            raise NotFound(f"{self.name} has no score {shown(key)}. {choices(key, filter(None, known))}")
        return _results(info, self.record.series[0] if key is None else known[key], first, after)

    @described("The guarantees that were given up by running a callable live, and why.")
    def caveats(self, info: Info) -> list[str]:
        return info.context.service.runs.caveats(self.record.run_id).get(self.record.id, [])

    @strawberry.field
    def traces(self) -> Traces:
        return Traces(execution_id=self.record.id)


@strawberry.type(description="Executions that were started together.")
class Run(Node):
    look_up = "runs"
    name: str
    status: RunStatus
    reason: str | None
    rows: int
    trial_of: str | None = strawberry.field(description=TRIAL_OF)
    version: int = strawberry.field(name="datasetVersion")
    finished_at: datetime | None
    dataset: _Dataset = reference("Dataset", "dataset_id")
    benchmark: _Benchmark | None = reference("Benchmark", "benchmark_id")
    user: User | None = reference("User", "user_id")
    spending: Spending = holding(Spending)
    report = analysis.report
    compare = analysis.compare
    gates = analysis.gates
    agreement = analysis.agreement
    sample = analysis.sample
    labels = analysis.labels

    @described("The call of the application under test, which comes before the executions.")
    def task(self) -> Execution | None:
        return Execution.of(self.record.task) if self.record.task else None

    @strawberry.field
    def splits(self) -> list[str] | None:
        return None if self.record.selection.splits is None else list(self.record.selection.splits)

    @strawberry.field
    def executions(self) -> list[Execution]:
        return [Execution.of(each) for each in self.record.executions]

    @described("Those of all its executions. Reports, comparisons, gates and labels take their names.")
    def series(self) -> list[Series]:
        return [Series.of(each) for each in self.record.series]
