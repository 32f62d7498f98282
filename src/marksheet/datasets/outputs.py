"""Writing an export: whole or not at all, and never over a file that Marksheet did not write.

The proof is a receipt in the file's own folder, with its kind, name, size and SHA-256. It needs no store, so it holds
from any working folder, for any store, and wherever the folder is copied.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, cast

from marksheet.datasets import scratch
from marksheet.model.errors import InvalidInput, MarksheetError

Export = Literal["results file", "dataset file", "report", "run", "benchmark", "JUnit file"]

RECEIPTS = ".marksheet-exports"


def _heading(kind: Export, name: str, size: int) -> bytes:
    return json.dumps([kind, name, size]).encode()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _digests(folder: Path, heading: bytes) -> set[bytes]:
    lines: list[bytes] = []
    for receipts in folder.glob(f"{RECEIPTS}*"):
        with suppress(OSError):
            lines += receipts.read_bytes().splitlines() if receipts.is_file() else []
    return {line[len(heading) :].strip() for line in lines if line.startswith(heading)}


def _add_receipt(partial: Path, target: Path, kind: Export) -> None:
    """Receipts are only appended, and before the file appears, so neither a crash nor a second writer loses one."""
    heading, digest = _heading(kind, target.name, partial.stat().st_size), _digest(partial)
    if digest in _digests(target.parent, heading):
        return
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    try:
        descriptor = os.open(target.with_name(RECEIPTS), flags, 0o666)
    except PermissionError:
        # In a shared folder, the first list may be another user's.
        descriptor = os.open(target.with_name(f"{RECEIPTS}-{partial.stat().st_uid}"), flags, 0o666)
    with open(descriptor, "ab") as file:
        file.write(b"%b %b\n" % (heading, digest))


def check(path: Path, kind: Export) -> None:
    """Refuse a path that cannot be written, or where writing would lose something."""
    if str(path) == "-":
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InvalidInput(f"{path}: the folder {path.parent} does not exist. Create it first.")
    if os.path.exists(path) and not path.is_file():
        raise InvalidInput(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}. Name a file.")
    if not os.access(target.parent, os.W_OK):
        raise InvalidInput(f"{path}: you may not write in the folder {path.parent}. Choose another.")
    if not os.path.exists(target) or not (size := target.stat().st_size):
        return
    # Only a file with a receipt is opened: closing the store's own file would drop SQLite's locks on it.
    with suppress(OSError):
        if (digests := _digests(target.parent, _heading(kind, target.name, size))) and _digest(target) in digests:
            return
    raise InvalidInput(
        f"{path} exists, and is not a {kind} that Marksheet wrote there, or has changed since. "
        "Choose another name, or delete it first."
    )


@contextmanager
def replacing(path: Path, kind: Export) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. `-` is standard output."""
    if str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(os.path.realpath(path))
    try:
        with closing(scratch.Folder(target.parent)) as folder:
            partial = folder.path / "partial"
            with ExitStack() as stack:
                file: BinaryIO = stack.enter_context(partial.open("xb"))
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                if path.suffix.lower() == ".gz":
                    import gzip

                    file = cast(BinaryIO, stack.enter_context(gzip.GzipFile(path.stem, "wb", 1, file, mtime=0)))
                yield file
            # Whatever was checked before the work, the file may have appeared or changed since.
            check(path, kind)
            _add_receipt(partial, target, kind)
            partial.replace(target)
    except OSError as error:
        raise MarksheetError(f"{path} could not be written: {error.strerror or error}.") from error
