"""Fixtures that give each test a real store of its own."""

import gc
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import pytest
import warm_starts
from hypothesis import HealthCheck, settings
from servers import serving
from support import missing

from marksheet.sdk import connection

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    stack = ExitStack()
    stack.enter_context(warm_starts.starters())
    config.add_cleanup(stack.close)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lasts as long as the process, so the garbage collector is spared looking through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every test starts in an empty folder, and sees none of its user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("MARKSHEET_", "OPENAI_", "ANTHROPIC_")) and not name.startswith("MARKSHEET_TEST_"):
            monkeypatch.delenv(name)
    before = list(connection._chosen)
    yield
    # The SDK's default store would otherwise stay that of the first test to use it.
    for opened in [each for each in connection._chosen if each not in before]:
        opened.close()


@pytest.fixture
def cold(monkeypatch):
    """Marksheet's processes start as a user's do, and are not forked."""
    for name, value in warm_starts.COLD.items():
        monkeypatch.setenv(name, value)


class Postgres:
    """A throwaway PostgreSQL server on loopback."""

    def __init__(self, programs):
        self.programs = programs
        self.folder = Path(tempfile.mkdtemp(prefix="marksheet-pg-"))
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.call("initdb", "-D", "data", "-U", "marksheet", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.control("start")

    def call(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def control(self, action):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -F -N 200"
        options += " -c autovacuum=off -c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0"
        self.call("pg_ctl", "-D", "data", "-l", "log", "-w", "-m", "fast", "-o", options, action)

    def new_database(self, template="template1"):
        import psycopg

        server, name = f"postgresql://marksheet@127.0.0.1:{self.port}", f"test_{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as session:
            quickly = "STRATEGY FILE_COPY" if session.info.server_version >= 150_000 else ""
            session.execute(f"CREATE DATABASE {name} TEMPLATE {template} {quickly}")
        return f"{server}/{name}"

    def new_store(self):
        """A database with the tables of an empty store. Copying them is quicker than creating them."""
        return self.new_database(self._empty_store)

    @cached_property
    def _empty_store(self):
        from marksheet.store import schema
        from marksheet.store.database import Database

        with closing(Database(url := self.new_database())) as db:
            schema.prepare(db)
        return url.rpartition("/")[2]


@pytest.fixture(scope="session")
def postgres():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        missing("PostgreSQL is not installed")
    server = Postgres(Path(found[0]).resolve().parent)
    yield server
    server.control("stop")
    shutil.rmtree(server.folder)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """The URL of an empty store, on each database in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "store" / "marksheet.db")
    postgres = request.getfixturevalue("postgres")
    return postgres.new_store() if "service" in request.fixturenames else postgres.new_database()


@pytest.fixture
def service(url):
    from marksheet.service import Service

    with Service.open(url) as opened:
        yield opened


@pytest.fixture
def local(tmp_path):
    """A service on SQLite, for behaviour that the database has no part in."""
    from marksheet.service import Service

    with Service.open(str(tmp_path / "local.db")) as opened:
        yield opened


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few hundred rows span many blocks."""
    monkeypatch.setattr("marksheet.model.limits.BLOCK_BYTES", 600)


@pytest.fixture
def server(url, tmp_path):
    """A server on an empty store, on each database in turn."""
    with serving(url, tmp_path) as running:
        yield running
