"""Notes the files that code with `cache` reads, from its loading on."""

import ast
import os
import stat
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress

from marksheet.engine.processes.file_hooks import OURS, absolute, install, is_installed
from marksheet.engine.processes.file_hooks import watches as watches
from marksheet.evaluators.scorer import Plan
from marksheet.model.evaluators import Code

# A name, and its `stamp` when it was read. The name is a path if the content counts. If only what `os.stat` says of it
# counts, or only whether it is a file or a folder, the path has one of these marks before it.
Read = tuple[bytes, str]
STATUS, KIND = b"=", b"?"
# The name for whatever another program read.
UNSEEN = b"*"
MISSING = "missing"
_stat = os.stat
_NOT_CACHED = (
    "Results are not cached, because the code started a program, and the files that it reads cannot be seen. "
    "Name them in the function with marksheet.depends_on(...)."
)


def stamp(name: bytes) -> str:
    try:
        found = _stat(name.lstrip(STATUS + KIND))
    except (OSError, ValueError):
        return MISSING
    if name.startswith(KIND) or (name.startswith(STATUS) and stat.S_ISDIR(found.st_mode)):
        return f"{stat.S_IFMT(found.st_mode)}"
    # A reader of SQLite makes an empty log while it is connected, and may set the owner of one that is there.
    if name.endswith(b"-wal"):
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}" if found.st_size else MISSING
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


class Watch:
    """It sees the whole process, since code may read on any thread. `row` is that of the call under way, if known."""

    def __init__(self) -> None:
        self.row = -1
        self.started_program = self.declared = self._told = False
        self._read: dict[bytes, str] = {}
        self._written: set[bytes] = set()
        self._sought: set[tuple[int, bytes]] = set()
        self._made: set[bytes] = set()
        self._trees: set[bytes] = set()
        own = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), OURS]
        self._ignored = tuple(os.path.join(os.fsencode(each), b"") for each in [*own, "/proc", "/sys", "/dev"])
        install()
        watches.append(self)

    def note(self, path: bytes, use: str) -> None:
        if use != "declare" and (path.startswith(self._ignored) or is_installed(os.fsdecode(path))):
            return
        if use == "write":
            self._written.add(path)
        elif use == "make":
            self._made |= {path} if stamp(path) == MISSING else set()
        elif use in ("tree", "declare"):
            self._note_tree(path)
        elif use == "seek" and stamp(path) == MISSING:
            self._sought.add((self.row, path))
        else:
            self._keep({"seek": KIND, "status": STATUS, "read": b""}[use] + path)

    def _keep(self, name: bytes) -> None:
        if name not in self._read:
            self._read[name] = stamp(name)

    def _note_tree(self, path: bytes) -> None:
        """The audit hook notes the folders, as they are listed."""
        if path not in self._trees:
            self._trees.add(path)
            self._keep(STATUS + path)
            is_folder = stamp(KIND + path) == f"{stat.S_IFDIR}"
            for folder, _, names in os.walk(path, followlinks=True) if is_folder else ():
                for name in names:
                    self._keep(STATUS + os.path.join(folder, name))

    def report(self, failed: Collection[int] = ()) -> list[Read]:
        """A file for want of which a row `failed` does not count against the other rows."""
        while self._sought:
            row, path = self._sought.pop()
            if row not in failed:
                self._read.setdefault(KIND + path, MISSING)
        self.row = -1
        if self.started_program and not self.declared:
            if not self._told:
                print(_NOT_CACHED, file=sys.stderr)
            self._told = True
            return [(UNSEEN, "")]
        self._forget_scratch()
        read = self._read.copy()

        def counts(name: bytes) -> bool:
            path = name.lstrip(STATUS + KIND)
            # Where the content counts, a new copy of the same file changes nothing.
            return path not in self._written and (name == path or not (path in read or path in self._made))

        return [each for each in read.items() if counts(each[0])]

    def _forget_scratch(self) -> None:
        """A folder that the code made and removed again held only its own work."""
        if gone := {path for path in self._made.copy() if stamp(path) == MISSING}:
            self._made -= gone
            within = tuple(path + b"/" for path in gone)
            for name in self._read.copy():
                if (name.lstrip(STATUS + KIND) + b"/").startswith(within):
                    self._read.pop(name, None)


def watch_for(plan: Plan) -> Watch | None:
    if not isinstance(code := plan.definition, Code) or not code.cache:
        return None
    watch, texts = Watch(), list(plan.mapping.literal_mapping.values())
    for source in (code.source, *(each.source for each in code.modules.values())):
        with suppress(SyntaxError, ValueError):
            texts += [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    # Compiled code opens files unseen, so any that the source names may be read.
    for text in texts:
        with suppress(OSError, ValueError):
            if isinstance(text, str) and stat.S_ISREG(_stat(text).st_mode):
                watch.note(absolute(text), "status")
    return watch
