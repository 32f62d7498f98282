"""What is asked of a run, and the record of it: its executions, series and results."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from marksheet.model.analysis import Gate
from marksheet.model.classes import CLASSIFICATION, MACRO_F1
from marksheet.model.datasets import SOURCE_ROW, Selection
from marksheet.model.errors import NotFound, choices, counted, shown
from marksheet.model.evaluators import Code, StepKind
from marksheet.model.generation import Generation
from marksheet.model.judges import Spending, Usage
from marksheet.model.links import InputMapping, LinkSpec
from marksheet.model.output_configs import OutputConfig
from marksheet.model.queries import RowQuery
from marksheet.model.totals import Summary

# "running" includes queued work. "unknown" is unfinished work whose worker is gone.
# "capped" work stopped at its cap on calls or cost, and "decided" work once its gates were settled.
Status = Literal["running", "completed", "decided", "failed", "capped", "cancelled", "unknown"]
# As `trial_of`, this says that the rows are independent. A field of that name is written `$.none`.
INDEPENDENT = "none"


class Application(Struct, frozen=True, forbid_unknown_fields=True):
    """The function or prompt under test. It is called on each row, and what it returns is stored in `output_field`.

    Unless it is named, that field is `output`, and may not replace one that came with the data.
    Without a `concurrency`, code gets 8 calls at once, and a generation as many as its connection takes.
    """

    code: Code | Generation
    mapping: InputMapping = InputMapping()
    words: dict[str, str] = {}
    output_field: str | None = None
    concurrency: int | None = None


class Until(Struct, frozen=True, forbid_unknown_fields=True):
    """Take the rows in the random order of `seed`, and stop once all of `gates` are settled."""

    gates: tuple[Gate, ...]
    seed: int = 0


class RunRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """What to score, and with what.

    `upload_id` first becomes the current version of `dataset`. `evaluators` are attached, replacing links of the
    same name. With neither those nor `link_ids`, all of the dataset's links run. A `background` run
    goes on after the calling process exits. Rows that share a value of the field `trial_of` are trials of one case.

    `dataset_version` is the number of a stored version to score instead of the current one. `evaluator_versions` names
    a version by the name of its link, and `version_name` does so for the other links. By default the latest runs.

    With several `trials`, the task is called so many times for each row, and each call is a row of the run.
    `only` narrows the rows before the selection takes the first or a sample. Its results are those of `outputs_of`.
    """

    dataset: str | int
    upload_id: int | None = None
    evaluators: tuple[LinkSpec, ...] = ()
    link_ids: tuple[int, ...] = ()
    version_name: str | None = None
    selection: Selection = Selection()
    name: str | None = None
    background: bool = False
    spending: Spending = Spending()
    task: Application | None = None
    trial_of: str | None = None
    dataset_version: int | None = None
    evaluator_versions: dict[str, str] = {}
    until: Until | None = None
    trials: int = 1
    only: RowQuery = RowQuery()

    def version_of(self, link_name: str) -> str | None:
        return self.evaluator_versions.get(link_name, self.version_name)


class Preview(Struct, frozen=True, forbid_unknown_fields=True):
    """An evaluator to try without storing anything: a spec, or a link with, if given, another mapping.

    It is tried on `objects`, or else on a selection of a dataset, which for a link is its own.
    """

    evaluator: LinkSpec | int
    mapping: InputMapping | None = None
    version_name: str | None = None
    objects: tuple[dict[str, Any], ...] | None = None
    dataset: str | int | None = None
    selection: Selection = Selection(rows=5)


class Result(Struct, frozen=True):
    """One datapoint's result in the series of `key`: an error, an abstention (no score and no label), or scored."""

    id: str
    score: float | None
    label: str | None
    rationale: str | None
    error: str | None
    metadata: dict[str, Any] | None = None
    key: str | None = None
    # Of a task's call, in seconds.
    latency: float | None = None
    # Of a preview's calls to a model, in dollars. It is None if there is no model, or if its price is unknown.
    cost: float | None = None


class Batching(Struct, frozen=True):
    """Whether a frame function gets its rows in batches or in one call, and why. It is `declared` by `scope`."""

    scope: Literal["rows", "whole"]
    reason: str
    declared: bool = False


class Series(Struct, frozen=True):
    """One score for each row of a run. It is named as its evaluator is, or `NAME.KEY` where a call gives several.

    `output` and `summary` are its own. The rest is its execution's.
    """

    name: str
    key: str | None
    execution_id: int
    run_id: int
    status: Status
    reason: str | None
    kind: StepKind
    evaluator_name: str
    version_name: str | None
    fingerprint: str
    mapping: InputMapping
    output: OutputConfig
    summary: Summary

    @property
    def classifies(self) -> bool:
        return (self.kind, self.evaluator_name, self.key) == ("BUILTIN", CLASSIFICATION, None)


def series_name(evaluator: str, key: str | None) -> str:
    """An evaluator's name has no dot, so the first dot always ends it."""
    return evaluator if key is None else f"{evaluator}.{key}"


def split_name(name: str) -> tuple[str, str | None]:
    """The evaluator and the key in the name of a series."""
    evaluator, dot, key = name.partition(".")
    return evaluator, key if dot else None


