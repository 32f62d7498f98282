"""Which store the SDK's calls go to."""

import atexit
import contextlib
import os
import threading
from typing import TYPE_CHECKING, Self

from marksheet import client
from marksheet.client.connection import is_remote, store_url
from marksheet.model.errors import StoreError
from marksheet.sdk.arguments import FilePath, checks_arguments

if TYPE_CHECKING:
    from marksheet.service import Service


class Connection:
    """A store in use. It is closed at exit, by `close`, or at the end of a `with` block."""

    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        self._url, self._api_key = store_url(url), api_key
        self._folder, self._closed = os.getcwd(), False
        self._opening = threading.Lock()
        # By process: a fork may neither use nor close the sockets and file locks that it inherits.
        self._services: dict[int, Service] = {}

    @property
    def service(self) -> "Service":
        if self._closed:
            raise StoreError("This object's connection was closed. Connect again, and get the object by its uid.")
        if (pid := os.getpid()) not in self._services:
            with self._opening, contextlib.chdir(self._folder) if self._services else contextlib.nullcontext():
                if pid not in self._services:
                    self._folder = os.getcwd()
                    self._services[pid] = client.connect(self._url, self._api_key, interface="python")
                    atexit.register(self.close)
        return self._services[pid]

    @property
    def is_remote(self) -> bool:
        return is_remote(self._url)

    @property
    def _place(self) -> str:
        """Equal for connections to one store. A relative path is another store in each working folder."""
        url = (self._url or "").removeprefix("sqlite:///")
        return url if "://" in url else os.path.join(self._folder, os.path.expanduser(url))

    def close(self) -> None:
        """Stop the work of this process, keeping its results. Later calls go to the store chosen before this one."""
        self._closed = True
        atexit.unregister(self.close)
        if self in _chosen:
            _chosen.remove(self)
        if service := self._services.pop(os.getpid(), None):
            service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_chosen: list[Connection] = []
_choosing = threading.Lock()


def current() -> Connection:
    with _choosing:
        if not _chosen:
            _chosen.append(Connection())
        return _chosen[-1]


@checks_arguments
def connect(url: FilePath | None = None, api_key: str | None = None) -> Connection:
    """Send later calls to the store at `url`: a SQLite file or a postgresql:// URL.

    Without this call, the store is `MARKSHEET_URL`, else `.marksheet/marksheet.db`. Objects that were made before
    it keep to their own store.
    """
    connection = Connection(None if url is None else os.fspath(url), api_key)
    _ = connection.service  # A store that cannot be opened is refused here, and never becomes the current one.
    _chosen.append(connection)
    return connection
