"""The executor on a Dask cluster. Its workers get blocks and plans, and never touch the store."""

import asyncio
import logging
import pickle
import secrets
import threading
import time
import warnings
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from marksheet.engine.executors import cluster_worker
from marksheet.engine.processes.supervisor import Assignment, Done
from marksheet.engine.stopping import WorkStopped
from marksheet.model.errors import ClusterError, MarksheetError

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 60.0
_RECOUNT_SECONDS = 2.0
_LOOK_SECONDS = 0.25
_MOST_SLOTS = 1024
_TRIES = 5
_LOST = (OSError, CancelledError, asyncio.CancelledError)

log = logging.getLogger(__name__)


def _on_worker(function: str, *arguments: str | bytes) -> tuple[Any, ...]:
    """A call of `cluster_worker`, made of the standard library alone.

    The scheduler then needs no Marksheet, and a worker without it raises an error where unpickling would crash it.
    """
    source = f"__import__('pkgutil').resolve_name('{cluster_worker.__name__}:{function}')(*arguments)"
    return eval, source, {"arguments": arguments}


class ClusterExecutor:
    """An assignment whose worker or scheduler dies is sent again. That is safe, since only the coordinator records."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MarksheetError("A cluster needs the extra `dask`: pip install 'marksheet[dask]'.") from None
        # Assignments carry their rows by design, and the coordinator bounds how many are in flight.
        warnings.filterwarnings("ignore", "Sending large graph", module="distributed")
        self._dask: Any = distributed
        self._address, self._token = address, secrets.token_hex(12)
        self._closed, self._connecting = threading.Event(), threading.Lock()
        self._slots, self._counted = 1, 0.0
        self._client = self._connect()
        self._threads = ThreadPoolExecutor(_MOST_SLOTS, "marksheet-cluster")

    def _connect(self) -> Any:
        try:
            return self._dask.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except _LOST as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2].rstrip(".")
            raise ClusterError(f"The cluster at {self._address} cannot be reached: {cause}.") from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise MarksheetError(f"The cluster at {self._address} cannot be used: {error}") from None

    @property
    def slots(self) -> int:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS and self._client.status == "running":
            self._counted = time.monotonic()
            # A client that is losing its scheduler fails in many ways, and the last count will do.
            with suppress(Exception):
                threads = sum(self._client.nthreads(callback_timeout=_RECOUNT_SECONDS).values())
                if not threads and self._slots:
                    log.warning("The cluster at %s has no workers. Waiting for one.", self._address)
                self._slots = min(threads, _MOST_SLOTS)
        return self._slots

    def submit(self, assignment: Assignment) -> Future[list[Done]]:
        return self._threads.submit(self._see_through, assignment)

    def _see_through(self, assignment: Assignment) -> list[Done]:
        call = _on_worker("run", cluster_worker.installed(), self._token, pickle.dumps(assignment))
        cause = "the scheduler went away"
        for _ in range(_TRIES):
            client = self._connected()
            try:
                if outcome := self._outcome(client, call):
                    done: list[Done] = pickle.loads(outcome)
                    return done
            except ImportError as error:
                raise MarksheetError(f"A Dask worker cannot load Marksheet: {error}. {cluster_worker.ALIKE}") from None
            except (*_LOST, self._dask.KilledWorker) as error:
                cause = repr(error)
                if not self._closed.wait(0.5):
                    log.warning("An assignment is sent to the cluster again, after %s", cause)
            except Exception:
                if client.status == "running":
                    raise
        raise ClusterError(f"The cluster at {self._address} lost an assignment {_TRIES} times. The last time: {cause}.")

    def _outcome(self, client: Any, call: tuple[Any, ...]) -> bytes | None:
        """Dask's own time limit would cancel a transfer that is under way, and that of other results with it."""

        async def fetch() -> bytes | None:
            outcome: bytes | None = await future
            return outcome

        future = client.submit(*call, key=f"marksheet-{secrets.token_hex(16)}")
        fetching = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)
        try:
            while not self._closed.is_set() and client.status == "running":
                if wait([fetching], _LOOK_SECONDS).done or fetching.cancelled():
                    return fetching.result()
            return None
        finally:
            fetching.cancel()
            future.release()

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
                    self._closed.wait(0.5)
        raise WorkStopped

    def _disconnect(self) -> None:
        with suppress(*_LOST):
            self._client.close(timeout=2)

    def close(self) -> None:
        self._closed.set()
        # A reconnection that is under way would otherwise leave its client open.
        with self._connecting:
            if self._client.status == "running":
                # Workers that do not hear of it end the processes when they fall idle.
                with suppress(Exception):
                    self._client.run(*_on_worker("end", self._token), on_error="ignore", callback_timeout=5)
            self._disconnect()
        self._threads.shutdown(cancel_futures=True)
