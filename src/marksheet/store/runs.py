"""Runs and their executions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import sqlalchemy as sa

from marksheet.datasets.selection import includes
from marksheet.model.datasets import Selection
from marksheet.model.errors import NotFound, shown
from marksheet.model.evaluators import Grants, StepKind
from marksheet.model.generation import StepDefinition
from marksheet.model.judges import Spending, Usage
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import OutputConfig
from marksheet.model.remedies import remedy
from marksheet.model.runs import Batching, Execution, Run, Series, Status, Until, run_reason, series_name
from marksheet.model.totals import Totals
from marksheet.stats.totals import output_shown, summarize_all
from marksheet.store import leases, retries
from marksheet.store.columns import now
from marksheet.store.database import Tx, add
from marksheet.store.tables import dataset_versions, datasets, evaluator_versions, executions, runs

Ended = Literal["completed", "decided", "failed", "capped", "cancelled"]
_PLAIN = [name for name in Execution.__struct_fields__ if name not in ("summary", "series", "has_metadata")]
_SHARED = [name for name in Series.__struct_fields__ if name in _PLAIN and name not in ("name", "output")]


class Frozen(NamedTuple):
    """What an execution needs beyond what it shows. A `trusted` one was begun with its owner's rights."""

    definition: StepDefinition
    totals: Totals
    grants: Grants | None
    trusted: bool


class NewRun(TypedDict):
    dataset_id: int
    version_id: int
    input_version_id: int | None
    benchmark_id: int | None
    name: str | None
    selection: Selection
    rows: int
    spending: Spending
    trial_of: str | None
    folder: str | None
    user_id: int | None
    until: Until | None


class RunChanges(TypedDict, total=False):
    version_id: int
    spending: Spending
    trial_of: str
    confined: bool
    group_id: int
    until: None


class NewExecution(TypedDict):
    run_id: int
    link_id: int | None
    project_id: int | None
    name: str
    kind: StepKind
    evaluator_name: str
    version_name: str | None
    evaluator_version_id: int | None
    confined: bool
    fingerprint: str
    definition: StepDefinition
    mapping: InputMapping
    output: OutputConfig
    usage: Usage | None


class ExecutionChanges(TypedDict, total=False):
    status: Ended
    reason: str | None
    totals: Totals
    batching: Batching


def _lost(run_id: int) -> str:
    return f"No worker is running it. Finish it with {remedy('resume', run_id)}."


def matching(tx: Tx, *where: Any, limit: int | None = None) -> list[Run]:
    extra = datasets.c.name.label("dataset"), leases.seconds_left(tx).label("seconds_left")
    query = sa.select(runs, *extra, *dataset_versions.c["number", "splits"]).select_from(
        runs.join(datasets).join(dataset_versions, runs.c.version_id == dataset_versions.c.id)
    )
    rows = tx.execute(query.where(*where).order_by(runs.c.id.desc()).limit(limit)).all()
    lost = {row.id for row in rows if row.status == "running" and leases.is_lost(row.lease_holder, row.seconds_left)}
    parts, tasks = defaultdict(list), {}
    mine = executions.c.run_id.in_([row.id for row in rows])
    for part in tx.execute(sa.select(*executions.c[*_PLAIN, "totals"]).where(mine).order_by(executions.c.id)):
        values = dict(zip(_PLAIN, part))
        if part.run_id in lost and part.status == "running":
            values |= {"status": "unknown", "reason": _lost(part.run_id)}
        summary, by_key = summarize_all(part.totals, part.output)
        shared = {name: values[name] for name in _SHARED}
        series = [
            Series(
                series_name(part.name, key),
                key,
                part.id,
                **shared,
                output=output_shown(part.totals, part.output, key),
                summary=own,
            )
            for key, own in by_key.items()
        ]
        step = Execution(**values, summary=summary, series=series, has_metadata=part.totals.has_metadata)
        if step.kind == "TASK":
            tasks[step.run_id] = step
        else:
            parts[step.run_id].append(step)
    return [
        Run(
            id=row.id,
            name=row.name or f"Run {row.id}",
            status="unknown" if row.id in lost else row.status,
            reason=" ".join(filter(None, [row.reason, _lost(row.id)])) if row.id in lost else row.reason,
            dataset_id=row.dataset_id,
            dataset=row.dataset,
            version_id=row.version_id,
            version=row.number,
            selection=row.selection,
            rows=row.rows,
            benchmark_id=row.benchmark_id,
            spending=row.spending,
            user_id=row.user_id,
            created_at=row.created_at,
            finished_at=row.finished_at,
            executions=parts[row.id],
            task=tasks.get(row.id),
            trial_of=row.trial_of,
            group_id=row.group_id,
            until=row.until,
            seconds_worked=row.seconds_worked,
            version_rows=sum(row.splits.values()),
            cut_short=row.rows < sum(count for split, count in row.splits.items() if includes(row.selection, split)),
        )
        for row in rows
    ]


