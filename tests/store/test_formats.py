"""Stores of every released format must open, whole, for ever.

Before a release that adds a migration, write the new format's store with `python tests/store/test_formats.py`, and
never change an old one.
"""

import gzip
import io
import json
import os
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent.parent))

from judges.batch_provider import providing_batches
from judges.provider import judge as judge_of
from judges.provider import texts
from scoring import builtin, code, column, counts, finish, publish, records, score, stored_rows

from marksheet.engine.traffic.assembly import assemble
from marksheet.model.benchmarks import CriteriaSpec, Rule
from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.evaluators import Code, Grants, Judge, Message
from marksheet.model.judges import Connection, Spending
from marksheet.model.links import LinkSpec
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.model.periods import FailureQuery
from marksheet.model.runs import Application, RunRequest
from marksheet.service import Service
from marksheet.store import schema, tables

FOLDER = Path(__file__).with_name("formats")
ROWS = [
    {"id": "a", "n": 1, "text": "long " * 40, "nested": {"x": [1, 1.0, None]}, "split": "train"},
    {"id": "b", "text": "é\0", "n": 2, "big": 2**70, "split": "train"},
    {"id": "c", "n": 0, "text": None, "split": "test"},
]
INVERSE = "def evaluate(n: int):\n    print('seen', n)\n    return 1 / n"


class _Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        message = {"content": json.dumps({"explanation": "Fine.", "label": "good"})}
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + body)


