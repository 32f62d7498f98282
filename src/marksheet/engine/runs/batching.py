"""Settles how each function of a run is given its rows, and records it."""

from msgspec import structs

from marksheet.engine.runs.coordinator import Stage
from marksheet.engine.stopping import WorkStopped
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.remedies import remedy
from marksheet.model.runs import Batching, Execution
from marksheet.model.totals import Totals
from marksheet.store import datasets, leases, results, runs


def batching_of(plan: Plan) -> Batching | None:
    """None for all but frame functions, and row functions that need every row in one process."""
    return kind_of(plan.definition).batching(plan, _kept_by)


def check_in_parts(name: str, batching: Batching | None) -> None:
    """For a run that stops once its gates are settled."""
    if batching and batching.scope == "whole":
        raise InvalidInput(
            f"The run cannot stop early, since {name} needs all rows together: {batching.reason}. "
            f"If each score depends on its own row alone, {remedy('scope_rows')}."
        )


def _kept_by(code: Code) -> str | None:
    from marksheet.capture.state import kept_by

    return kept_by(code)


def settled(stage: Stage, lease: leases.Lease, version_id: int, execution: Execution) -> Execution:
    """The execution with its `batching`.

    One that needs the whole selection starts afresh. Results that it already has came from a call on other rows:
    a batch, or a selection in which a task had failed.
    """
    with stage.db.read() as tx:
        fields = datasets.version(tx, version_id).fields
    plan = Plan(stage.frozen[execution.id].definition, execution.mapping, execution.output, fields)
    if (batching := batching_of(plan)) is None:
        return execution
    with stage.db.append() as tx:
        if not leases.renew(tx, lease):
            raise WorkStopped
        runs.update_execution(tx, execution.id, batching=batching)
        if batching.scope == "whole" and execution.summary.done and execution.id in runs.running(tx, stage.run.id):
            results.drop_all(tx, execution.id)
            runs.update_execution(tx, execution.id, totals=Totals())
            stage.recorder.forget(execution.id)
    return structs.replace(execution, batching=batching)
