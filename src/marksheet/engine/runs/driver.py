"""Takes a leased run through its stages: the application's task, if it has one, and then the evaluators."""

import threading
from contextlib import closing, suppress

import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.engine.executors.local import Executor, LocalExecutor, executor_for
from marksheet.engine.executors.shared_loop import SharedLoopExecutor
from marksheet.engine.runs.batching import settled
from marksheet.engine.runs.coordinator import Coordinator, Stage
from marksheet.engine.runs.live import Callables
from marksheet.engine.runs.recorder import Recorder
from marksheet.engine.steps.outputs import missing, store_outputs
from marksheet.engine.stopping import WorkStopped
from marksheet.evaluators.code.live import check_stored, is_async
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.results import Results
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.generation import StepDefinition
from marksheet.model.runs import Execution
from marksheet.model.work import WorkOptions
from marksheet.store import runs, units
from marksheet.store.database import Database
from marksheet.store.leases import Lease
from marksheet.store.reading import result_tables


def drive(db: Database, lease: Lease, stop: threading.Event, callables: Callables, options: WorkOptions) -> None:
    """Work on a run until it ends, its lease is lost or `stop` is set."""
    with db.read() as tx:
        run, frozen = runs.get(tx, lease.run_id), runs.frozen(tx, lease.run_id)
        folder, input_version_id = runs.setting(tx, run.id)
    unfinished = [each for each in run.everything if each.status in ("running", "unknown")]
    evaluators = [each for each in unfinished if each is not run.task]
    recorder = Recorder(db, lease, run, {each.id: frozen[each.id].totals for each in unfinished})
    stage, version_id = Stage(db, run, frozen, recorder, stop), run.version_id
    with closing(recorder), suppress(WorkStopped):
        cases = units.of_run(db, run, run.trial_of)
        if run.task and cases is not None:
            recorder.tallies[run.task.id] = units.tally(db, run.task.id, cases)
        for each in unfinished:
            if each.id not in callables.held:
                require_stored(stage, each)
            open_cache(stage, each, folder, callables)
        if run.task and input_version_id is not None:
            version_id = _apply(stage, lease, run.task, input_version_id, folder, evaluators, callables, options)
        evaluators = [each for each in evaluators if callables.can_run(each.id, frozen[each.id].definition)]
        evaluators = [_as_begun(stage, settled(stage, lease, version_id, each)) for each in evaluators]
        if cases is not None:
            recorder.tallies |= {each.id: units.tally(db, each.id, cases) for each in evaluators}
        if elsewhere := [each for each in evaluators if not callables.in_caller(each.id)]:
            _score(stage, version_id, callables.sending(executor_for(folder, options)), elsewhere)
        for each in evaluators:
            if callables.in_caller(each.id):
                _score(stage, version_id, callables.executor(each.id), [each])


def _as_begun(stage: Stage, execution: Execution) -> Execution:
    """Scores of the first format have no pass rate beside them, and one over the remaining rows would mislead."""
    totals = stage.frozen[execution.id].totals
    if totals.numbers and not totals.keyed:
        return structs.replace(execution, output=structs.replace(execution.output, threshold=None))
    return execution


def open_cache(stage: Stage, execution: Execution, folder: str | None, callables: Callables) -> None:
    code, held = stage.frozen[execution.id].definition, callables.held.get(execution.id)
    # A callable that is not a copy may have changed since its run began and took its fingerprint.
    may_differ = held and (held.unseen or (held.pickled is None and stage.run.seconds_worked))
    if isinstance(code, Code) and code.cache and not may_differ:
        from marksheet.engine.steps.cache import ResultCache

        stage.recorder.caches[execution.id] = ResultCache(
            stage.db, stage.run, folder, held, stage.frozen[execution.id].grants
        )


def require_stored(stage: Stage, execution: Execution) -> None:
    try:
        check_stored(execution.name, stage.frozen[execution.id].definition, "Pass it to marksheet.run again.")
    except InvalidInput as error:
        stage.recorder.fail(execution.id, error.message)


def _score(stage: Stage, version_id: int, executor: Executor, executions: list[Execution]) -> None:
    with closing(executor):
        coordinator = Coordinator(stage, version_id, executor, executions)
        pass_on_errors(stage, coordinator)
        coordinator.drive()


def _apply(
    stage: Stage,
    lease: Lease,
    task: Execution,
    version_id: int,
    folder: str | None,
    waiting: list[Execution],
    callables: Callables,
    options: WorkOptions,
) -> int:
    """Call the application on the rows that lack an output. Returns the version that holds the outputs."""
    code = stage.frozen[task.id].definition
    if task.id in stage.recorder.running and callables.can_run(task.id, code):
        with closing(task_executor(task, code, folder, callables, options)) as executor:
            Coordinator(stage, version_id, executor, [task]).drive()
    while task.id in stage.recorder.running:
        if stage.stop.wait(0.02):
            raise WorkStopped
    with stage.db.read() as tx:
        _, ended = runs.execution(tx, task.id)
    if ended.status != "completed":
        for execution in waiting:
            stage.recorder.stop(
                execution.id, "capped" if ended.status == "capped" else "failed", "The task did not complete."
            )
    elif stored := store_outputs(stage.db, lease, stage.run, ended, version_id, kind_of(code)):
        return stored
    raise WorkStopped


def task_executor(
    task: Execution,
    code: StepDefinition,
    folder: str | None,
    callables: Callables,
    options: WorkOptions,
) -> Executor:
    if kind_of(code).calls_model:
        # It is given no job, and so starts no process.
        return LocalExecutor(folder, options)
    if callables.in_caller(task.id):
        return callables.executor(task.id)
    held, calling = callables.held.get(task.id), kind_of(code).calling()
    assert calling
    awaits = is_async(held.function) if held else kind_of(code).is_async()
    make = SharedLoopExecutor if awaits and calling.concurrency > 1 else LocalExecutor
    return callables.sending(make(folder, options, calling.concurrency))


def pass_on_errors(stage: Stage, coordinator: Coordinator) -> None:
    """A row without an output is an error for every evaluator, even one that would score the gap."""
    if not (task := stage.run.task):
        for errors in missing(stage.db, stage.run) if stage.run.selection.outputs_of else ():
            coordinator.settle(errors)
        return
    for table in result_tables(stage.db, task.id):
        failed = arrays.take(table, np.flatnonzero(arrays.valid(table["error"])))
        results = Results(len(failed))
        for index, error in enumerate(failed["error"].to_pylist()):
            results.fail(index, f"The task failed. {error}")
        if len(failed):
            coordinator.settle(results.table(arrays.to_numpy(failed["position"]), arrays.whole(failed["id"])))
