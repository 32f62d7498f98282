"""What a run is asked in order to decide something."""

from typing import TYPE_CHECKING, Annotated, Any

import strawberry
from msgspec import structs

from marksheet.model import analysis
from marksheet.model import standings as model
from marksheet.model.catalog import PAGE, check_page
from marksheet.model.errors import TooLarge
from marksheet.model.labels import LabelledPage
from marksheet.server.graphql.connections import size
from marksheet.server.graphql.model_types import answering, built, mirror, mirror_input
from marksheet.server.graphql.nodes import number_of, reference
from marksheet.server.graphql.session import Info

if TYPE_CHECKING:
    from marksheet.server.graphql.runs import Execution, Run

_Execution = Annotated["Execution", strawberry.lazy("marksheet.server.graphql.runs")]
_Run = Annotated["Run", strawberry.lazy("marksheet.server.graphql.runs")]


@mirror(analysis.Report)
class Report:
    run: _Run = reference("Run", "run")


@mirror(analysis.EvaluatorComparison)
class EvaluatorComparison:
    base_execution: _Execution = reference("Execution", "base_execution")
    new_execution: _Execution = reference("Execution", "new_execution")


@mirror(analysis.Comparison)
class Comparison:
    base: _Run = reference("Run", "base")
    new: _Run = reference("Run", "new")


@mirror(model.Contender)
class Contender:
    run: _Run = reference("Run", "run")


@mirror_input(analysis.Gate)
class GateInput:
    baseline: strawberry.ID | None = None
    pair_by: list[str] | None = None
    case_fields: list[str] | None = None
    output_fields: list[str] | None = None

    def gate(self) -> analysis.Gate:
        said = structs.asdict(analysis.Matching.of(self.pair_by, self.case_fields, self.output_fields, None))
        del said["trial_of"]
        baseline = None if self.baseline is None else number_of(self.baseline, "Run")
        return built(analysis.Gate, self, baseline=baseline, **said)


# Each gate with a baseline pairs two runs, which the cost of one field must cover.
_GATES = 20


@answering("Each evaluator on all rows, each split, each slice, and each value of the field `by`.")
def report(root: Any, info: Info, by: str | None = None, cluster: str | None = None) -> analysis.Report:
    return info.context.service.analysis.report(root.record.id, by, cluster)


@answering("This run against a base. `first` and `offset` choose among the rows that regressed, worst first.")
def compare(
    root: Any,
    info: Info,
    base_run_id: strawberry.ID,
    by: str | None = None,
    first: int | None = PAGE,
    offset: int = 0,
    pair_by: list[str] | None = None,
    case_fields: list[str] | None = None,
    output_fields: list[str] | None = None,
    trial_of: str | None = None,
) -> analysis.Comparison:
    check_page(size(first), offset)
    base, matching = number_of(base_run_id, "Run"), analysis.Matching.of(pair_by, case_fields, output_fields, trial_of)
    return info.context.service.analysis.compare(base, root.record.id, by, size(first), offset, matching)


@answering("Several runs in one table, which marks the best and those that the rows cannot tell from it.")
def standings(
    info: Info,
    run_ids: list[strawberry.ID],
    pair_by: list[str] | None = None,
    case_fields: list[str] | None = None,
    output_fields: list[str] | None = None,
    trial_of: str | None = None,
) -> model.Standings:
    matching = analysis.Matching.of(pair_by, case_fields, output_fields, trial_of)
    return info.context.service.analysis.standings([number_of(each, "Run") for each in run_ids], matching)


@answering("One check for each condition of each gate.")
def gates(root: Any, info: Info, gates: list[GateInput]) -> list[analysis.Check]:
    if len(gates) > _GATES:
        raise TooLarge(f"A call takes {_GATES} gates, not {len(gates):,}. Ask in parts.")
    return info.context.service.analysis.gates(root.record.id, [each.gate() for each in gates])


@answering("Evaluators against the field `truth`, or else stored labels. `first` and `offset` choose among disputes.")
def agreement(
    root: Any,
    info: Info,
    truth: str | None = None,
    evaluator: str | None = None,
    first: int | None = PAGE,
    offset: int = 0,
) -> list[analysis.Agreement]:
    check_page(size(first), offset)
    return info.context.service.analysis.agreement(root.record.id, truth, evaluator, size(first), offset)


@answering("The labelled rows, with each person's label. `disagreed` keeps those that are left to settle.")
def labels(
    root: Any, info: Info, evaluator: str, disagreed: bool = False, first: int | None = PAGE, offset: int = 0
) -> LabelledPage:
    check_page(size(first), offset)
    return info.context.service.labelling.rows(root.record.id, evaluator, disagreed, offset, size(first))


@answering("The rows that `drawSample` has drawn, in the order to label them.")
def sample(root: Any, info: Info, evaluator: str) -> list[analysis.Drawn]:
    return info.context.service.analysis.sample(root.record.id, evaluator)
