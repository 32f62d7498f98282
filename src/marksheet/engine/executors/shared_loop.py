"""The executor of an async task, whose calls share one child process.

Nothing tells which row ended that process, so the jobs that were under way are done again, each in a process alone.
"""

import queue
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import count

from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.executors.local import LocalExecutor
from marksheet.engine.processes import replies
from marksheet.engine.processes.children import LOAD_SECONDS, Child, Died
from marksheet.engine.processes.messages import Exchange, Exchanged, Load, Refused, Score, Scored
from marksheet.engine.processes.supervisor import BUDGET, Assignment, Done, Job
from marksheet.engine.stopping import WorkStopped
from marksheet.model.work import WorkOptions

# How many jobs are done again at a time.
_ALONE = 4
# A task that ends so many processes wastes more calls by sharing than it saves.
_MOST_DEATHS = 3
_GRACE_SECONDS = 3.0


class _Unreliable(Exception):
    """The child must be ended, as if it had died."""


@dataclass
class _Waiting:
    """Its `outcome` is None if the job needs a process of its own."""

    blocks: Iterable[StoredBlock]
    job: Job
    outcome: Future[Done | None] = field(default_factory=Future)
    sent: float = 0.0


class SharedLoopExecutor(LocalExecutor):
    """A task that blocks the loop, or keeps crashing, gets a process for each slot, as a plain function does."""

    def __init__(self, folder: str | None, options: WorkOptions, slots: int) -> None:
        super().__init__(folder, options, slots)
        self._new: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._under_way: dict[int, _Waiting] = {}
        self._sharing, self._numbers, self._few = True, count(), threading.Semaphore(_ALONE)
        self._thread = threading.Thread(target=self._serve, name="marksheet-shared-loop", daemon=True)
        self._thread.start()

    def _run(self, assignment: Assignment) -> list[Done]:
        (job,) = assignment.jobs
        if self._sharing:
            self._new.put(waiting := _Waiting(assignment.blocks, job))
            if done := waiting.outcome.result():
                return [done]
        with self._few if self._sharing else nullcontext():
            return super()._run(assignment)

    def close(self) -> None:
        super().close()
        self._new.put(None)
        self._thread.join()

    def _serve(self) -> None:
        deaths = 0
        while first := self._new.get():
            self._under_way = {next(self._numbers): first}
            try:
                with suppress(Died, WorkStopped, _Unreliable):
                    if self._sharing:
                        self._share(first.job)
            except Exception as error:
                while self._under_way:
                    self._under_way.popitem()[1].outcome.set_exception(error)
            deaths += bool(self._under_way)
            self._sharing &= deaths < _MOST_DEATHS
            for waiting in self._under_way.values():
                waiting.outcome.set_result(None)

    def _share(self, job: Job) -> None:
        """Hand jobs to one child until none is left, or the child is lost."""
        with self._children.borrow(self, grants=job.grants) as child:
            try:
                if not child.answered and not _loads(child, job):
                    self._sharing = False
                    return
                while self._under_way:
                    self._exchange(child, job)
            finally:
                if self._under_way or not self._sharing:
                    child.end()

    def _exchange(self, child: Child, job: Job) -> None:
        with suppress(queue.Empty):
            while waiting := self._new.get_nowait():
                self._under_way[next(self._numbers)] = waiting
        jobs = {number: _request(child, each) for number, each in self._under_way.items() if not each.sent}
        reply: Exchanged = child.ask(Exchange(jobs), Exchanged, job.limits)
        self._sharing &= reply.shares_well
        for number, scored in reply.finished.items():
            done = _done(child, self._under_way[number], scored) if scored.results else None
            self._under_way.pop(number).outcome.set_result(done)
        overdue = time.monotonic() - (job.limits.seconds + BUDGET + _GRACE_SECONDS)
        if any(each.sent < overdue for each in self._under_way.values()):
            raise _Unreliable("A call did not end when it was cancelled.")


def _loads(child: Child, job: Job) -> bool:
    within = job.limits._replace(seconds=max(job.limits.seconds, LOAD_SECONDS))
    with suppress(Died):
        return child.ask(Load(job.plan), Refused | None, within) is None
    return False


def _request(child: Child, waiting: _Waiting) -> Score:
    blocks, child.blocks = None if child.blocks is waiting.blocks else list(waiting.blocks), waiting.blocks
    waiting.sent = time.monotonic()
    return Score(b"", blocks, waiting.job.rows.tobytes(), waiting.job.positions.tobytes(), "rows", BUDGET)


def _done(child: Child, waiting: _Waiting, scored: Scored) -> Done:
    job = waiting.job
    ids = Rows.of_ids(waiting.blocks).take(job.rows).id_array if child.confined else None
    if (table := replies.validated(scored.results, job.positions, ids)) is None:
        raise _Unreliable("The task wrote to the channel that carries its results.")
    passed, failed = min(scored.passed, len(table)), min(scored.failed, len(table))
    seconds = min(scored.seconds, time.monotonic() - waiting.sent)
    return Done([table], child.take_log(), passed, failed, seconds, reads=scored.reads)
