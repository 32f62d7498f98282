"""What a child starts with, and the removal of what it leaves."""

import contextlib
import itertools
import os
import sys
from pathlib import Path

from marksheet.engine.messages import Confinement, Setup
from marksheet.model.evaluators import Grants
from marksheet.model.names import STORE_FOLDER


def setup(control: Path, folder: str | None, grants: Grants | None) -> Setup:
    """A trusted child is like its parent. One with `grants` gets only what they name."""
    variables = {
        os.fsencode(name): os.fsencode(value)
        for name, value in os.environ.items()
        if grants is None or name in grants.variables
    }
    if grants is None:
        return Setup(str(control), variables, os.fsencode(folder or "."), [os.fsencode(path) for path in sys.path])
    optional = os.environ.get("MARKSHEET_ALLOW_UNCONFINED") == "1"
    return Setup(str(control), variables, None, [], Confinement(grants, _stores(), optional))


def _stores() -> list[bytes]:
    from marksheet.store.database import sqlite_files

    files = [Path(name).resolve() for name in sqlite_files.copy()]
    folders = [file.parent for file in files if file.parent.name == STORE_FOLDER]
    folders += [Path(STORE_FOLDER).absolute()] if os.path.isdir(STORE_FOLDER) else []
    parts = [f"{file}{suffix}" for file in files for suffix in ("", "-wal", "-shm", "-journal")]
    return [*map(os.fsencode, folders), *map(os.fsencode, parts)]


def remove(control: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with folders of any depth and mode: each is first moved to the top."""
    waiting, names = [control], itertools.count()
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, 0o700)
                    waiting.append(Path(entry).rename(control / str(next(names))))
                else:
                    os.unlink(entry)
            folder.rmdir()
    with contextlib.suppress(OSError):
        control.rmdir()