def called(tx: Tx, ref: str | int, limit: int, near: str | int | None = None) -> list[Run]:
    """The run of a number, or the newest ones of a name. Those on the dataset `near` come first."""
    if isinstance(ref, str) and ref.isascii() and ref.isdigit() and len(ref) < 18:
        ref = int(ref)
    where = runs.c.name == ref if isinstance(ref, str) else runs.c.id == ref
    if near is None:
        found = matching(tx, where, limit=limit)
    else:
        own = datasets.c["name" if isinstance(near, str) else "id"] == near
        found = [*matching(tx, where, own, limit=limit), *matching(tx, where, ~own, limit=limit)]
    if not found:
        raise NotFound(f"There is no run {shown(ref)}. {remedy('list_runs')} lists them.")
    return found


def get(tx: Tx, ref: str | int) -> Run:
    """A run by its number, or the newest one of a name."""
    return called(tx, ref, 1)[0]


def newest(tx: Tx, limit: int | None, dataset_id: int | None = None) -> list[Run]:
    return matching(tx, *([] if dataset_id is None else [runs.c.dataset_id == dataset_id]), limit=limit)


def execution(tx: Tx, execution_id: int) -> tuple[Run, Execution]:
    if (run_id := tx.scalar(sa.select(executions.c.run_id).where(executions.c.id == execution_id))) is None:
        raise NotFound(f"There is no execution {execution_id}.")
    run = get(tx, run_id)
    return run, next(each for each in run.everything if each.id == execution_id)


def group(tx: Tx, run: Run) -> list[Run]:
    return [run] if run.group_id is None else matching(tx, runs.c.group_id == run.group_id)[::-1]


def of_benchmark(tx: Tx, benchmark_id: int) -> list[Run]:
    return matching(tx, runs.c.benchmark_id == benchmark_id)[::-1]


def of_link(tx: Tx, link_id: int) -> list[Run]:
    return matching(tx, runs.c.id.in_(sa.select(executions.c.run_id).where(executions.c.link_id == link_id)))[::-1]


def count(tx: Tx, dataset_id: int, benchmark_id: int | None = None) -> int:
    mine = runs.c.dataset_id == dataset_id if benchmark_id is None else runs.c.benchmark_id == benchmark_id
    return tx.execute(sa.select(sa.func.count()).where(mine)).scalar_one()


def create(tx: Tx, **values: Unpack[NewRun]) -> int:
    return add(tx, runs, status="running", lease_expires=0.0, seconds_worked=0.0, **values)


def add_execution(tx: Tx, **values: Unpack[NewExecution]) -> int:
    return add(tx, executions, status="running", totals=Totals(), **values)


def setting(tx: Tx, run_id: int) -> tuple[str | None, int | None]:
    """The folder that a run's code works in, and the version that its task reads."""
    folder, input_version_id = tx.execute(
        sa.select(*runs.c["folder", "input_version_id"]).where(runs.c.id == run_id)
    ).one()
    return folder, input_version_id


