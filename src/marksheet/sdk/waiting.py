"""Waiting for work to end, and what is raised when it ends badly."""

import logging
import math
import time
from typing import TYPE_CHECKING

from marksheet.client.scoring import LongCalls
from marksheet.model.errors import MarksheetError
from marksheet.model.runs import Execution, Run

if TYPE_CHECKING:
    from marksheet.service import Service

# Work that keeps losing its worker and gains nothing, as on a full disk, would otherwise be taken up for ever.
_BARREN_RESUMES = 3
# The service wakes a caller when a run ends, but one execution may end before its run.
_POLL_SECONDS = 0.2


class JobException(MarksheetError):
    """Work that was waited for did not complete. `uid` is that of the execution or run, whose results are kept."""

    def __init__(self, message: str, uid: int) -> None:
        super().__init__(message, uid)
        self.uid = self.execution_uid = uid

    def __str__(self) -> str:
        return str(self.args[0])


class JobFailedException(JobException):
    """The work failed, or stopped at its cap. Errors in single rows do not cause this."""


class JobCancelledException(JobException):
    """The work was cancelled."""


def part(run: Run, execution_id: int) -> Execution:
    return next(execution for execution in run.executions if execution.id == execution_id)


def ended(
    service: "Service",
    run: Run,
    execution_id: int | None = None,
    timeout: float | None = None,
    began: float | None = None,
) -> Run:
    """The run once it, or one execution of it, has ended. Work whose worker is lost is taken up in this process."""
    deadline = (began or time.monotonic()) + (math.inf if timeout is None else timeout)
    resumed_at: list[int] = []
    long_calls = LongCalls(logging.getLogger("marksheet").warning)
    while (status := (run if execution_id is None else part(run, execution_id)).status) in ("running", "unknown"):
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError(f"Run {run.id} has not ended after {timeout:g} s. It was not stopped.")
        if status == "running":
            run = service.runs.get(run.id, wait=min(left, _POLL_SECONDS))
            long_calls.watch(run)
            continue
        resumed_at.append(sum(execution.summary.done for execution in run.everything))
        if resumed_at.count(resumed_at[-1]) > _BARREN_RESUMES:
            break
        run = service.runs.resume(run.id)
    return run


def all_ended(service: "Service", run_id: int, timeout: float | None = None) -> list[Run]:
    """The runs of a run's group, once all have ended."""
    began = time.monotonic()
    return [ended(service, run, timeout=timeout, began=began) for run in service.variants.of_run(run_id)]


def require_completed(job: Run | Execution) -> None:
    subject = f"{type(job).__name__} {job.id}"
    if job.status == "cancelled":
        raise JobCancelledException(f"{subject} was cancelled. Its results so far are kept.", job.id)
    if job.status not in ("completed", "decided"):
        ended = "stopped at its cap" if job.status == "capped" else "failed"
        raise JobFailedException(f"{subject} {ended}. {job.reason or ''}".rstrip(), job.id)
