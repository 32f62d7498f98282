"""What an export may replace: an earlier export of its own kind, and not the data or the store that it came from.

Each check is made before any work is spent. The command imports this at start, so Arrow is imported only in use.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from marksheet.model.errors import InvalidInput

Document = Literal["report", "run", "benchmark", "JUnit file"]

_OPENINGS: dict[Document, bytes] = {
    "report": rb"\s*<!doctype html>.* Marksheet</title>",
    "run": rb'\{"uid":\d+,"name":',
    "benchmark": rb'\s*\{\s*"name":.*"criteria":\s*\[',
    "JUnit file": rb".*<testsuite",
}
_OPENING_BYTES = 1 << 20


def _is_occupied(path: Path) -> bool:
    if str(path) == "-" or not os.path.exists(path):
        return False
    if not path.is_file():
        raise InvalidInput(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}. Name a file.")
    return path.stat().st_size > 0


def _check(path: Path, may_go: Callable[[BinaryIO], object], problem: str) -> None:
    if not _is_occupied(path):
        return
    import gzip
    import zlib

    from marksheet.store.database import sqlite_files

    # Closing one of these after a look inside would drop the locks that SQLite holds on it for this process.
    if re.sub("-(wal|shm)$", "", os.path.realpath(path)) in map(os.path.realpath, sqlite_files):
        raise InvalidInput(f"{path} is the store itself. Choose another name.")
    try:
        with path.open("rb") as raw:
            if may_go(gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw):  # type: ignore[arg-type]
                return
    except (OSError, ValueError, EOFError, RecursionError, zlib.error):
        pass
    raise InvalidInput(f"{path} exists, and {problem}. Choose another name, or delete it first.")


def check_results(path: Path) -> None:
    from marksheet.datasets.readers import format_of
    from marksheet.datasets.writers import RESULTS, check_target

    def holds_results(file: BinaryIO) -> bool:
        if (format_ := format_of(str(path))) == "parquet":
            from pyarrow import parquet

            return bool(parquet.read_schema(file).names == RESULTS.names)
        if not (line := file.readline(_OPENING_BYTES).decode("utf-8-sig")):
            return True
        names = msgspec.json.decode(line, type=dict) if format_ == "jsonl" else re.findall(r"\w+", line)
        return bool(list(names) == RESULTS.names)

    check_target(path, datapoints=False)
    _check(path, holds_results, "is not an earlier export of results")


def check_datapoints(path: Path, sources: Iterable[str]) -> None:
    """Any rows could be an earlier export, so the files that the dataset was imported from are known by name."""
    from marksheet.datasets.writers import check_target

    check_target(path, datapoints=True)
    _check(path, lambda file: file.read(16) != b"SQLite format 3\0", "is a store, or cannot be read")
    if _is_occupied(path) and any(os.path.exists(source) and path.samefile(source) for source in sources):
        raise InvalidInput(f"{path} is a file that the dataset was imported from. Choose another name.")


def check_document(path: Path, kind: Document) -> None:
    opening = re.compile(_OPENINGS[kind], re.DOTALL)
    _check(path, lambda file: opening.match(file.read(_OPENING_BYTES)), f"is not a {kind} that was exported earlier")


def write_document(path: Path, kind: Document, document: bytes) -> None:
    from marksheet.datasets.writers import replacing

    check_document(path, kind)
    if not path.parent.is_dir():
        raise InvalidInput(f"{path} cannot be written: the folder {path.parent} does not exist. Create it first.")
    with replacing(path) as file:
        file.write(document + b"\n")
