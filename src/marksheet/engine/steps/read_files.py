"""The files on which cached results depend.

A result has a link: the digests of a few files, and the key of the link before it, which is an entry of its own.
So a file for each row takes room in proportion to the rows.
"""

import hashlib
import os
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from marksheet.engine.processes.watching import KIND, MISSING, STATUS, UNSEEN, Read, stamp
from marksheet.model.evaluators import Grants
from marksheet.model.names import STORE_FOLDER
from marksheet.store import cached
from marksheet.store.database import Database, sqlite_files

_FILES_IN_A_RESULT = 8


class ReadFiles:
    """`latest` is the link for all that the code has read so far. Once it is `blind`, no link tells all of that."""

    def __init__(self, db: Database, grants: Grants | None) -> None:
        self._db, self._grants, self._digest_once = db, grants, cache(self._digest)
        self.latest: cached.Entry = {"files": [], "before": ""}
        self.blind = False
        self._seen: set[Read] = set()
        self._holding = {"": True}
        self._unkept: dict[str, cached.Entry] = {}
        self._lock = threading.Lock()

    def add(self, reads: Iterable[Read]) -> None:
        files = []
        for path, then in sorted(set(reads) - self._seen):
            self._seen.add((path, then))
            if path == UNSEEN:
                self.blind = True
            elif (digest := self._digest(path)) is not None:
                files.append([path.hex(), digest if stamp(path) == then else "changed since it was read"])
        link = {"files": self.latest["files"] + files, "before": self.latest["before"]}
        if len(link["files"]) > _FILES_IN_A_RESULT:
            key = hashlib.sha256(repr(link).encode()).hexdigest()[:40]
            with self._lock:
                self._unkept[key] = link
            link = {"files": [], "before": key}
        self.latest = link

    def hold(self, link: cached.Entry) -> bool:
        """Whether the files of a link, and of those before it, are as they were."""
        return self._match(link) and self._stored_hold(link["before"])

    def _match(self, link: cached.Entry) -> bool:
        return all(self._digest_once(bytes.fromhex(path)) == digest for path, digest in link["files"])

    def _stored_hold(self, key: str) -> bool:
        links: dict[str, cached.Entry] = {}
        while key not in self._holding:
            with self._db.read() as tx:
                link = cached.find(tx, [key]).get(key)
            if link and self._match(link):
                links[key] = link
                key = link["before"]
            else:
                self._holding[key] = False
        self._holding |= dict.fromkeys(links, self._holding[key])
        if self._holding[key]:
            with self._lock:
                self._unkept |= links
        return self._holding[key]

    def take_links(self) -> dict[str, cached.Entry]:
        with self._lock:
            links, self._unkept = self._unkept, {}
        return links

    def _digest(self, name: bytes) -> str | None:
        """None for what is left out. A confined child may name any path, so only granted ones are read."""
        try:
            path, grants = Path(os.path.realpath(os.fsdecode(name.lstrip(STATUS + KIND)))), self._grants
            granted = grants is None or any(map(path.is_relative_to, (*grants.read, *grants.write)))
            if not granted or _is_store(path):
                return None
            if name.startswith((STATUS, KIND)):
                return stamp(name)
            if path.is_dir():
                names = sorted(each.name for each in path.iterdir() if not _is_store(each))
                return hashlib.sha256(ascii(names).encode()).hexdigest()
            if not path.is_file():
                return MISSING
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except (OSError, ValueError):
            return "unreadable"


def _is_store(path: Path) -> bool:
    """Closing a store's file would drop this process's locks on it."""
    return STORE_FOLDER in path.parts or str(path).startswith(tuple(map(os.path.realpath, sqlite_files.copy())))
