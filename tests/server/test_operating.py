"""Starting, stopping, watching and backing up a server, and the command line against one."""

import os
import re
import sqlite3
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from scoring import code, column, finish, publish, records, upload
from servers import furnish, serving
from support import ROOT, cli, cli_json, eventually, read_jsonl

from marksheet.model.errors import StoreError
from marksheet.model.runs import Preview, RunRequest

ROWS = [{"n": n} for n in range(20)]


def gated(gate):
    """Holds up the rows from the tenth on until the file exists."""
    source = """
        import os, time

        def evaluate(n, gate):
            while n >= 10 and not os.path.exists(gate):
                time.sleep(0.02)
            return n
    """
    return code(source, literals={"gate": str(gate)})


@pytest.mark.usefixtures("cold")
def test_sigterm_hands_work_back_and_the_next_start_finishes_it(url, tmp_path):
    with serving(url, tmp_path) as server, server.connect() as service:
        run = service.runs.start(RunRequest("data", upload(service, ROWS).id, (gated(tmp_path / "gate"),)))
        eventually(lambda: records(service, run))
        server.stop()
        with pytest.raises(StoreError, match="did not answer"):
            service.runs.get(run.id)
    left = cli_json("show", run.id, "--url", url)
    assert left["status"] == "unknown" and 0 < left["evaluators"][0]["scored"] <= 10
    (tmp_path / "gate").touch()
    with serving(url, tmp_path) as server, server.connect() as service:
        eventually(lambda: service.runs.get(run.id).status == "completed")
        assert column(records(service, run), "score") == list(range(20))


def test_sigterm_as_the_address_is_announced_is_a_clean_stop():
    script = """if True:
        import signal
        from marksheet.client.connection import connect
        from marksheet.server.app import serve
        with connect("store.db") as service:
            serve(service, "127.0.0.1", 0, lambda address: signal.raise_signal(signal.SIGTERM))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


def test_slow_calls_do_not_block_an_upload(admin, tmp_path):
    preview = Preview(gated(tmp_path / "gate"), objects=({"n": 10},))
    with ThreadPoolExecutor(5) as threads:
        previews = [threads.submit(admin.runs.preview, preview) for _ in range(5)]
        try:
            assert [publish(admin, ROWS, f"meanwhile {n}").version.rows for n in range(5)] == [20] * 5
            assert not any(each.done() for each in previews)
        finally:
            (tmp_path / "gate").touch()
    assert [each.result()[0].score for each in previews] == [10] * 5


def test_each_request_is_logged_as_json_without_its_query(furnished, http):
    http.post("/api/datasets/get?private=word", json={"dataset": "absent"})
    [entry] = eventually(lambda: [each for each in read_jsonl(furnished.log) if each.get("status") == 404])
    assert datetime.fromisoformat(entry["time"]).tzinfo and entry["ms"] >= 0
    assert [entry[key] for key in ("level", "method", "path", "user")] == ["info", "POST", "/api/datasets/get", "admin"]
    assert "private" not in furnished.log.read_text()


def test_a_port_in_use_or_a_servers_url_is_refused(furnished):
    assert "Cannot listen" in cli("serve", "--port", furnished.address.rpartition(":")[2], status=2).stderr
    assert "database itself" in cli("serve", "--url", furnished.address, status=2).stderr


def test_the_command_works_against_a_server(furnished, admin, monkeypatch, tmp_path):
    monkeypatch.setenv("MARKSHEET_URL", furnished.address)
    assert "MARKSHEET_API_KEY" in cli("runs", status=2).stderr
    monkeypatch.setenv("MARKSHEET_API_KEY", furnished.key)
    cli("user", "add", "ada", "--role", "viewer")
    cli("user", "set", "ada", "--role", "member")
    key = cli_json("key", "create", "ada", "--name", "laptop")
    assert "member" in cli("user", "list").stdout and "laptop" in cli("key", "list").stdout
    ada = {"env": {"MARKSHEET_API_KEY": key["key"]}}

    examples = ROOT / "examples"
    ran = cli_json("run", examples / "answers.jsonl", "-e", f"{examples / 'checks.py'}:concise", **ada)
    assert ran["status"] == "completed" and cli_json("show", ran["run"], **ada) == ran
    cli("export", ran["run"], "results.jsonl", **ada)
    assert len(read_jsonl("results.jsonl")) == ran["rows"]

    held = admin.runs.start(RunRequest("held", upload(admin, ROWS).id, (gated(tmp_path / "gate"),)))
    admin.runs.cancel(held.id)
    (tmp_path / "gate").touch()
    assert cli_json("resume", held.id, **ada)["evaluators"][0]["scored"] == 20

    cli("key", "revoke", key["id"])
    assert "revoked" in cli("runs", status=2, **ada).stderr
    assert not Path(".marksheet").exists()


def test_the_documented_backup_of_a_live_server_restores_everything(server, request, tmp_path):
    on_postgresql = server.url.startswith("postgresql")
    page = (ROOT / "docs" / "server.md").read_text(encoding="utf-8")
    steps = re.findall(r"```sh notest\n(.*?)```", page.partition("## Backup")[2], re.S)[on_postgresql]
    programs, restored = sysconfig.get_path("scripts"), str(tmp_path / "restored.db")
    if on_postgresql:
        postgres = request.getfixturevalue("postgres")
        programs, restored = postgres.programs, postgres.new_database()
    with server.connect() as service:
        furnish(service)
        results = records(service, service.runs.get(1))
    environment = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "STORE": server.url, "RESTORED": restored}
    subprocess.run(["bash", "-euc", steps], env=environment, check=True)
    key, before = server.key_for("later", "member"), server.contents()
    with serving(restored, tmp_path) as again, again.connect() as service, again.http(key) as later:
        assert {name for name, rows in again.contents().items() if rows != before[name]} == {"users", "api_keys"}
        assert later.post("/api/runs/list").status_code == 401
        assert records(service, finish(service, service.benchmarks.execute(1))) == results


def test_a_bug_is_logged_and_its_details_are_not_sent(tmp_path):
    with serving("store.db", tmp_path) as server, server.connect() as service:
        furnish(service)
        with closing(sqlite3.connect("store.db", isolation_level=None)) as store:
            store.execute("UPDATE dataset_versions SET fields = 'damaged'")
        with pytest.raises(StoreError, match=r"^The server met an unexpected error. Its log has the details.$"):
            service.datasets.list()
        assert service.accounts.me().name == "admin"
        assert [entry["level"] for entry in server.stop() if "traceback" in entry] == ["error"]


def test_a_stalled_upload_does_not_keep_a_server_from_stopping(tmp_path):
    def body():
        yield b'{"n": 1}\n'
        eventually(lambda: server.contents()["datasources"])
        server.stop()

    arguments = '{"options": {"read": {"filename": "rows.jsonl"}}}'
    with serving("store.db", tmp_path) as server, server.http() as http:
        with suppress(httpx.TransportError):
            http.post("/api/datasets/upload", params={"arguments": arguments}, content=body())
        assert server.process.returncode == 0 and server.contents()["datasets"] == []