class Execution(Struct, frozen=True):
    """One link run over one selection, with the version, mapping and output config that it used.

    It has at least one series. With several, its own `summary` counts a row as scored if any of them scored it.
    """

    id: int
    run_id: int
    link_id: int | None
    name: str
    kind: StepKind
    evaluator_name: str
    version_name: str | None
    fingerprint: str
    mapping: InputMapping
    output: OutputConfig
    status: Status
    reason: str | None
    summary: Summary
    usage: Usage | None
    created_at: datetime
    batching: Batching | None = None
    series: list[Series] = []
    has_metadata: bool = False


def run_reason(step_name: str, reason: str) -> str:
    """The reason of a run that ended as this step did."""
    return f"{step_name}: {reason}"


class Saving(Struct, frozen=True):
    """The rows that a decided run left out, and about what their calls to models would cost, if that is known."""

    rows: int
    cost: float | None


class Run(Struct, frozen=True):
    """Executions started together. `rows` is the size of the selection.

    A `task` calls the application first. Once it has ended, the run's version is the one that holds the outputs.

    `trial_of` is the unit of sampling: the field whose value the trials of one case share, or "none" if the rows were
    declared independent. None means that nothing was declared.

    `seconds_worked` leaves out the time in the queue and between a stop and a resume. It is None for a run from before
    that was recorded. A run is `cut_short` if it took only some rows of its splits.
    """

    id: int
    name: str
    status: Status
    reason: str | None
    dataset_id: int
    dataset: str
    version_id: int
    version: int
    selection: Selection
    rows: int
    benchmark_id: int | None
    spending: Spending
    user_id: int | None
    created_at: datetime
    finished_at: datetime | None
    executions: list[Execution]
    task: Execution | None = None
    trial_of: str | None = None
    seconds_worked: float | None = None
    version_rows: int = 0
    cut_short: bool = False
    # The variants that were started together share this number, and their caps.
    group_id: int | None = None
    until: Until | None = None

    @property
    def has_answer(self) -> bool:
        """Whether it went as far as it was asked to, so that gates can be checked."""
        return self.status in ("completed", "decided")

    @property
    def saving(self) -> Saving | None:
        if self.status != "decided":
            return None
        done = max(each.summary.done for each in self.everything)
        used = [each.usage for each in self.everything if each.usage]
        if not used or any(each.cost is None or not each.calls for each in used):
            return Saving(self.rows - done, None)
        # The rest may not be in the cache, so a cached call counts at the price of the others.
        whole = sum(each.known_cost * (1 + each.cached / each.calls) for each in used)
        return Saving(self.rows - done, whole * (self.rows - done) / done)

    @property
    def shortfall(self) -> str | None:
        """Why the run is no basis for a decision, if it is not."""
        if not self.has_answer:
            return f"Run {self.id} did not complete: it is {self.status}. {self.reason or ''}".rstrip()
        for execution in self.executions:
            if not execution.summary.scored:
                return (
                    f"{execution.name} scored no row. Returning None or NaN abstains, and so does a dict with no "
                    "number, `score` or `label`. Check what it returns."
                )
        return None

    @property
    def taken(self) -> str:
        """In a few words, which rows a run took that was cut short."""
        count = counted(self.rows, "row")
        if self.selection.sample:
            return f"sample of {count}"
        return f"first {count}" if self.selection.rows and self.trial_of != SOURCE_ROW else f"only {count}"

    @property
    def only_splits(self) -> frozenset[str]:
        """Those that the run was limited to. It is empty if they hold every row."""
        return frozenset(self.selection.splits or () if self.rows < self.version_rows else ())

    def partial(self, series: Series, splits: frozenset[str] = frozenset()) -> str | None:
        """In a few words, why the mean of a series stands neither for all rows nor for `splits`. None if it does."""
        if self.status != "completed":
            return "interrupted" if self.status == "unknown" else self.status
        if self.cut_short:
            return self.taken
        if 2 * series.summary.errors > self.rows:
            return "mostly errors"
        return None if self.only_splits in (splits, frozenset()) else f"only {', '.join(sorted(self.only_splits))}"

    def own_reason(self, step: Execution) -> str | None:
        """Why a step stopped, unless the run's reason says the same."""
        if not step.reason or step.status == "unknown":
            return None
        return None if self.reason in {run_reason(each.name, step.reason) for each in self.everything} else step.reason

    @property
    def everything(self) -> list[Execution]:
        return [self.task, *self.executions] if self.task else self.executions

    @property
    def series(self) -> list[Series]:
        return [series for execution in self.executions for series in execution.series]

    def series_named(self, name: str | None) -> Series:
        """None means the first."""
        known = {each.name: each for each in self.series}
        if name is None or name in known:
            return self.series[0] if name is None else known[name]
        if own := [each for each in known if each.startswith(f"{name}.")]:
            raise NotFound(f"In run {self.id}, {shown(name)} gives several scores. Name one of: {', '.join(own)}.")
        raise NotFound(f"Run {self.id} has no evaluator {shown(name)}. {choices(name, known)}")

    def series_behind(self, name: str) -> Series:
        """The series of this name, or the classification whose macro F1 has it."""
        found = (each for each in self.series if each.classifies and series_name(each.name, MACRO_F1) == name)
        return next(found, None) or self.series_named(name)

    def execution(self, name: str | None) -> Execution:
        """That of the evaluator of this name. None means the first."""
        known = {each.name: each for each in self.executions}
        if name is not None and name not in known:
            raise NotFound(f"Run {self.id} has no evaluator {shown(name)}. {choices(name, known)}")
        return self.executions[0] if name is None else known[name]
