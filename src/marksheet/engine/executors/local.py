"""Where assignments run."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from marksheet.engine.processes.children import Children, cores
from marksheet.engine.processes.supervisor import Assignment, Done, run_assignment
from marksheet.model.work import WorkOptions


class Executor(Protocol):
    """Runs the assignments of one run. `slots` is how many it can run at once."""

    @property
    def slots(self) -> int: ...

    def submit(self, assignment: Assignment) -> Future[list[Done]]: ...

    def close(self) -> None:
        """End the work that is under way."""


class LocalExecutor:
    def __init__(self, folder: str | None, options: WorkOptions, slots: int | None = None) -> None:
        self.slots = slots or cores()
        self._children = Children(folder, options.allow_unconfined)
        self._threads = ThreadPoolExecutor(self.slots, "marksheet-assignment")

    def submit(self, assignment: Assignment) -> Future[list[Done]]:
        return self._threads.submit(self._run, assignment)

    def _run(self, assignment: Assignment) -> list[Done]:
        return run_assignment(assignment, self._children)

    def close(self) -> None:
        self._children.close()
        self._threads.shutdown(cancel_futures=True)


def executor_for(folder: str | None, options: WorkOptions) -> Executor:
    """The cluster that the options or `MARKSHEET_CLUSTER` name, or else this machine."""
    if address := options.cluster or os.environ.get("MARKSHEET_CLUSTER"):
        from marksheet.engine.executors.cluster import ClusterExecutor

        return ClusterExecutor(address)
    return LocalExecutor(folder, options)
