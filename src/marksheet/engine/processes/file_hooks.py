"""Tells each watch what its process does with files. Nothing is hooked until code with `cache` runs."""

import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, Protocol
from urllib.parse import unquote_to_bytes, urlsplit

_STANDARD = (os.path.join(sysconfig.get_path("stdlib"), ""), "<frozen ")
OURS = os.path.join(Path(__file__).parents[2], "")
_STARTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"}
# These start programs to ask about the machine, as OpenAI's client has `platform` do.
_ASKERS = {"platform", "uuid", "ctypes.util"}
# The frames beyond these do not say whose call they run.
_SCHEDULERS = {"asyncio.events", "concurrent.futures.thread"}
_ASKS_KIND = {"exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"}
_ASKS_STATUS = {"stat", "lstat", "getsize", "getmtime", "getctime", "cmp"}


class Listener(Protocol):
    started_program: bool
    declared: bool

    def note(self, path: bytes, use: str) -> None: ...


watches: list[Listener] = []


def absolute(path: Any) -> bytes:
    name = os.fsencode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwdb(), name)


def _note(path: Any, use: str) -> None:
    with suppress(TypeError, ValueError, OSError):
        name = absolute(path)
        for watch in watches.copy():
            watch.note(name, use)


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _through_standard(frame: FrameType | None) -> list[FrameType] | None:
    """The standard library's frames between a call and the code that made it. None if that code is Marksheet."""
    between = []
    for each in _callers(frame):
        if (place := each.f_code.co_filename).startswith(OURS):
            return None
        if not place.startswith(_STANDARD) or is_installed(place) or each.f_globals.get("__name__") in _SCHEDULERS:
            break
        between.append(each)
    return between


def _audit(event: str, given: tuple[Any, ...]) -> None:
    if not watches:
        return
    # `glob` and `os.walk` list folders with `scandir`.
    if event in ("open", "os.listdir", "os.scandir"):
        _opened(event, given, sys._getframe().f_back)
    elif event in _STARTS:
        _started(sys._getframe().f_back)
    elif event == "os.mkdir":
        _note(given[0], "make")
    elif event == "sqlite3.connect":
        _connected(given[0])
    elif event == "marksheet.depends_on":
        for watch in watches.copy():
            watch.declared = True
        for path in given:
            _note(path, "declare")


def _opened(event: str, given: tuple[Any, ...], caller: FrameType | None) -> None:
    importing = caller is not None and caller.f_code.co_filename.startswith("<frozen importlib")
    if event != "open":
        if not importing:
            _note(given[0] or ".", "read")
    elif given[2] & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL):
        _note(given[0], "write")
    elif importing and str(given[0]).endswith(".pyc"):
        with suppress(ValueError):
            _note(source_from_cache(given[0]), "read")
    else:
        _note(given[0], "read")


def _started(caller: FrameType | None) -> None:
    between = _through_standard(caller)
    if between is None or any(each.f_globals.get("__name__") in _ASKERS for each in between):
        return
    for place in (each.f_code.co_filename for each in _callers(caller)):
        # What a package runs as it is imported is part of its installation.
        if place.startswith("<frozen importlib"):
            return
        if place.startswith(OURS) or not (place.startswith(_STANDARD) or is_installed(place)):
            break
    for watch in watches.copy():
        watch.started_program = True


def _connected(database: Any) -> None:
    """Only the status counts, since closing a database's file would drop this process's locks on it."""
    with suppress(TypeError, ValueError):
        name = os.fsencode(database)
        name = unquote_to_bytes(urlsplit(os.fsdecode(name)).path) if name.startswith(b"file:") else name
        if name not in (b"", b":memory:"):
            _note(name, "status")
            _note(os.path.realpath(name) + b"-wal", "status")


def _asked(caller: FrameType, path: Any = None, *_: Any, **options: Any) -> None:
    if options.get("dir_fd") is None and (between := _through_standard(caller)) is not None:
        if any(each.f_code.co_name in _ASKS_KIND for each in between):
            _note(path, "seek")
        elif not between or between[-1].f_code.co_name in _ASKS_STATUS:
            _note(path, "status")


def _accessed(caller: FrameType, path: Any = None, *_: Any, **__: Any) -> None:
    if _through_standard(caller) == []:
        _note(path, "seek")


def _expanded(caller: FrameType, path: Any = None) -> None:
    """Arrow and Polars read in compiled code, but first have Python look for `~` in the path."""
    if caller.f_globals.get("__name__", "").startswith(("pyarrow.", "polars.")):
        _note(_expanduser(path), "tree")


def _observe(module: str, name: str, observer: Callable[..., None]) -> None:
    original = getattr(owner := import_module(module), name)

    @wraps(original)
    def observed(*args: Any, **options: Any) -> Any:
        if watches and (caller := sys._getframe().f_back):
            observer(caller, *args, **options)
        return original(*args, **options)

    # Pickle finds a function by its module, and `shutil` asks these sets what one can do.
    observed.__module__ = owner.__name__
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in able:
            able.add(observed)
    setattr(owner, name, observed)


_expanduser = os.path.expanduser


@cache
def install() -> None:
    sys.addaudithook(_audit)
    # None of these raises an audit event. `exists`, `getmtime` and their like all call `os.stat`.
    _observe("os", "stat", _asked)
    _observe("os", "lstat", _asked)
    _observe("os", "access", _accessed)
    _observe("os.path", "expanduser", _expanded)
    _observe("multiprocessing.util", "spawnv_passfds", lambda caller, *_: _started(caller))
    _observe("multiprocessing.forkserver", "connect_to_new_process", lambda caller, *_: _started(caller))