def fill(service, provider):
    service.accounts.add_user("reader", "viewer")
    service.bootstrap("a-key-for-this-fixture-only")
    service.judges.set_connection(Connection("local", base_url=provider, input_price=1, output_price=2))
    labels = OutputConfig("categorical", values=(Choice("good", 1), Choice("bad", 0)))
    judge = LinkSpec("judge", Judge((Message("user", "Rate {{n}}"),), "local/model"), output=labels)
    score(service, ROWS, builtin("contains", literals={"words": "long"}), code(INVERSE), judge, name="first")
    service.evaluators.grant(service.links.list("data")[1].evaluator.id, Grants(network=True))
    service.slices.create("data", "positive", rule=Rule("n", ">", 0))
    service.slices.add(service.slices.create("data", "picked").id, ["c"])
    service.labels.add("data", "judge", {"a": "good", "b": "bad"})
    service.analysis.sample("first", "judge", 2)
    (submission := service.submission(b"form", b"content")).claim()
    submission.finish(b"answer")
    benchmark = service.benchmarks.create("Suite", "data")
    service.criteria.create(
        benchmark.id, CriteriaSpec("Odd", {"no": 0, "yes": 1}, evaluator=code("def evaluate(n: int): return n % 2"))
    )
    finish(service, service.benchmarks.execute(benchmark.id))
    task = Application(Code("def evaluate(n): return [n]"))
    score(service, None, builtin("length", text="output"), task=task, name="applied")
    service.runs.cancel(service.runs.start(RunRequest("data", evaluators=(code(INVERSE),), name="stopped")).id)
    publish(service, [{"n": 5}, {"other": 1}], "retried")
    retried = finish(service, service.runs.start(RunRequest("retried", evaluators=(judge,))))
    finish(service, service.runs.resume(retried.id, retry_errors=True))
    trials = [{"case": n // 2, "n": n} for n in range(6)]
    publish(service, trials, "trials")
    several = code("def evaluate(n: int): return {'odd': n % 2 == 1, 'half': n / 2}", cache=True)
    finish(service, service.runs.start(RunRequest("trials", evaluators=(several,), name="several", trial_of="case")))
    service.analysis.sample("several", f"{several.name}.odd", 2)
    service.labelling.deal("several", f"{several.name}.odd")
    with providing_batches() as later:
        service.judges.set_connection(Connection("mock", base_url=later.url))
        publish(service, texts(3), "batched")
        finish(
            service, service.runs.start(RunRequest("batched", evaluators=(judge_of(),), spending=Spending(batch=True)))
        )
    sheet = io.BytesIO(b"n,zip\n1,0042\n")
    service.datasets.publish(service.datasets.upload(sheet, ImportOptions(ReadOptions("sheet.csv"))).id, "sheet")
    for n in range(36):
        publish(service, [{"n": n}], "appended", append=True)
    for trace in "123":
        spans = [{"traceId": trace * 32, "spanId": "1" * 16, "name": "answer"}]
        assemble(service._context.db, ahead=10)
        if trace == "2":
            watched = max(each.id for each in service.datasets.list())
            service.links.attach(watched, builtin("length", text="id"))
            service.watches.start(watched)
        elif trace == "3":
            assert service.watches.catch_up(watched).evaluators[0].done == 1
        service.receive(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode(), as_json=True)


@pytest.mark.parametrize("packed", sorted(FOLDER.glob("*.db.gz")), ids=lambda path: path.name[:4])
def test_a_released_format_opens_whole(packed, url):
    Path("old.db").write_bytes(gzip.decompress(packed.read_bytes()))
    with Service.open("old.db") as old:
        old.copy_to(url)
    with Service.open(url) as service:
        assert service.upkeep.check().problems == []
        assert json.dumps(stored_rows(service, version=1).objects()) == json.dumps(ROWS)
        assert [row["output"] for row in stored_rows(service).objects()] == [[1], [2], [0]]
        assert stored_rows(service, "sheet").objects() == [{"n": 1, "zip": "0042"}]
        assert stored_rows(service, "appended").objects() == [{"n": n} for n in range(36)]
        first = service.runs.get("first")
        assert column(records(service, first), "score") == [1, 0, None, 1, 0.5, None, 1, 1, 1]
        _, inverse, judge = first.executions
        assert "seen 2" in service.runs.logs(inverse.id)
        assert (judge.usage.calls, judge.usage.cost) == (3, pytest.approx(3 * 20e-6))
        assert service.judges.traces(judge.id, datapoint_id="b")[0].messages[-1].content == "Rate 2"
        assert service.analysis.agreement("first", evaluator="judge")[0].accuracy == 0.5
        assert len(service.analysis.sample("first", "judge")) == 2
        assert [service.slices.ids(each.id) for each in service.slices.list("data")] == [["a", "b"], ["c"]]
        (benchmark,) = service.benchmarks.list()
        assert column(records(service, service.benchmarks.runs(benchmark.id)[0]), "label") == ["yes", "no"]
        assert service.acting_for("a-key-for-this-fixture-only", "api").accounts.me().role == "admin"
        assert service.evaluators.versions(service.links.get(inverse.link_id).evaluator.id)[0].grants.network
        assert column(records(service, finish(service, service.runs.resume("stopped"))), "score") == [1, 0.5, None]
        again = finish(service, service.runs.start(RunRequest("data", link_ids=(judge.link_id,))))
        assert (again.status, again.executions[0].usage.cached) == ("completed", 3)
        if packed.name >= "0012":
            several = service.runs.get("several")
            assert [(each.key, each.summary.mean) for each in several.series] == [("odd", 0.5), ("half", 1.25)]
            assert several.trial_of == "case"
            assert service.submission(b"form", b"content").find() == (True, b"answer")
        if packed.name >= "0020":
            watched = max(service.datasets.list(), key=lambda each: each.id)
            (scored,) = service.monitoring.failures(watched.id, FailureQuery("length", since=datetime(1970, 1, 2))).rows
            assert scored.scored_in == watched.version.number


def test_the_current_format_has_a_store_with_every_kind_of_record():
    Path("old.db").write_bytes(gzip.decompress((FOLDER / f"{schema.HEAD}.db.gz").read_bytes()))
    with Service.open("old.db") as service:
        assert {*counts(service), "builtin_evaluators"} == set(tables.metadata.tables)


if __name__ == "__main__":
    target = (FOLDER / f"{schema.HEAD}.db.gz").absolute()
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        os.chdir(folder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with Service.open("new.db") as new:
            fill(new, f"http://127.0.0.1:{server.server_port}/v1")
        with closing(sqlite3.connect("new.db")) as db:
            # A run records its working folder, which is no part of the format.
            db.executescript("UPDATE runs SET folder = NULL, lease_holder = NULL; VACUUM INTO 'packed.db'")
        target.write_bytes(gzip.compress(Path("packed.db").read_bytes(), mtime=0))
