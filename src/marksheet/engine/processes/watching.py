"""Notes the files that code with `cache` reads, from its loading on."""

import os
import sys
import sysconfig
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from marksheet.evaluators.scorer import Plan
from marksheet.model.evaluators import Code

# A path, and its `stamp` when it was read.
Read = tuple[bytes, str]
MISSING = "missing"
watches: list["Watch"] = []


def stamp(path: bytes) -> str:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return MISSING
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


class Watch:
    """It sees the whole process, since code may read on any thread. `row` is that of the call under way, if known."""

    def __init__(self) -> None:
        self.row = -1
        self._read: dict[bytes, str] = {}
        self._written: set[bytes] = set()
        self._sought: set[tuple[int, bytes]] = set()
        own = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[2])]
        self._ignored = tuple(os.path.join(os.fsencode(each), b"") for each in [*own, "/proc", "/sys", "/dev"])
        _install()
        watches.append(self)

    def note(self, path: bytes, use: str) -> None:
        if path.startswith(self._ignored) or b"site-packages" in path or b"dist-packages" in path:
            return
        if use == "write":
            self._written.add(path)
        elif use == "seek":
            self._sought.add((self.row, path))
        elif path not in self._read:
            self._read[path] = stamp(path)

    def report(self, failed: Collection[int] = ()) -> list[Read]:
        """A file for want of which a row `failed` does not count against the other rows."""
        while self._sought:
            row, path = self._sought.pop()
            if row not in failed:
                self._read.setdefault(path, MISSING)
        self.row = -1
        return [each for each in self._read.copy().items() if each[0] not in self._written]


def watch_for(plan: Plan) -> Watch | None:
    return Watch() if isinstance(plan.definition, Code) and plan.definition.cache else None


def _note(path: Any, use: str) -> None:
    with suppress(TypeError, ValueError, OSError):
        name = os.fsencode(path)
        name = name if os.path.isabs(name) else os.path.join(os.getcwdb(), name)
        for watch in watches.copy():
            watch.note(name, use)


def _audit(event: str, given: tuple[Any, ...]) -> None:
    """`glob` and `os.walk` list folders with `scandir`."""
    if not watches or event not in ("open", "os.listdir", "os.scandir"):
        return
    caller = sys._getframe().f_back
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


def _seeking(test: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(test)
    def seek(path: Any, *args: Any, **options: Any) -> bool:
        if not (found := test(path, *args, **options)) and watches and stamp(path) == MISSING:
            _note(path, "seek")
        return found

    return seek


@cache
def _install() -> None:
    sys.addaudithook(_audit)
    # Asking whether a file exists raises no audit event.
    for owner, names in ((os.path, ("exists", "isfile", "isdir")), (Path, ("exists", "is_file", "is_dir"))):
        for name in names:
            setattr(owner, name, _seeking(getattr(owner, name)))
