"""The local worker that starts by itself, outlives the program that started it, and leaves when idle.

Each program has its own, so that code runs with that program's interpreter, import path and environment.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from marksheet.engine.processes import forkserver
from marksheet.model.work import WorkOptions

if TYPE_CHECKING:
    from marksheet.store.leases import Lease

_IDLE_SECONDS = 15.0
_DETACHED_PROCESS = 0x8


class BackgroundWorker:
    """The starting side. Closing the worker's input tells it to leave once its runs are done."""

    def __init__(self, url: str, options: WorkOptions, referee: str) -> None:
        self._environment_and_path = _environment_and_path()
        self._process = subprocess.Popen(
            forkserver.python_command(__name__, "serve"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
            creationflags=_DETACHED_PROCESS if sys.platform == "win32" else 0,
        )
        self.pid = self._process.pid
        self._lock = threading.Lock()
        self._used, self._open = threading.Event(), True
        # The URL may hold a password, so it stays off the command line.
        self._send([url, sys.path, referee, options.cluster, options.allow_unconfined])
        threading.Thread(target=self._dismiss_when_idle, name="marksheet-background", daemon=True).start()

    def reserve(self) -> bool:
        """Keep the worker for one `take`, if it is still there and fit for this program's work."""
        with self._lock:
            if (
                fit := self._open
                and self._process.poll() is None
                and self._environment_and_path == _environment_and_path()
            ):
                self._used.set()
            return fit

    def take(self, granted: Sequence["Lease"]) -> None:
        self._send(granted)

    def _send(self, message: object) -> None:
        assert self._process.stdin
        # If the worker is gone, its run is seen to be lost, and can be resumed.
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(message, default=str).encode() + b"\n")

    def _dismiss_when_idle(self) -> None:
        while self._open:
            self._used.wait(_IDLE_SECONDS)
            with self._lock:
                self._open = self._open and self._used.is_set()
                self._used.clear()
        self.dismiss()
        self._process.wait()

    def dismiss(self) -> None:
        assert self._process.stdin
        self._open = False
        self._used.set()
        self._process.stdin.close()


def _environment_and_path() -> object:
    return dict(os.environ), list(sys.path)


def serve() -> None:
    forkserver.warm(pandas=True)
    from marksheet.engine.runs.worker import Worker
    from marksheet.store.database import Database
    from marksheet.store.leases import Lease

    url, import_path, referee, *options = json.loads(sys.stdin.readline())
    worker = Worker(Database(url), WorkOptions(*options), referee)
    # The program's own modules come last, so that none of them can stand in for a library that the worker needs.
    sys.path.extend(path for path in import_path if path not in sys.path)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(worker):
        for line in sys.stdin:
            worker.take([Lease(*each) for each in json.loads(line)])
        worker.drain()
