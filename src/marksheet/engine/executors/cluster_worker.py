"""A Dask worker's side of the cluster executor."""

import pickle
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from marksheet.datasets.rows import StoredBlock
from marksheet.engine.processes.children import Children
from marksheet.engine.processes.supervisor import Assignment, run_assignment
from marksheet.engine.stopping import WorkStopped
from marksheet.model.errors import MarksheetError

ALIKE = "Install the same Marksheet and Python on every worker."
_IDLE_SECONDS = 60.0


@cache
def installed() -> str:
    return f"Marksheet {version('marksheet')} on Python {sys.version_info.major}.{sys.version_info.minor}"


class _Guest:
    """One run's processes. They are ended when idle, in case the coordinator is gone."""

    def __init__(self, token: str) -> None:
        self.children, self.visitors, self.used = Children(), 0, time.monotonic()
        self.blocks: Iterable[StoredBlock] = []
        threading.Thread(target=self._leave_when_idle, args=[token], daemon=True).start()

    def _leave_when_idle(self, token: str) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 4)
            with _lock:
                if not self.visitors and time.monotonic() - self.used > _IDLE_SECONDS:
                    del _guests[token]
                    break
        self.children.close()


_guests: dict[str, _Guest] = {}
_lock = threading.Lock()


@contextmanager
def _visiting(token: str) -> Iterator[_Guest]:
    with _lock:
        guest = _guests[token] = _guests.get(token) or _Guest(token)
        guest.visitors += 1
    try:
        yield guest
    finally:
        with _lock:
            guest.visitors, guest.used = guest.visitors - 1, time.monotonic()


def run(coordinator: str, token: str, pickled: bytes) -> bytes | None:
    """The assignment stays pickled until the versions are known to agree. None means that the run has ended."""
    if coordinator != installed():
        raise MarksheetError(f"A Dask worker has {installed()}, and the coordinator has {coordinator}. {ALIKE}")
    assignment: Assignment = pickle.loads(pickled)
    with _visiting(token) as guest:
        # A child decodes its blocks again unless they are the very object that it last had.
        if assignment.blocks == (latest := guest.blocks):
            assignment = replace(assignment, blocks=latest)
        guest.blocks = assignment.blocks
        try:
            return pickle.dumps(run_assignment(assignment, guest.children))
        except WorkStopped:
            return None


def end(token: str) -> None:
    """The guest stays until it is idle, to turn away the run's assignments that were still queued."""
    with _visiting(token) as guest:
        guest.children.close()
        guest.blocks = []
