"""What a child starts with."""

import os
import sys
from pathlib import Path

from marksheet.engine.processes.messages import Confinement, Setup
from marksheet.model.evaluators import Grants
from marksheet.model.names import STORE_FOLDER


def setup(control: Path, folder: str | None, grants: Grants | None, allow_unconfined: bool) -> Setup:
    """A trusted child is like its parent. One with `grants` gets only what they name."""
    variables = {
        os.fsencode(name): os.fsencode(value)
        for name, value in os.environ.items()
        if grants is None or name in grants.variables
    }
    if grants is None:
        return Setup(str(control), variables, os.fsencode(folder or "."), [os.fsencode(path) for path in sys.path])
    optional = allow_unconfined or os.environ.get("MARKSHEET_ALLOW_UNCONFINED") == "1"
    return Setup(str(control), variables, None, [], Confinement(grants, _stores(), optional))


def _stores() -> list[bytes]:
    from marksheet.store.database import sqlite_files

    files = [Path(name).resolve() for name in sqlite_files.copy()]
    folders = [file.parent for file in files if file.parent.name == STORE_FOLDER]
    folders += [Path(STORE_FOLDER).absolute()] if os.path.isdir(STORE_FOLDER) else []
    parts = [f"{file}{suffix}" for file in files for suffix in ("", "-wal", "-shm", "-journal")]
    return [*map(os.fsencode, folders), *map(os.fsencode, parts)]
