"""The executor on a Dask cluster. Its workers get blocks and plans, and never touch the store."""

import contextlib
import logging
import secrets
import sys
import threading
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from typing import Any

from marksheet.engine.children import Children, Stopped
from marksheet.engine.tasks import Done, Task, run_task
from marksheet.model.errors import ClusterError, MarksheetError

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 60.0
_RECOUNT_SECONDS = 2.0
_IDLE_SECONDS = 60.0
_MOST_SLOTS = 1024
_TRIES = 5
_ALIKE = "Install the same Marksheet and Python on the scheduler and on every worker."

log = logging.getLogger(__name__)


@cache
def installed() -> str:
    return f"Marksheet {version('marksheet')} on Python {sys.version_info.major}.{sys.version_info.minor}"


class _Guest:
    """One run's processes on a Dask worker. They are ended when idle, in case the coordinator is gone."""

    def __init__(self, token: str) -> None:
        self.children, self.tasks, self.used = Children(), 0, time.monotonic()
        threading.Thread(target=self._leave_when_idle, args=[token], daemon=True).start()

    def _leave_when_idle(self, token: str) -> None:
        while _guests.get(token) is self:
            time.sleep(1)
            with _hosting:
                if not self.tasks and time.monotonic() - self.used > _IDLE_SECONDS:
                    end_run(token)


_guests: dict[str, _Guest] = {}
_hosting = threading.RLock()


def run_on_worker(coordinator: str, token: str, task: Task) -> list[Done]:
    if coordinator != installed():
        raise MarksheetError(f"A Dask worker has {installed()}, and this process has {coordinator}. {_ALIKE}")
    with _hosting:
        guest = _guests[token] = _guests.get(token) or _Guest(token)
        guest.tasks += 1
    try:
        return run_task(task, guest.children)
    except Stopped:
        return []
    finally:
        with _hosting:
            guest.tasks, guest.used = guest.tasks - 1, time.monotonic()


def end_run(token: str) -> None:
    with _hosting:
        guest = _guests.pop(token, None)
    if guest:
        guest.children.close()


class ClusterExecutor:
    """A task whose worker or scheduler dies is sent again. That is safe, since only the coordinator records."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MarksheetError("A cluster needs the extra `dask`: pip install 'marksheet[dask]'.") from None
        self._dask: Any = distributed
        self._address, self._token = address, secrets.token_hex(12)
        self._closed, self._connecting = threading.Event(), threading.Lock()
        self._slots, self._counted = 1, 0.0
        self._client = self._connect()
        self._threads = ThreadPoolExecutor(_MOST_SLOTS, "marksheet-cluster")

    def _connect(self) -> Any:
        try:
            client = self._dask.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, CancelledError) as error:
            raise ClusterError(
                f"The cluster at {self._address} cannot be reached: {error.__cause__ or error}"
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise MarksheetError(f"The cluster at {self._address} cannot be used: {error}") from None
        try:
            # A plain library function, which answers even where Marksheet is absent.
            client.run_on_scheduler(version, "marksheet")
            client.run(version, "marksheet", on_error="raise")
        except ImportError:
            client.close()
            raise MarksheetError(f"Part of the cluster at {self._address} has no Marksheet. {_ALIKE}") from None
        except (OSError, CancelledError):
            pass
        return client

    @property
    def slots(self) -> int:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS and self._client.status == "running":
            self._counted = time.monotonic()
            with contextlib.suppress(OSError, CancelledError, AttributeError):
                threads = sum(self._client.nthreads(callback_timeout=_RECOUNT_SECONDS).values())
                if not threads and self._slots:
                    log.warning("The cluster at %s has no workers. Waiting for one.", self._address)
                self._slots = min(threads, _MOST_SLOTS)
        return self._slots

    def submit(self, task: Task) -> Future[list[Done]]:
        return self._threads.submit(self._see_through, task)

    def _see_through(self, task: Task) -> list[Done]:
        for _ in range(_TRIES):
            client = self._connected()
            try:
                future = client.submit(run_on_worker, installed(), self._token, task, pure=False)
                while not self._closed.is_set() and client.status == "running":
                    with contextlib.suppress(TimeoutError):
                        if outcomes := future.result(timeout=1):
                            return list(outcomes)
                        break
            except (OSError, CancelledError, self._dask.KilledWorker) as error:
                log.warning("A task is sent to the cluster again, after %r", error)
                self._closed.wait(0.5)
            except Exception:
                if client.status == "running":
                    raise
        raise ClusterError(f"The cluster at {self._address} keeps losing tasks.")

    def _connected(self) -> Any:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._connecting:
            while not self._closed.is_set():
                if self._client.status == "running":
                    return self._client
                self._disconnect()
                try:
                    self._client = self._connect()
                except ClusterError:
                    if time.monotonic() > deadline:
                        raise
        raise Stopped("The work was stopped.")

    def _disconnect(self) -> None:
        with contextlib.suppress(OSError, CancelledError):
            self._client.close(timeout=2)

    def close(self) -> None:
        self._closed.set()
        if self._client.status == "running":
            with contextlib.suppress(OSError, CancelledError):
                self._client.run(end_run, self._token, on_error="ignore", callback_timeout=5)
        self._disconnect()
        self._threads.shutdown(cancel_futures=True)
