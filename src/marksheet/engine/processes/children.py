"""Child processes as their parent sees them: each is held to its limits of time, memory and output."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from marksheet.datasets import scratch
from marksheet.engine.processes import child_setup, forkserver, messages
from marksheet.engine.stopping import WorkStopped
from marksheet.evaluators.code.row import too_slow
from marksheet.model import limits
from marksheet.model.errors import MarksheetError
from marksheet.model.evaluators import Grants
from marksheet.model.remedies import remedy

_TICK = 0.05
LOAD_SECONDS = 120.0
# For what a confined child does between calls: decoding rows, earlier quick calls, and sending results.
_GRACE_SECONDS = 3.0
# Emptying a log loses what an async call prints at that moment, so it waits until the execution would keep no more.
# That limit counts characters, of up to four bytes.
_SPENT_LOG_BYTES = 4 * limits.EXECUTION_LOG_BYTES


class Limits(NamedTuple):
    seconds: float
    memory_mb: int


class Died(Exception):
    """A child ended during a call on the rows from `start` to `stop`."""

    def __init__(self, reason: str, start: int, stop: int, timed_out: bool) -> None:
        self.reason, self.start, self.stop, self.timed_out = reason, start, stop, timed_out


class Child:
    """One with `grants` is confined to them, and is paused whenever it has not been asked anything."""

    def __init__(self, folder: str | None, grants: Grants | None, allow_unconfined: bool) -> None:
        self.grants, self.confined = grants, grants is not None
        self._scratch = scratch.Folder()
        self.control = self._scratch.path
        self.marker = open(self.control / messages.MARKER_FILE, "w+b", 0)  # noqa: SIM115
        self.marker.write(messages.MARKER.pack(0, messages.LOADING, messages.LOADING))
        self.log = open(self.control / messages.LOG_FILE, "a+b", 0)  # noqa: SIM115
        self.process = forkserver.spawn()
        self.lock = threading.Lock()
        self.alive, self.answered = True, 0
        self.blocks: object = None
        self._limits: Limits | None = None
        self._seen: tuple[int, float] = (-1, 0.0)
        self._verdict: tuple[str, bool] | None = None
        self._deadline = math.inf
        self._taken, self._dropped = 0, 0
        self._ticks = 0
        self._watched: Any = None
        self._family: list[Any] = []
        with contextlib.suppress(OSError):
            messages.send(self.process.requests, child_setup.setup(self.control, folder, grants, allow_unconfined))

    def ask(self, request: Any, reply_type: Any, within: Limits, calls: int = 1, before: Iterable[Any] = ()) -> Any:
        """Code can forge its marker, so a confined child also has a deadline: that of so many slow `calls`.

        The messages `before` the request have no replies.
        """
        with self.lock:
            self._limits, self._seen = within, (-1, 0.0)
            if self.confined and self.alive:
                self._deadline = time.monotonic() + calls * within.seconds + _GRACE_SECONDS
                self.process.pause(False)
        try:
            for message in chain(before, [request]):
                messages.send(self.process.requests, message)
            reply = msgspec.msgpack.decode(messages.receive(self.process.replies, limits.REPLY_BYTES), type=reply_type)
        except MarksheetError:
            # Making the messages failed, which is no fault of the child's.
            self.end()
            raise
        except (EOFError, OSError, ValueError, RecursionError, msgspec.DecodeError):
            raise self._died() from None
        with self.lock:
            self._limits = None
            self.answered += 1
        if self._verdict:
            self.end()
        return reply

    def _position(self) -> tuple[int, int, int]:
        self.marker.seek(0)
        return messages.MARKER.unpack(self.marker.read(messages.MARKER.size).ljust(messages.MARKER.size, b"\xff"))

    def _died(self) -> Died:
        status = self.end()
        with self.lock:
            _, start, stop = self._position()
        if self._verdict:
            return Died(self._verdict[0], start, stop, self._verdict[1])
        how = f"signal {-status} ({signal.strsignal(-status)})" if status and status < 0 else f"exit status {status}"
        return Died(f"The call ended its process, with {how}.", start, stop, False)

    def inspect(self) -> None:
        """End the child if it is past a limit. Called many times a second, from another thread."""
        import psutil

        with self.lock, contextlib.suppress(psutil.Error):
            if not self.alive:
                return
            self._clip_log()
            if self._limits is None:
                if self.confined:
                    self.process.pause(True)
                return
            calls, start, _ = self._position()
            if calls != self._seen[0]:
                self._seen = (calls, time.monotonic())
            allowed = max(self._limits.seconds, LOAD_SECONDS) if start == messages.LOADING else self._limits.seconds
            process = self._watched = self._watched or psutil.Process(self.process.pid)
            self._ticks += 1
            if self._ticks % 20 == 0:
                self._family = process.children(recursive=True)
            memory = process.memory_info().rss
            for member in self._family:
                with contextlib.suppress(psutil.Error):
                    memory += member.memory_info().rss
            # The margin lets an async function's own time limit strike first.
            if time.monotonic() - self._seen[1] > allowed + 2 * _TICK:
                self._verdict = too_slow(allowed), True
            elif time.monotonic() > self._deadline:
                self._verdict = too_slow(self._limits.seconds), True
            elif memory > self._limits.memory_mb * limits.MB:
                limit = f"{self._limits.memory_mb:,} MB"
                more = f"If it needs more, raise {remedy('memory')}."
                self._verdict = f"The call passed its memory limit of {limit}. {more}", False
            if self._verdict or process.status() == psutil.STATUS_ZOMBIE:
                self.process.kill()

    def _clip_log(self) -> None:
        if (size := os.fstat(self.log.fileno()).st_size) > (most := self._taken + limits.LOG_BYTES):
            self._dropped += size - most
            self.log.truncate(most)

    def take_log(self) -> str:
        """What the child has printed since the last time."""
        with self.lock:
            self._clip_log()
            self.log.seek(self._taken)
            text = self.log.read(limits.LOG_BYTES).decode(errors="replace")
            self._taken = self.log.tell()
            if self._taken > _SPENT_LOG_BYTES:
                self._taken = self.log.truncate(0)
            dropped, self._dropped = self._dropped, 0
        return f"{text}\n[clipped: about {dropped:,} more bytes]\n" if dropped else text

    def kill(self) -> None:
        with self.lock:
            if self.alive:
                self.process.kill()

    def end(self) -> int | None:
        with self.lock:
            if not self.alive:
                return None
            self.alive = False
            self.process.kill()
        return self.process.wait()

    def close(self) -> None:
        self.end()
        for file in (self.process.requests, self.process.replies, self.marker, self.log):
            with contextlib.suppress(OSError):
                file.close()
        self._scratch.close()


class Children:
    """The processes of one run or import. Those of different keys are never shared."""

    def __init__(self, folder: str | None = None, allow_unconfined: bool = False) -> None:
        self._folder, self._allow_unconfined = folder, allow_unconfined
        self._lock = threading.Lock()
        self._idle: list[tuple[object, Child]] = []
        self._busy: set[Child] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="marksheet-limits", daemon=True).start()

    @contextlib.contextmanager
    def borrow(self, key: object, blocks: object = None, grants: Grants | None = None) -> Iterator[Child]:
        """A child for this key and these grants: if possible, one that already holds `blocks`."""
        with self._lock:
            if self._closed.is_set():
                raise WorkStopped
            mine = [entry for entry in self._idle if entry[0] == key and entry[1].grants == grants]
            if entry := max(mine, key=lambda entry: entry[1].blocks is blocks, default=None):
                self._idle.remove(entry)
        child = entry[1] if entry else Child(self._folder, grants, self._allow_unconfined)
        try:
            with self._lock:
                self._busy.add(child)
            if not self._closed.is_set():
                yield child
        finally:
            with self._lock:
                self._busy.discard(child)
                if keep := child.alive and not self._closed.is_set():
                    self._idle.append((key, child))
            if not keep:
                child.close()
            if self._closed.is_set():
                # A death at our own hands is no row's fault.
                raise WorkStopped

    def retire(self, key: object) -> None:
        """End the idle children of a key, so that the next one borrowed is new."""
        with self._lock:
            old = [child for each, child in self._idle if each == key]
            self._idle = [entry for entry in self._idle if entry[0] != key]
        for child in old:
            child.close()

    def _watch(self) -> None:
        while not self._closed.wait(_TICK):
            with self._lock:
                everyone = [*self._busy, *(child for _, child in self._idle)]
            for child in everyone:
                child.inspect()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            idle, busy, self._idle = [child for _, child in self._idle], list(self._busy), []
        for child in (*busy, *idle):
            child.kill()
        for child in idle:
            child.close()


def cores() -> int:
    """How many processes to use: `MARKSHEET_PROCESSES`, or one for each core."""
    if (chosen := os.environ.get("MARKSHEET_PROCESSES", "")).isdigit():
        return max(1, int(chosen))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
