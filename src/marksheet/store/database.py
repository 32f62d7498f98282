"""Connections and transactions on SQLite and PostgreSQL."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import exc

from marksheet.model.errors import InvalidInput, StoreError
from marksheet.model.names import STORE_FOLDER
from marksheet.store import mounts

Tx = sa.Connection
T = TypeVar("T")

DEFAULT_PATH = Path(STORE_FOLDER, "marksheet.db")
_BUSY_SECONDS = 120
_RECONNECT_SECONDS = 60.0
_VACUUM_PAGES = 4096
_VALUES_AT_ONCE = 5_000
_LOCK = 0x6D61726B73686565
# A worker that is paused inside a transaction must not hold up the others for long.
_IDLE, _IDLE_MILLISECONDS = "idle_in_transaction_session_timeout", 30_000

# Every SQLite store that this process has opened, so that confined code can be kept from them.
sqlite_files: set[str] = set()


def is_postgresql(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://"))


class Database:
    """A store's database.

    `write()` excludes every other writer on both databases, so definitions cannot race. `append()` is for blocks,
    results and leases, which PostgreSQL lets many workers write at once.

    No lock, setting or prepared statement outlasts its transaction, since a pooler may give each another session.
    """

    def __init__(self, url: str | None) -> None:
        if url and is_postgresql(url):
            self.url, self._engine = url, _postgresql(url)
            self.name = self._engine.url.set(drivername="postgresql", query={}).render_as_string()
        else:
            self.url = self.name = str(_sqlite_file(url))
            self._engine = _sqlite(self.url)
            sqlite_files.add(self.url)
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        chosen = _IDLE in str(self._engine.url.query.get("options"))
        self._settings = "" if chosen else f"SET LOCAL {_IDLE}={_IDLE_MILLISECONDS}; "

    def read(self) -> AbstractContextManager[Tx]:
        return self._transaction("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def write(self) -> AbstractContextManager[Tx]:
        return self._transaction("BEGIN IMMEDIATE", f"SELECT pg_advisory_xact_lock({_LOCK})")

    def append(self) -> AbstractContextManager[Tx]:
        return self._transaction("BEGIN IMMEDIATE", f"SELECT pg_advisory_xact_lock_shared({_LOCK})")

    @contextmanager
    def append_within(self, seconds: float) -> Iterator[Tx]:
        """As `append`, but a store that stays busy for this long is a `StoreError`."""
        with self._worded(), self._engine.begin() as tx:
            if self.is_sqlite:
                tx.exec_driver_sql(f"PRAGMA busy_timeout={seconds * 1000:.0f}")
                try:
                    tx.exec_driver_sql("BEGIN IMMEDIATE")
                finally:
                    tx.exec_driver_sql(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
            else:
                tx.exec_driver_sql(f"{self._settings}SET LOCAL lock_timeout={seconds * 1000:.0f}")
                tx.exec_driver_sql(f"SELECT pg_advisory_xact_lock_shared({_LOCK})")
            yield tx

    def patiently(self, write: Callable[[], T]) -> T:
        """Make a commit that can safely be repeated, although a database server may be restarting."""
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while True:
            try:
                return write()
            except StoreError:
                if self.is_sqlite or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    @contextmanager
    def _transaction(self, sqlite: str, postgresql: str) -> Iterator[Tx]:
        with self._worded(), self._engine.begin() as tx:
            tx.exec_driver_sql(sqlite if self.is_sqlite else self._settings + postgresql)
            yield tx

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except (exc.DataError, OverflowError, UnicodeEncodeError) as error:
            raise InvalidInput("A number is out of range, or a name holds a character that no name can.") from error
        except (exc.IntegrityError, exc.ProgrammingError):
            raise
        except (exc.DBAPIError, sqlite3.OperationalError) as error:
            cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
            raise StoreError(f"The store at {self.name} cannot be used: {cause}") from error

    def reclaim(self) -> None:
        """Give the space of deleted rows back: to the disk on SQLite, and to later rows on PostgreSQL."""
        with self._worded(), self._engine.connect() as connection:
            if self.is_sqlite:
                driver = connection.connection.driver_connection
                assert isinstance(driver, sqlite3.Connection)
                _shrink(driver)
            else:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
                    "VACUUM results, traces, blocks"
                )

    def close(self) -> None:
        self._engine.dispose()


def _empty_log(driver: sqlite3.Connection) -> None:
    """This holds up writers while it waits for readers, so it does not wait long."""
    try:
        driver.executescript("PRAGMA busy_timeout=1000; PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        driver.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")


def _shrink(driver: sqlite3.Connection) -> None:
    """In steps, so that other writers get a turn. A step passes through the log, so a full disk takes small ones."""
    pages = _VACUUM_PAGES
    _empty_log(driver)
    while driver.execute("PRAGMA freelist_count").fetchone()[0] and driver.execute("PRAGMA auto_vacuum").fetchone()[0]:
        try:
            driver.executescript(f"PRAGMA incremental_vacuum({pages})")
            pages = min(2 * pages, _VACUUM_PAGES)
        except sqlite3.OperationalError as error:
            if pages == 1 or error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            pages = max(pages // 16, 1)
        _empty_log(driver)


def insert_new(tx: Tx, table: sa.Table) -> Any:
    """An insert that passes over a row whose key exists."""
    if tx.dialect.name == "sqlite":
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects.postgresql import insert

    return insert(table).on_conflict_do_nothing()


def add(tx: Tx, table: sa.Table, **values: Any) -> int:
    """Insert a record, and return its id."""
    key = tx.execute(table.insert(), values).inserted_primary_key
    assert key is not None
    return int(key[0])


def rows_among(tx: Tx, query: Any, column: Any, values: Sequence[Any]) -> Iterator[sa.Row[Any]]:
    """The rows of a query whose column has one of the values. One statement takes only so many of them."""
    for start in range(0, len(values), _VALUES_AT_ONCE):
        yield from tx.execute(query.where(column.in_(values[start : start + _VALUES_AT_ONCE])))


def clock(tx: Tx) -> Any:
    """The time in seconds, as SQL. A PostgreSQL server's clock is the one that all of its workers share."""
    if tx.dialect.name == "sqlite":
        return sa.literal(time.time())
    return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)


