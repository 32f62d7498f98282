"""The time of a task's call, without warm-up: libraries import parts of themselves on first use."""

import importlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any

# Python has no public hook that sees an import end. Loading a module goes through the first of these, and waiting for
# one that another thread is loading through the second. Were one to go, its time would count again, and a test fail.
_IMPORT_STEPS = ("_find_and_load", "_lock_unlock_module")


class Stopwatch:
    """It runs inside `running`, but not while any thread of its call is importing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counted, self._since, self._holds = 0.0, 0.0, 1

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._counted + (0.0 if self._holds else time.perf_counter() - self._since)

    def _hold(self, change: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self._counted += 0.0 if self._holds else now - self._since
            self._since, self._holds = now, self._holds + change

    @contextmanager
    def running(self) -> Iterator[None]:
        with _imports.watched():
            before = _current.set(self)
            self._hold(-1)
            try:
                yield
            finally:
                self._hold(1)
                _current.reset(before)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._hold(1)
        try:
            yield
        finally:
            self._hold(-1)


_current: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)


def timed_copy(context: Context) -> Context:
    """A copy of `context` in which the present call goes on."""
    (copy := context.copy()).run(_current.set, _current.get())
    return copy


class _Imports:
    """The process may be the user's own, so it is left as it was once no call is under way."""

    def __init__(self) -> None:
        self._lock, self._calls = threading.RLock(), 0
        self._originals: dict[str, Callable[..., Any]] = {}

    @contextmanager
    def watched(self) -> Iterator[None]:
        machinery = vars(importlib._bootstrap)
        with self._lock:
            if not self._calls:
                self._originals = {name: machinery[name] for name in _IMPORT_STEPS if name in machinery}
                machinery.update({name: _untimed(step) for name, step in self._originals.items()})
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    machinery.update(self._originals)


def _untimed(step: Callable[..., Any]) -> Callable[..., Any]:
    def untimed(*arguments: Any) -> Any:
        if (watch := _current.get()) is None:
            return step(*arguments)
        with watch.paused():
            return step(*arguments)

    return untimed


_imports = _Imports()
