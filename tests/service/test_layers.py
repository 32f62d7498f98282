"""The fields that a task or a join produces are stored beside the input's blocks."""

import json
import random
from pathlib import Path

import sqlalchemy as sa
from scoring import builtin, counts, finish, publish, score, stored_rows, upload

from marksheet.model.evaluators import Code
from marksheet.model.runs import Application
from marksheet.service import Service

LENGTH = builtin("length", text="n")
NOISE = "import random\ndef evaluate(n): return random.randbytes(1000).hex()"


def stored_bytes(service):
    sums = "SELECT sum(length(narrow) + length(wide)) FROM blocks", "SELECT sum(length(data)) FROM results"
    with service._context.db.read() as tx:
        return sum(tx.scalar(sa.text(query)) or 0 for query in sums)


def apply(service, source, field=None, **options):
    return score(service, None, LENGTH, task=Application(Code(source), output_field=field, concurrency=1), **options)[0]


def objects(service):
    """As JSON text, in which the order of fields counts, without the latencies."""
    rows = stored_rows(service).objects()
    return json.dumps([{name: value for name, value in row.items() if name != "latency"} for row in rows])


def test_a_run_stores_its_outputs_once_and_nothing_else_again(service):
    publish(service, [{"n": n, "context": random.randbytes(5000).hex()} for n in range(100)])
    for field in (None, None, "other"):
        before = stored_bytes(service)
        apply(service, NOISE, field)
        assert 100 * 1000 < stored_bytes(service) - before < 100 * 2000 * 1.1
    assert all(row.keys() == {"n", "context", "output", "other", "latency"} for row in stored_rows(service).objects())


def test_layers_survive_other_tasks_appends_compaction_pruning_and_copying(service, small_blocks):
    rows = [{"n": n, "x": None} if n % 3 else {"y": [n], "n": n} for n in range(40)]
    publish(service, rows)
    apply(service, "def evaluate(n): return 'old'")
    apply(service, "def evaluate(n):\n    assert n < 30\n    return n")
    apply(service, "def evaluate(output: int | None = None): return [output]", "wrapped")
    service.datasets.join(upload(service, [{"id": str(n), "x": "joined"} for n in range(40)]).id, "data")
    expected = [
        {key: value for key, value in row.items() if key != "x"}
        | ({"output": n} if n < 30 else {})
        | {"wrapped": [n if n < 30 else None], "x": "joined"}
        for n, row in enumerate(rows)
    ]
    assert objects(service) == json.dumps(expected)
    for n in range(40, 76):
        publish(service, [{"n": n}], append=True)
        expected.append({"n": n})
    before = counts(service)["blocks"]
    service.upkeep.prune(keep=0, versions=True)
    assert counts(service)["blocks"] < before and objects(service) == json.dumps(expected)
    service.copy_to("copy.db")
    with Service.open("copy.db") as copy:
        assert objects(copy) == json.dumps(expected) and copy.upkeep.check().problems == []
    service.datasets.delete("data")
    assert "blocks" not in counts(service)


def test_a_retry_keeps_its_own_runs_outputs_after_a_later_run(local):
    publish(local, [{"n": n} for n in range(4)])
    source = "import os\ndef evaluate(n):\n    assert n != 2 or os.path.exists('mended')\n    return n or None"
    first = apply(local, source)
    apply(local, "def evaluate(n): return 'later'")
    assert finish(local, local.runs.resume(first.id, retry_errors=True)).version == first.version
    Path("mended").touch()
    retried = finish(local, local.runs.resume(first.id, retry_errors=True))
    assert [row["output"] for row in stored_rows(local, version=retried.version).objects()] == [None, 1, 2, 3]
    assert local.upkeep.check().problems == []
