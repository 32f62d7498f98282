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
from marksheet.engine import forkserver
from marksheet.engine.executor import Executor
from marksheet.engine.judging.budget import Budget
from marksheet.engine.judging.jobs import JudgeJob
from marksheet.engine.lanes import Lane
from marksheet.engine.recorder import Recorder
from marksheet.engine.tasks import Done, Task, first_error
from marksheet.evaluators.scorer import Plan
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge
from marksheet.model.runs import Execution, Run
from marksheet.store import blocks, datasets, runs
from marksheet.store.database import Database
from marksheet.store.reading import result_tables, stored_blocks

T = TypeVar("T")

_SAMPLE_BLOCKS, _SAMPLE_ROWS, _SLOW_SAMPLE_ROWS = 4, 24, 3


@dataclass
class _Batch:
    """Loaded blocks, with the index and the position of each selected row."""

    blocks: list[StoredBlock]
    rows: Indexes
    positions: Indexes


@dataclass
class _Work:
    """The rows of a batch that each lane has yet to score, as indexes into the batch's arrays."""

    batch: _Batch
    waiting: dict[Lane, Indexes]


class Halt(Exception):
    """The work was stopped, cancelled or taken over."""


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
        self.lanes = [lane for execution in executions if (lane := self._lane(execution))]
        self.flying: dict[Future[list[Done]], tuple[Task, _Work]] = {}
        self.queue: deque[_Work] = deque()

    def settle(self, table: pa.Table) -> None:
        """Give every execution these results, on the rows where it has none."""
        for lane in self.lanes:
            self.recorder.add(lane.id, [_unrecorded(lane, table)])
            lane.finished = np.zeros(self.run.rows, np.bool_) if lane.finished is None else lane.finished
            lane.finished[arrays.to_numpy(table["position"])] = True

    def drive(self) -> None:
        with ExitStack() as stack:
            judging = [job.future for job in self._judge(self.lanes, stack)]
            lanes = [lane for lane in self.lanes if not isinstance(self.frozen[lane.id].definition, Judge)]
            if any(lane.frame for lane in lanes):
                forkserver.warm(pandas=True)
            self._stream([lane for lane in lanes if not lane.whole])
            for lane in lanes:
                if lane.whole and self._is_live(lane):
                    self._whole(lane)
            for future in judging:
                self._wait([future])

    def _judge(self, lanes: list[Lane], stack: ExitStack) -> Iterator[JudgeJob]:
        """Judges run beside the other evaluators, in this process, which holds the keys and the rate limit."""
        budget = Budget(self.run.spending, [each.usage for each in self.run.executions if each.usage])
        for execution in self.executions:
            for lane in lanes:
                if lane.id == execution.id and execution.kind == "LLM":
                    plan, cache = self._plan(execution), self.run.spending.cache
                    try:
                        job = JudgeJob(self.db, execution, plan, self._missing_rows(lane), cache, budget, self.recorder)
                    except InvalidInput as error:
                        self._fail(lane, str(error))
                    else:
                        yield stack.enter_context(closing(job))

    def _missing_rows(self, lane: Lane) -> Iterator[tuple[Rows, Indexes]]:
        for work in self._works([lane]):
            batch, waiting = work.batch, work.waiting[lane]
            yield Rows.of(batch.blocks).take(batch.rows[waiting]), batch.positions[waiting]

    def _plan(self, execution: Execution) -> Plan:
        frozen = self.frozen[execution.id]
        return Plan(frozen.definition, execution.mapping, execution.output, self.fields, frozen.grants)

    def _lane(self, execution: Execution) -> Lane | None:
        try:
            return Lane(execution.id, self._plan(execution), self._finished(execution), execution.batching)
        except InvalidInput as error:
            self.recorder.fail(execution.id, str(error))
            return None

    def _finished(self, execution: Execution) -> NDArray[np.bool_] | None:
        if not execution.summary.done:
            return None
        finished = np.zeros(self.run.rows, np.bool_)
        for table in result_tables(self.db, execution.id, ["position"]):
            finished[arrays.to_numpy(table.column("position"))] = True
        return finished

    def _is_live(self, lane: Lane) -> bool:
        return not lane.stopped and lane.id in self.recorder.running

    def _load(self, spans: Sequence[blocks.Span], lanes: Sequence[Lane]) -> _Batch:
        needs = [lane.fields for lane in lanes]
        names = None if None in needs else {name for need in needs for name in need or ()}
        loaded, rows, offset = list(stored_blocks(self.db, spans, self.fields, names)), [], 0
        for span, block in zip(spans, loaded):
            chosen = (
                np.arange(span.rows)
                if span.size == span.rows
                else selection.indexes(Rows.of([block]), self.run.selection)
            )
            rows.append(chosen[: span.size] + offset)
            offset += span.rows
        return _Batch(loaded, np.concatenate(rows), np.concatenate([_positions(span) for span in spans]))

    def _sample(self, lanes: Sequence[Lane], size: int) -> _Batch:
        """Rows from all over the selection."""
        batch = self._load([self.spans[index] for index in _spread(len(self.spans), _SAMPLE_BLOCKS)], lanes)
        chosen = _spread(len(batch.rows), size)
        return _Batch(batch.blocks, batch.rows[chosen], batch.positions[chosen])

    def _submit(self, lane: Lane, batch: _Batch) -> Future[list[Done]]:
        return self.executor.submit(Task(batch.blocks, [lane.job(batch.rows, batch.positions)]))

    def _wait(self, futures: Sequence[Future[T]]) -> set[Future[T]]:
        while not self.stop.is_set() and self.recorder.running:
            if ready := wait(futures, 0.1, FIRST_COMPLETED).done:
                return ready
        raise Halt

    def _outcome(self, lane: Lane, future: Future[list[Done]]) -> Done:
        done = self._wait([future]).pop().result()[0]
        if done.broken:
            self._fail(lane, done.broken)
        return done

    def _fail(self, lane: Lane, reason: str) -> None:
        lane.stopped = True
        self.recorder.fail(lane.id, reason)

    def _whole(self, lane: Lane) -> None:
        """The only rows that have a result are those whose task failed. They have no output to show the function."""
        batch = self._load(self.spans, [lane])
        if (wanted := lane.missing(batch.positions)).any():
            job = lane.whole_job(batch.rows[wanted], batch.positions[wanted])
            (done,) = self._wait([self.executor.submit(Task(batch.blocks, [job]))]).pop().result()
            self.recorder.add(lane.id, done.tables, lane.trace(job, done.log))
            if done.broken:
                self._fail(lane, done.broken)

    def _works(self, lanes: list[Lane]) -> Iterator[_Work]:
        for span in self.spans:
            missing = {lane: np.flatnonzero(lane.missing(_positions(span))) for lane in lanes if self._is_live(lane)}
            if waiting := {lane: rows for lane, rows in missing.items() if len(rows)}:
                yield _Work(self._load([span], list(waiting)), waiting)

    def _stream(self, lanes: list[Lane]) -> None:
        works = self._works(lanes)
        while any(map(self._is_live, lanes)):
            # Tasks beyond the slots keep the processes fed while this thread reads the next block.
            while len(self.flying) < self.executor.slots + 2 and (
                work := self.queue.popleft() if self.queue else next(works, None)
            ):
                self._dispatch(work)
            if not self.flying:
                return
            for future in self._wait(list(self.flying)):
                self._collect(*self.flying.pop(future), future.result())

    def _dispatch(self, work: _Work) -> None:
        batch, live = work.batch, {lane: rows for lane, rows in work.waiting.items() if self._is_live(lane)}
        if rest := {lane: rows[lane.size :] for lane, rows in live.items() if len(rows) > lane.size}:
            self.queue.appendleft(_Work(batch, rest))
        if taken := {lane: rows[: lane.size] for lane, rows in live.items()}:
            task = Task(
                batch.blocks, [lane.job(batch.rows[rows], batch.positions[rows]) for lane, rows in taken.items()]
            )
            self.flying[self.executor.submit(task)] = task, _Work(batch, taken)

    def _collect(self, task: Task, work: _Work, outcomes: list[Done]) -> None:
        for (lane, rows), job, done in zip(work.waiting.items(), task.jobs, outcomes):
            self.recorder.add(lane.id, done.tables, lane.trace(job, done.log))
            if done.broken:
                self._fail(lane, done.broken)
            if lane.stopped:
                continue
            lane.learn(done)
            if sum(map(len, done.tables)) < len(rows):
                self.queue.appendleft(_Work(work.batch, {lane: rows[~np.isin(job.positions, done.positions)]}))
            if lane.in_doubt and self.run.rows - int(job.positions[-1]) > (_SLOW_SAMPLE_ROWS if lane.is_slow else 1000):
                self._spot_check(lane, first_error(done.tables))

    def _spot_check(self, lane: Lane, error: str) -> None:
        """Bad rows may merely come first, so an evaluator is stopped only if it also fails all over the selection."""
        sample = self._sample([lane], _SLOW_SAMPLE_ROWS + 1 if lane.is_slow else 4 * _SAMPLE_ROWS)
        singles = [_Batch(sample.blocks, sample.rows[[n]], sample.positions[[n]]) for n in range(1, len(sample.rows))]
        for future in [self._submit(lane, single) for single in singles]:
            lane.learn(self._outcome(lane, future))
        if lane.in_doubt:
            self._fail(lane, f"It failed on every row that was tried, so it was stopped. {error}")


def _unrecorded(lane: Lane, table: pa.Table) -> pa.Table:
    return arrays.take(table, np.flatnonzero(lane.missing(arrays.to_numpy(table["position"]))))


def _positions(span: blocks.Span) -> Indexes:
    return np.arange(span.start, span.start + span.size)


def _spread(count: int, most: int) -> Indexes:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
