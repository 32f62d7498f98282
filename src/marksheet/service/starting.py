"""Stores a plan as a run, and hands it to a worker."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec import structs

from marksheet.datasets import selection as selections
from marksheet.evaluators.code.live import TASK
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.scorer import Plan
from marksheet.model.datasets import DatasetVersion
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.evaluators import EvaluatorVersion
from marksheet.model.generation import Generation
from marksheet.model.judges import Usage
from marksheet.model.labels import Asker
from marksheet.model.links import Link
from marksheet.model.runs import Run, RunRequest
from marksheet.service import definitions, planning, selecting
from marksheet.service.context import Context
from marksheet.service.datasets import check_replaceable, find_or_create, numbered_version
from marksheet.service.links import declare
from marksheet.store import blocks, datasets, labels, links, runs
from marksheet.store.database import Tx

T = TypeVar("T")

_ATTEMPTS = 3


def start_run(context: Context, request: RunRequest, benchmark_id: int | None = None) -> Run:
    return start_runs(context, [request], benchmark_id)[0]


def start_runs(
    context: Context,
    requests: Sequence[RunRequest],
    benchmark_id: int | None = None,
    also: Callable[[Tx, Run], None] | None = None,
) -> list[Run]:
    """Several requests differ only in their names and tasks, and make a group.

    What `also` writes about a run is committed with it, before any worker sees it.
    """
    shared = selecting.settled(context.db, requests[0])
    requests = [structs.replace(shared, name=each.name, task=each.task) for each in requests]
    for attempts_left in reversed(range(_ATTEMPTS)):
        planned = each_variant(requests, partial(planning.plan, context))
        with context.db.write() as tx:
            # Rows are read outside the lock, so another writer may have changed the dataset or a link meanwhile.
            # If that keeps happening the run takes what is there now: a row that does not fit is then its error.
            current = each_variant(requests, partial(planning.outline, tx, context))
            if current != planned and attempts_left:
                continue
            version = _store_shared(tx, context, requests[0])
            ids = [_store(tx, context, each, plan, version, benchmark_id) for each, plan in zip(requests, current)]
            if len(ids) > 1:
                for run_id in ids:
                    runs.update(tx, run_id, group_id=ids[0])
            if also:
                for run_id in ids:
                    also(tx, runs.get(tx, run_id))
            begin = context.dispatcher.assign(tx, ids, requests[0].background, context.served)
            started = [runs.get(tx, run_id) for run_id in ids]
            break
    for run in started:
        names = {each.id: TASK if each is run.task else each.name for each in run.everything}
        context.dispatcher.worker.hold(run.id, {id_: context.held[n] for id_, n in names.items() if n in context.held})
    begin()
    return started


def each_variant(requests: Sequence[RunRequest], work: Callable[[RunRequest], T]) -> list[T]:
    """A refusal names its variant, unless all are refused alike."""
    done, refused = [], []
    for request in requests:
        try:
            done.append(work(request))
        except (InvalidInput, NotFound) as error:
            refused.append((request.name, error))
    if not refused:
        return done
    name, first = refused[0]
    if not done and all(other.message == first.message for _, other in refused):
        raise first
    raise type(first)(f"{name}: {first.message}")


def _store_shared(tx: Tx, context: Context, request: RunRequest) -> DatasetVersion:
    """Returns the version whose rows are taken."""
    number = request.dataset_version
    if request.upload_id is not None:
        target = find_or_create(tx, request.dataset)
        check_replaceable(tx, target)
        number = datasets.add_version(tx, target.id, blocks.datasource(tx, request.upload_id), None).number
        # To score a file again is not to take back the corrections that were made since it was stored.
        if not (target.version and number < target.version.number and datasets.is_corrected(tx, target.version)):
            datasets.update(tx, target.id, current_version=number)
    dataset = datasets.get(tx, request.dataset)
    for spec in request.evaluators:
        with planning.about(spec.name):
            declare(tx, context, dataset, spec)
    return numbered_version(tx, dataset, number)


def _store(
    tx: Tx,
    context: Context,
    request: RunRequest,
    plan: planning.RunPlan,
    version: DatasetVersion,
    benchmark_id: int | None,
) -> int:
    dataset, name = datasets.get(tx, request.dataset), request.name
    if request.trials > 1:
        version = datasets.add_trials(tx, version, request.trials)
    if name is None and benchmark_id is not None:
        name = f"Run {runs.count(tx, dataset.id, benchmark_id) + 1}"
    run_id = runs.create(
        tx,
        dataset_id=dataset.id,
        version_id=version.id,
        input_version_id=version.id if plan.task else None,
        benchmark_id=benchmark_id,
        spending=request.spending,
        name=name,
        selection=plan.selection,
        rows=selections.size(plan.selection, version.splits),
        folder=None if context.served else os.getcwd(),
        user_id=context.user_id,
        trial_of=plan.trial_of,
        until=request.until,
    )
    if plan.task:
        store_step(tx, run_id, "task", plan.task, Usage() if kind_of(plan.task.definition).calls_model else None)
    attached = {link.name: link for link in links.of_dataset(tx, dataset.id)}
    for name, step in plan.evaluators.items():
        used, _ = definitions.version(tx, attached[name].evaluator, request.version_of(name))
        store_step(tx, run_id, name, step, Usage() if name in plan.connections else None, attached[name], used)
        assert not isinstance(step.definition, Generation)
        labels.bind(tx, dataset.id, name, Asker(step.definition, step.mapping, step.output))
    return run_id


def store_step(
    tx: Tx,
    run_id: int,
    name: str,
    step: Plan,
    usage: Usage | None,
    link: Link | None = None,
    version: EvaluatorVersion | None = None,
) -> None:
    kind = kind_of(step.definition)
    runs.add_execution(
        tx,
        run_id=run_id,
        link_id=link.id if link else None,
        project_id=link.project_id if link else None,
        name=name,
        kind=kind.name,
        evaluator_name=link.evaluator.name if link else name,
        version_name=version.name if version else None,
        evaluator_version_id=version.id if version else None,
        confined=step.grants is not None,
        fingerprint=kind.fingerprint(),
        definition=step.definition,
        usage=usage,
        mapping=step.mapping,
        output=step.output,
    )
