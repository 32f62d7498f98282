"""The release of format 1 wrote `format_1_tasks.db.gz`. In it, three runs call a task on the rows n = 0 to 7.

The task notes n in the file `calls`, and gives `OUTPUTS[n]`. Until there is a file `mended`, it fails on row 2.
"finished" completed, "scoring" was cancelled after its task, and "half" was cancelled after five calls.
"""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from old_stores import restore
from scoring import finish, stored_rows

from marksheet.service import Service
from marksheet.store import schema
from marksheet.store.database import Database

PACKED = Path(__file__).with_name("format_1_tasks.db.gz")
OUTPUTS = [None, *({"twice": 2 * n} for n in range(1, 8))]

# Kills itself once it has run the statement that holds some words for the given time.
KILLED = """
import os, signal, sys
import sqlalchemy as sa
from marksheet.service import Service

url, words, left = sys.argv[1], sys.argv[2], [None] * int(sys.argv[3])

@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def count(connection, cursor, statement, *_):
    if words in statement:
        left.pop()
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

Service.open(url)
"""


def resumed(service, name, **options):
    """The rows that were called, and the run's version with its outputs."""
    Path("calls").write_text("")
    run = finish(service, service.runs.resume(name, **options))
    assert run.status == "completed"
    outputs = [row.get("output", "none") for row in stored_rows(service, name, version=run.version).objects()]
    return sorted(map(int, Path("calls").read_text().split())), run.version, outputs


def test_task_runs_of_format_1_open_whole_and_can_be_resumed_and_retried(url):
    restore("0001", url, f"UPDATE runs SET folder = '{json.dumps(str(Path.cwd()))}'", PACKED)
    with Service.open(url) as service:
        assert service.upkeep.check().problems == []
        summary = service.runs.get("finished").task.summary
        seconds = [row["latency"] for row in stored_rows(service, "finished").objects() if "latency" in row]
        assert (summary.scored, summary.errors, summary.mean) == (7, 1, pytest.approx(np.mean(seconds), abs=1e-6))
        percentiles = [summary.latency.median, summary.latency.p95]
        assert percentiles == pytest.approx(np.percentile(seconds, [50, 95]), rel=0.005)
        Path("mended").touch()
        all_but_one = [*OUTPUTS[:2], "none", *OUTPUTS[3:]]
        assert resumed(service, "scoring") == ([], 2, all_but_one)
        assert resumed(service, "half") == ([5, 6, 7], 2, all_but_one)
        for name in ("finished", "scoring", "half"):
            assert resumed(service, name, retry_errors=True) == ([2], 3, OUTPUTS)
        assert service.upkeep.check().problems == []


def contents(url):
    with closing(Database(url)) as db, db.read() as tx:
        (metadata := sa.MetaData()).reflect(tx)
        return {name: sorted(map(repr, tx.execute(table.select()))) for name, table in metadata.tables.items()}


def test_a_released_store_is_untouched_by_migrations_that_are_killed_and_then_opens_whole(url):
    restore("0001", url)
    before = contents(url)
    for words, times in ((f"UPDATE {schema.VERSION_TABLE}", 2), ("UPDATE results", 1)):
        assert subprocess.run([sys.executable, "-c", KILLED, url, words, str(times)]).returncode == -9
        assert contents(url) == before
    with Service.open(url) as service:
        assert service.upkeep.check().problems == []
        assert [row["output"] for row in stored_rows(service).objects()] == [[1], [2], [0]]
        assert service.runs.get("applied").task.summary.latency.p95 > 0