def frozen(tx: Tx, run_id: int) -> dict[int, Frozen]:
    """Grants are read afresh, so that a change reaches a resumed run. None means that the code is not confined."""
    query = sa.select(*executions.c["id", "definition", "totals", "confined"], evaluator_versions.c.grants)
    query = query.add_columns((executions.c.confined | runs.c.confined.is_(True)).label("now"))
    query = query.select_from(executions.outerjoin(evaluator_versions).join(runs, runs.c.id == executions.c.run_id))
    return {
        row.id: Frozen(row.definition, row.totals, (row.grants or Grants()) if row.now else None, not row.confined)
        for row in tx.execute(query.where(executions.c.run_id == run_id))
    }


def running(tx: Tx, run_id: int) -> dict[int, int | None]:
    """A run's unfinished executions, with their projects."""
    query = sa.select(executions.c.id, executions.c.project_id).where(executions.c.run_id == run_id)
    return {row.id: row.project_id for row in tx.execute(query.where(executions.c.status == "running"))}


def update_execution(tx: Tx, execution_id: int, **values: Unpack[ExecutionChanges]) -> None:
    tx.execute(executions.update().where(executions.c.id == execution_id), values)


def settle(tx: Tx, run_id: int) -> None:
    """End a run if none of its executions is unfinished. It takes the status of the one that fared worst."""
    query = sa.select(*executions.c["name", "status", "reason"]).where(executions.c.run_id == run_id)
    order: list[Status] = ["running", "failed", "capped", "cancelled", "decided", "completed"]
    name, status, reason = min(
        tx.execute(query.order_by(executions.c.id)), key=lambda row: (order.index(row.status), not row.reason)
    )
    if status != "running":
        values = {
            "status": status,
            "reason": reason and run_reason(name, reason),
            "finished_at": now(),
            "lease_token": None,
        }
        tx.execute(runs.update().where(runs.c.id == run_id), values)


def _stop(tx: Tx, which: Any, status: Ended, reason: str) -> None:
    """Errors that were to be retried, and were not, are errors still. A step may then have all of its results."""
    unfinished = sa.select(executions.c.run_id).where(which, executions.c.status == "running")
    # A worker commits results under the lock on its run's row, so none can come beside an error that is put back.
    locked = sa.select(runs.c.id, runs.c.rows).where(runs.c.id.in_(unfinished)).order_by(runs.c.id)
    for run_id, rows in tx.execute(locked.with_for_update(key_share=True)).all():
        steps = unfinished.with_only_columns(executions.c.id, executions.c.totals).where(executions.c.run_id == run_id)
        for id_, totals in tx.execute(steps).all():
            untried = retries.put_back(tx, id_, rows, totals)
            complete = untried and totals.scored + totals.abstained == rows - totals.errors > 0
            ended: Ended = "completed" if complete else status
            update_execution(tx, id_, status=ended, reason=retries.noted(reason, untried), totals=totals)
        settle(tx, run_id)


def stop(tx: Tx, run_id: int, execution_id: int | None, status: Ended, reason: str) -> None:
    """End a run's unfinished executions, or one of them."""
    _stop(
        tx, executions.c.run_id == run_id if execution_id is None else executions.c.id == execution_id, status, reason
    )


def cancel_links(tx: Tx, link_ids: Sequence[int]) -> None:
    _stop(tx, executions.c.link_id.in_(link_ids), "cancelled", "Its evaluator was detached.")


def update(tx: Tx, run_id: int, **values: Unpack[RunChanges]) -> None:
    tx.execute(runs.update().where(runs.c.id == run_id), values)


def reopen(tx: Tx, run_id: int, execution_ids: Sequence[int]) -> None:
    tx.execute(executions.update().where(executions.c.id.in_(execution_ids)), {"status": "running", "reason": None})
    tx.execute(runs.update().where(runs.c.id == run_id), {"status": "running", "reason": None, "finished_at": None})
