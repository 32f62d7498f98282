"""A store behind a real PgBouncer in transaction mode, with fewer sessions than clients."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from scoring import builtin, column, finish, publish, records
from support import eventually, missing

from marksheet.model.errors import StoreError
from marksheet.model.runs import RunRequest
from marksheet.service import Service
from marksheet.service.upkeep import copy_store
from marksheet.store.database import Database

SETTINGS = """[databases]
* = host=127.0.0.1 port={server} user=marksheet
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
query_wait_timeout = 30
"""
IDLE = "SHOW idle_in_transaction_session_timeout"


@pytest.fixture
def pooled(postgres):
    """The URL of an empty database, through PgBouncer."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing("PgBouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings, log = postgres.folder / "pgbouncer.ini", postgres.folder / "pgbouncer.log"
    settings.write_text(SETTINGS.format(server=postgres.port, port=port))
    with log.open("w") as errors, subprocess.Popen([program, settings], user=postgres.user, stderr=errors) as process:
        try:
            eventually(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert f"listening on 127.0.0.1:{port}" in log.read_text()
            yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()


def test_clients_share_two_postgresql_sessions_and_leave_nothing_in_them(pooled, small_blocks, tmp_path):
    def work(name):
        with Service.open(pooled) as service:
            publish(service, [{"text": "x" * n} for n in range(100)], name)
            run = finish(service, service.runs.start(RunRequest(name, None, (builtin("length"),))))
            return column(records(service, run), "score")

    with ThreadPoolExecutor() as clients:
        assert list(clients.map(work, "abc")) == [list(range(100))] * 3
    with Service.open(pooled) as service:
        service._context.db.reclaim()
        # A copy reads through cursors on the server.
        copy_store(service._context.db, str(tmp_path / "copy.db"))
    with Service.open(str(tmp_path / "copy.db")) as copied:
        assert column(records(copied, copied.runs.get(1)), "score") == list(range(100))

    with psycopg.connect(pooled) as first, psycopg.connect(pooled) as second:
        for session in (first, second):
            assert session.execute(IDLE).fetchone() == ("0",)
            assert not session.execute("SELECT name FROM pg_prepared_statements").fetchall()
            held = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
            assert not session.execute(held).fetchall()


def test_a_pooled_postgresql_writer_excludes_others_but_cannot_pause_for_long(pooled):
    with closing(Database(pooled)) as db:
        with db.write(), pytest.raises(StoreError, match="lock timeout"), db.append_within(0.05):
            pass
        for transaction in (db.read(), db.write(), db.append(), db.append_within(1)):
            with transaction as tx:
                assert tx.exec_driver_sql(IDLE).scalar() == "30s"
        with db.read() as tx:
            assert tx.exec_driver_sql("SHOW transaction_isolation").scalar() == "repeatable read"


def test_a_postgresql_url_may_choose_its_own_pause(postgres):
    url = f"{postgres.new_database()}?options=-c%20idle_in_transaction_session_timeout%3D7000"
    with closing(Database(url)) as db, db.write() as tx:
        assert tx.exec_driver_sql(IDLE).scalar() == "7s"
