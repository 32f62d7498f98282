"""Finds the rows without results, hands them out, and records what comes back."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays, selection
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.executors.local import Executor
from marksheet.engine.processes import forkserver
from marksheet.engine.processes.supervisor import Assignment, Done, Job, first_error
from marksheet.engine.runs.recorder import Recorder
from marksheet.engine.steps.score import Step
from marksheet.engine.stopping import WorkStopped
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Execution, Run
from marksheet.store import blocks, datasets, runs
from marksheet.store.database import Database
from marksheet.store.reading import BlocksToRead, result_tables

T = TypeVar("T")

_SAMPLE_BLOCKS, _SAMPLE_ROWS, _SLOW_SAMPLE_ROWS = 4, 24, 3


@dataclass
class Batch:
    """Loaded blocks, with the index and the position of each selected row."""

    blocks: list[StoredBlock]
    rows: Indexes
    positions: Indexes


@dataclass
class _Work:
    """The rows of a batch that each step has yet to score, as indexes into the batch's arrays."""

    batch: Batch
    waiting: dict[Step, Indexes]


class Stage(NamedTuple):
    """What all the work on one run shares."""

    db: Database
    run: Run
    frozen: dict[int, runs.Frozen]
    recorder: Recorder
    stop: threading.Event


class Coordinator:
    def __init__(self, stage: Stage, version_id: int, executor: Executor, executions: list[Execution]) -> None:
        self.db, self.run, self.frozen, self.recorder, self.stop = stage
        self.executor, self.executions = executor, executions
        with self.db.read() as tx:
            self.fields = datasets.version(tx, version_id).fields
            self.spans = blocks.spans(tx, version_id, self.run.selection)
        self.steps = [step for execution in executions if (step := self._step(execution))]
        self.flying: dict[Future[list[Done]], tuple[Assignment, _Work]] = {}
        self.queue: deque[_Work] = deque()

    def settle(self, table: pa.Table) -> None:
        """Give every execution these results, on the rows where it has none."""
        for step in self.steps:
            self._give(step, table)

    def _give(self, step: Step, table: pa.Table) -> None:
        self.recorder.add(step.id, [_unrecorded(step, table)])
        step.finished = np.zeros(self.run.rows, np.bool_) if step.finished is None else step.finished
        step.finished[arrays.to_numpy(table["position"])] = True

    def drive(self) -> None:
        with ExitStack() as stack:
            calling = list(self._call_models(self.steps, stack))
            steps = [step for step in self.steps if step.in_children]
            for step in steps:
                self._replay(step)
            if any(step.frame for step in steps):
                forkserver.warm(pandas=True)
            self._stream([step for step in steps if not step.whole])
            for step in steps:
                if step.whole and self._is_live(step):
                    self._whole(step)
            for future in calling:
                self._wait([future])

    def _call_models(self, steps: list[Step], stack: ExitStack) -> Iterator[Future[None]]:
        """These steps run beside the others, in this process, which holds the keys and the rate limit."""
        for execution in self.executions:
            for step in steps:
                if step.id == execution.id and not step.in_children:
                    from marksheet.engine.steps.calls.jobs import ModelJob

                    plan, rows = self._plan(execution), self._missing_rows(step)
                    try:
                        job = ModelJob(
                            self.db, self.run, execution, plan, rows, step.finished, self.recorder, self.stop
                        )
                    except InvalidInput as error:
                        self._fail(step, error.message)
                    else:
                        yield stack.enter_context(closing(job)).future

    def _replay(self, step: Step) -> None:
        """Give a step the results that its cache has."""
        if (cache := self.recorder.caches.get(step.id)) is None:
            return
        plan = self._plan(next(each for each in self.executions if each.id == step.id))
        for table in cache.replay(plan, step.whole, self._all_rows(step), step.missing):
            self._give(step, table)

    def _all_rows(self, step: Step) -> Iterator[tuple[Rows, Indexes]]:
        for span in self.spans:
            if self.stop.is_set() or not self.recorder.running:
                raise WorkStopped
            batch = self._load([span], [step])
            yield Rows.of(batch.blocks).take(batch.rows), batch.positions

    def _missing_rows(self, step: Step) -> Iterator[tuple[Rows, Indexes]]:
        for work in self._works([step]):
            batch, waiting = work.batch, work.waiting[step]
            yield Rows.of(batch.blocks).take(batch.rows[waiting]), batch.positions[waiting]

    def _plan(self, execution: Execution) -> Plan:
        frozen = self.frozen[execution.id]
        return Plan(frozen.definition, execution.mapping, execution.output, self.fields, frozen.grants)

    def _step(self, execution: Execution) -> Step | None:
        try:
            return Step(execution.id, self._plan(execution), self._finished(execution), execution.batching)
        except InvalidInput as error:
            self.recorder.fail(execution.id, error.message)
            return None

    def _finished(self, execution: Execution) -> NDArray[np.bool_] | None:
        if not execution.summary.done:
            return None
        finished = np.zeros(self.run.rows, np.bool_)
        for table in result_tables(self.db, execution.id, ["position"]):
            finished[arrays.to_numpy(table.column("position"))] = True
        return finished

    def _is_live(self, step: Step) -> bool:
        return not step.stopped and step.id in self.recorder.running

    def _blocks(self, spans: Sequence[blocks.Span], steps: Sequence[Step]) -> BlocksToRead:
        needs = [step.fields for step in steps]
        names = None if None in needs else frozenset(name for need in needs for name in need or ())
        return BlocksToRead(self.db, spans, self.fields, names)

    def _selected(self, spans: Sequence[blocks.Span]) -> tuple[Indexes, Indexes]:
        """The index of each selected row among all the rows of these spans' blocks, and its position."""
        rows, offset = [], 0
        for span in spans:
            chosen = (
                np.arange(span.rows)
                if span.size == span.rows
                else selection.indexes(Rows.of(self._blocks([span], [])), self.run.selection)
            )
            rows.append(chosen[: span.size] + offset)
            offset += span.rows
        return np.concatenate(rows), np.concatenate([_positions(span) for span in spans])

    def _load(self, spans: Sequence[blocks.Span], steps: Sequence[Step]) -> Batch:
        return Batch(list(self._blocks(spans, steps)), *self._selected(spans))

    def _sample(self, steps: Sequence[Step], size: int) -> Batch:
        """Rows from all over the selection."""
        batch = self._load([self.spans[index] for index in _spread(len(self.spans), _SAMPLE_BLOCKS)], steps)
        chosen = _spread(len(batch.rows), size)
        return Batch(batch.blocks, batch.rows[chosen], batch.positions[chosen])

    def _submit(self, step: Step, batch: Batch) -> Future[list[Done]]:
        return self.executor.submit(Assignment(batch.blocks, [step.job(batch.rows, batch.positions)]))

    def _wait(self, futures: Sequence[Future[T]]) -> set[Future[T]]:
        while not self.stop.is_set() and self.recorder.running:
            if ready := wait(futures, 0.1, FIRST_COMPLETED).done:
                return ready
        raise WorkStopped

    def _outcome(self, step: Step, future: Future[list[Done]]) -> Done:
        done = self._wait([future]).pop().result()[0]
        if done.broken:
            self._fail(step, done.broken)
        return done

    def _record(self, step: Step, job: Job, done: Done) -> None:
        if cache := self.recorder.caches.get(step.id):
            cache.files.add(done.reads)
        self.recorder.add(step.id, done.tables, step.trace(job, done.log))

    def _fail(self, step: Step, reason: str) -> None:
        step.stopped = True
        self.recorder.fail(step.id, reason)

    def _whole(self, step: Step) -> None:
        """The only rows that have a result are those whose task failed. They have no output to show the function."""
        rows, positions = self._selected(self.spans)
        if (wanted := step.missing(positions)).any():
            job = step.whole_job(rows[wanted], positions[wanted])
            assignment = Assignment(self._blocks(self.spans, [step]), [job])
            (done,) = self._wait([self.executor.submit(assignment)]).pop().result()
            self._record(step, job, done)
            if done.broken:
                self._fail(step, done.broken)

    def _works(self, steps: list[Step]) -> Iterator[_Work]:
        for span in self.spans:
            missing = {step: np.flatnonzero(step.missing(_positions(span))) for step in steps if self._is_live(step)}
            if waiting := {step: rows for step, rows in missing.items() if len(rows)}:
                yield _Work(self._load([span], list(waiting)), waiting)

    def _stream(self, steps: list[Step]) -> None:
        works = self._works(steps)
        while any(map(self._is_live, steps)):
            # Assignments beyond the slots keep the processes fed while this thread reads the next block.
            while len(self.flying) < self.executor.slots + 2 and (
                work := self.queue.popleft() if self.queue else next(works, None)
            ):
                self._dispatch(work)
            if not self.flying:
                return
            for future in self._wait(list(self.flying)):
                self._collect(*self.flying.pop(future), future.result())

    def _dispatch(self, work: _Work) -> None:
        batch, live = work.batch, {step: rows for step, rows in work.waiting.items() if self._is_live(step)}
        if rest := {step: rows[step.size :] for step, rows in live.items() if len(rows) > step.size}:
            self.queue.appendleft(_Work(batch, rest))
        if taken := {step: rows[: step.size] for step, rows in live.items()}:
            assignment = Assignment(
                batch.blocks, [step.job(batch.rows[rows], batch.positions[rows]) for step, rows in taken.items()]
            )
            self.flying[self.executor.submit(assignment)] = assignment, _Work(batch, taken)

    def _collect(self, assignment: Assignment, work: _Work, outcomes: list[Done]) -> None:
        for (step, rows), job, done in zip(work.waiting.items(), assignment.jobs, outcomes):
            self._record(step, job, done)
            if done.broken:
                self._fail(step, done.broken)
            if step.stopped:
                continue
            step.learn(done)
            if sum(map(len, done.tables)) < len(rows):
                self.queue.appendleft(_Work(work.batch, {step: rows[~np.isin(job.positions, done.positions)]}))
            if step.in_doubt and self.run.rows - int(job.positions[-1]) > (_SLOW_SAMPLE_ROWS if step.is_slow else 1000):
                self._spot_check(step, first_error(done.tables))

    def _spot_check(self, step: Step, error: str) -> None:
        """Bad rows may merely come first, so an evaluator is stopped only if it also fails all over the selection."""
        sample = self._sample([step], _SLOW_SAMPLE_ROWS + 1 if step.is_slow else 4 * _SAMPLE_ROWS)
        singles = [Batch(sample.blocks, sample.rows[[n]], sample.positions[[n]]) for n in range(1, len(sample.rows))]
        for future in [self._submit(step, single) for single in singles]:
            step.learn(self._outcome(step, future))
        if step.in_doubt:
            self._fail(step, f"It failed on every row that was tried, so it was stopped. {error}")


def _unrecorded(step: Step, table: pa.Table) -> pa.Table:
    return arrays.take(table, np.flatnonzero(step.missing(arrays.to_numpy(table["position"]))))


def _positions(span: blocks.Span) -> Indexes:
    return np.arange(span.start, span.start + span.size)


def _spread(count: int, most: int) -> Indexes:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
