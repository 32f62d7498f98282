import random
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from judges.provider import CALL_COST, PRICES, TOKENS_IN, TOKENS_OUT, judge, providing, texts
from scoring import builtin, code, counts, publish, records, score
from servers import furnish, serving
from support import cli, cli_json

from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.judges import Connection
from marksheet.model.runs import RunRequest
from marksheet.service import Service
from marksheet.store import tables as t
from marksheet.store.columns import now

ROWS = [{"n": n} for n in range(20)]
THIRDS = code("def evaluate(n: int): return 3 / n")


def change(service, statement):
    with service._context.db.write() as tx:
        tx.execute(statement)


def contents(service):
    with service._context.db.read() as tx:
        return {name: sorted(map(repr, tx.execute(table.select()))) for name, table in t.metadata.tables.items()}


def test_a_copy_keeps_every_row_and_never_reuses_an_id(local, url):
    furnish(local)
    local.accounts.add_user("ada", "member")
    publish(local, [{"id": "more", "text": "A null \0 too"}], append=True)
    kept, results = score(local, None)
    gone, _ = score(local, None)
    change(local, t.runs.delete().where(t.runs.c.id == gone.id))
    assert "1 dataset and 2 runs" in cli("copy", url, "--url", local._context.db.url).stderr
    with Service.open(url) as target:
        assert contents(target) == contents(local) and records(target, kept) == results
        new, _ = score(target, None)
        assert new.id > gone.id and new.executions[0].id > gone.executions[-1].id
        assert score(target, ROWS, THIRDS)[0].status == "completed" and target.upkeep.check().problems == []
        with pytest.raises(Conflict, match="not empty"):
            local.copy_to(url)
        target.copy_to("back.db")
        with Service.open("back.db") as back:
            assert contents(back) == contents(target)


def test_prune_takes_only_finished_runs_that_are_both_old_and_surplus(service):
    for size in range(2, 7):
        score(service, ROWS[:size], THIRDS)
    change(service, t.runs.update().where(t.runs.c.id <= 3).values(created_at=now() - timedelta(10)))
    change(service, t.runs.update().where(t.runs.c.id == 1).values(status="running"))
    before = counts(service)
    assert service.upkeep.prune(days=5, keep=3, versions=True, dry_run=True).runs == [2]
    assert counts(service) == before
    assert cli_json("prune", "--days", 5, "--versions", "--url", service._context.db.url) == {
        "runs": [2, 3],
        "versions": 2,
        "rows": 0,
    }
    assert [run.id for run in service.runs.list()] == [5, 4, 1] and counts(service)["blocks"] == 3
    assert service.upkeep.check().problems == []
    for bad in ({}, {"days": -1}, {"days": float("nan")}, {"keep": -1}):
        with pytest.raises(InvalidInput):
            service.upkeep.prune(**bad)


def test_prune_frees_the_space(service):
    def size():
        db = service._context.db
        if db.is_sqlite:
            return sum(file.stat().st_size for file in Path(db.url).parent.iterdir())
        with db.read() as tx:
            return tx.scalar(sa.text("SELECT pg_total_relation_size('results')"))

    wordy = "import os\ndef evaluate(n: int): return {'score': n, 'rationale': os.urandom(40_000).hex()}"
    score(service, ROWS * 10, code(wordy))
    before = size()
    assert service.upkeep.prune(keep=0).runs == [1]
    assert size() < before / 4


def test_check_finds_a_damaged_block_piece_and_total(service, url):
    for _ in range(5):
        score(service, ROWS, THIRDS)
    assert "All is sound" in cli("check", "--url", url).stdout
    with service._context.db.read() as tx:
        totals = tx.scalar(sa.select(t.executions.c.totals).where(t.executions.c.id == 2))
    totals.sum += 0.001
    change(service, t.blocks.update().values(narrow=b"damaged"))
    change(service, t.results.update().where(t.results.c.execution_id == 1, t.results.c.first == 0).values(data=b"x"))
    change(service, t.executions.update().where(t.executions.c.id == 2).values(totals=totals))
    change(service, t.results.delete().where(t.results.c.execution_id == 3))
    change(service, sa.text("UPDATE executions SET totals = '{' WHERE id = 4"))
    problems = "\n".join(cli_json("check", "--url", url, status=3)["problems"])
    for expected in (
        "Block 1 of the dataset data does not match its digest.",
        "Run 1, check: the results from position 0 do not match their checksum.",
        "Run 2, check: its total `sum` is",
        "Run 3, check: it is marked completed, and 20 rows have no result.",
        "Row 4 of executions cannot be read",
    ):
        assert expected in problems
    assert "Run 5" not in problems


def test_check_allows_for_rounding_and_for_many_labels(local, small_blocks):
    chance = random.Random(1)
    rows = [{"x": chance.uniform(-1e15, 1e15)} for _ in range(500)]
    spec = code("import time\ndef evaluate(x: float): return time.sleep(0.002) or {'score': x, 'label': str(x)}")
    assert score(local, rows, spec)[0].status == "completed" and local.upkeep.check().problems == []


def test_metrics_give_the_queue_the_pace_the_errors_and_the_spend(service, url, tmp_path):
    with providing("openai") as provider:
        service.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
        score(service, texts(10), judge())
    change(service, t.results.update().values(created_at=now() - timedelta(minutes=2)))
    score(service, [{"n": n, "text": "a"} for n in range(30)], THIRDS, builtin("length"))
    with serving(url, tmp_path, "--no-worker") as server, server.http() as http, server.http(None) as stranger:
        with server.connect() as remote:
            remote.runs.start(RunRequest("data"))
        assert stranger.get("/metrics").status_code == 401
        response = http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4") and response.text.endswith("\n")
    lines, values = response.text.splitlines(), {}
    for described, typed, sample in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        name, value = sample.split(" ")
        assert described.startswith(f"# HELP {name} ") and typed == f"# TYPE {name} gauge"
        values[name.removeprefix("marksheet_")] = float(value)
    assert values == {
        "runs_waiting": 1,
        "runs_working": 0,
        "results": 70,
        "errors": 1,
        "results_per_second": 1,
        "judge_calls": 10,
        "judge_tokens": 10 * (TOKENS_IN + TOKENS_OUT),
        "judge_dollars": pytest.approx(10 * CALL_COST),
        "judge_unpriced_calls": 0,
    }
