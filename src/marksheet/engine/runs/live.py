"""The callables of one run, held in the memory of the process that started it. None of this is ever stored."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

import msgspec

from marksheet.engine.executors.local import Executor
from marksheet.engine.processes.supervisor import Assignment, Done, Job
from marksheet.evaluators.code.live import Held, is_unstored
from marksheet.evaluators.scorer import Plan
from marksheet.model.generation import StepDefinition

_POLL_SECONDS = 0.01


class Callables:
    """`held` is by execution. Those that are called in turn are called by the `owner` thread, while it waits."""

    def __init__(self, held: Mapping[int, Held] = {}) -> None:
        self.held, self.owner = held, threading.current_thread()
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def in_caller(self, execution_id: int) -> bool:
        return execution_id in self.held and self.held[execution_id].pickled is None

    def can_run(self, execution_id: int, definition: StepDefinition) -> bool:
        return execution_id in self.held or not is_unstored(definition)

    def executor(self, execution_id: int) -> Executor:
        """That of an execution which is called in this process."""
        from marksheet.engine.executors.caller import CallerExecutor

        return CallerExecutor(self.held[execution_id], self._jobs.put)

    def sending(self, executor: Executor) -> Executor:
        pickles = {id_: held.pickled for id_, held in self.held.items() if held.pickled}
        return _Sending(executor, pickles) if pickles else executor

    def wait(self, ended: threading.Event, seconds: float) -> None:
        owns = self.owner is threading.current_thread() or not self.owner.is_alive()
        if not owns or not any(map(self.in_caller, self.held)):
            ended.wait(seconds)
            return
        self.owner, deadline = threading.current_thread(), time.monotonic() + seconds
        while not ended.is_set() and time.monotonic() < deadline:
            with suppress(queue.Empty):
                self._jobs.get(timeout=_POLL_SECONDS)()


class _Sending:
    """Adds each callable's pickle to the plans that go to children."""

    def __init__(self, executor: Executor, pickles: Mapping[int, bytes]) -> None:
        self._executor, self._pickles = executor, pickles
        self._plans: dict[int, bytes] = {}

    @property
    def slots(self) -> int:
        return self._executor.slots

    def submit(self, assignment: Assignment) -> Future[list[Done]]:
        return self._executor.submit(replace(assignment, jobs=[self._with_pickle(job) for job in assignment.jobs]))

    def _with_pickle(self, job: Job) -> Job:
        if job.key is None or job.key not in self._pickles:
            return job
        if job.key not in self._plans:
            plan = msgspec.json.decode(job.plan, type=Plan)
            self._plans[job.key] = msgspec.json.encode(msgspec.structs.replace(plan, pickled=self._pickles[job.key]))
        return replace(job, plan=self._plans[job.key])

    def close(self) -> None:
        self._executor.close()
