"""Temporary folders that do not outlast a killed owner.

The owner holds a lock on its folder, which the system lets go however the owner ends. So a folder that can be locked
is abandoned, whatever its age, and anyone may remove it.
"""

import contextlib
import itertools
import os
import sys
import tempfile
from pathlib import Path

_PREFIX = "marksheet-scratch-"
_swept: set[str] = set()


class Folder:
    """A private folder, by default among the system's temporary ones. A process first sweeps the place once."""

    def __init__(self, parent: Path | None = None) -> None:
        if (place := str(parent or tempfile.gettempdir())) not in _swept:
            _swept.add(place)
            sweep(place)
        self._lock: int | None = None
        while True:
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
            try:
                self._lock = _locked(self.path)
            except (BlockingIOError, FileNotFoundError):
                # Another process swept it before it was locked.
                continue
            except OSError:
                # Where folders cannot be locked, none is swept either.
                pass
            return

    def close(self) -> None:
        _remove(self.path)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _locked(path: Path) -> int:
    if sys.platform == "win32":
        raise OSError("Windows has no lock for a folder.")
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.lstat(path).st_uid != os.geteuid():
            raise PermissionError("The folder is another user's.")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def sweep(parent: str) -> None:
    """Remove this user's abandoned folders."""
    for path in Path(parent).glob(f"{_PREFIX}????????"):
        with contextlib.suppress(OSError):
            descriptor = _locked(path)
            _remove(path)
            os.close(descriptor)


def _remove(top: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with folders of any depth and mode: each is first moved to the top."""
    waiting, names = [top], itertools.count()
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, 0o700)
                    waiting.append(Path(entry).rename(top / str(next(names))))
                else:
                    os.unlink(entry)
            folder.rmdir()
    with contextlib.suppress(OSError):
        top.rmdir()