def sqlite_path(url: str | None) -> Path:
    if url and "://" in url and not url.startswith("sqlite:///"):
        raise InvalidInput(
            f"A store cannot be at {url.split('://')[0]}://…. Give a file's path or a postgresql:// URL."
        )
    if url and re.fullmatch(r"[\w.-]+:\d{2,5}/?", url):
        raise InvalidInput(f"{url} is an address without a scheme. For a server, write http://{url} or https://{url}.")
    return Path(url.removeprefix("sqlite:///") if url else DEFAULT_PATH).expanduser().absolute()


def require_safe_place(url: str | None) -> None:
    if not (url and is_postgresql(url)):
        mounts.require_local(sqlite_path(url))


def make_folder(path: Path) -> None:
    """The folder for a new SQLite file."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.parent.name == DEFAULT_PATH.parent.name:
        (path.parent / ".gitignore").write_text("*\n")


def _sqlite_file(url: str | None) -> Path:
    path = sqlite_path(url)
    try:
        if not path.exists():
            make_folder(path)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise StoreError(f"The store at {path} cannot be created: {error.strerror}.") from error
    return path


def _sqlite(path: str) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                    connection.executescript("PRAGMA page_size=16384; PRAGMA auto_vacuum=2; PRAGMA journal_mode=WAL")
                connection.executescript("PRAGMA foreign_keys=ON; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=FAST")
                return connection
            except sqlite3.Error as error:
                # SQLite does not wait for the lock that turning on WAL needs.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.01)

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, max_overflow=-1)


def _postgresql(url: str) -> sa.Engine:
    try:
        parsed = sa.make_url(url).set(drivername="postgresql+psycopg")
        return sa.create_engine(
            parsed.set(query={"connect_timeout": "10", **parsed.query}),
            connect_args={"prepare_threshold": None},
            pool_pre_ping=True,
            max_overflow=25,
        )
    except ImportError as error:
        raise InvalidInput("PostgreSQL needs the extra `postgres`: pip install 'marksheet[postgres]'.") from error
    except (exc.ArgumentError, ValueError) as error:
        raise InvalidInput("The store's URL is malformed. Write postgresql://user:password@host:port/name.") from error
