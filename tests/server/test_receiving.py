"""Spans go in by OTLP, and come out as rows."""

import gzip
import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb
from scoring import code, publish, stored_rows, upload
from servers import serving
from starlette.testclient import TestClient

from marksheet.engine.traffic import assembly
from marksheet.model import limits
from marksheet.model.datasets import RowChange
from marksheet.model.errors import Conflict, Forbidden
from marksheet.model.runs import RunRequest
from marksheet.server.app import create_app
from marksheet.service import Service, receiving
from marksheet.store import traffic

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}


def request(spans, name="shop", key="service.name"):
    """Each span is the number of its trace and its own. Span 1 is the root."""
    listed = [
        {"traceId": f"{trace:032x}", "spanId": f"{span:016x}", "parentSpanId": f"{1:016x}" * (span > 1)}
        | {"name": str(span), "startTimeUnixNano": str(10**18 + span), "endTimeUnixNano": str(10**18 + 100)}
        for trace, span in spans
    ]
    resource = {"attributes": [{"key": key, "value": {"stringValue": name}}]}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": listed}]}]}).encode()


def settle(service, ahead=10):
    while assembly.assemble(service._context.db, ahead):
        pass


def send(service, *arguments, ahead=10, **named):
    assert service.receive(request(*arguments, **named), as_json=True)[0] == 0
    settle(service, ahead)


def held(service, name="shop"):
    rows = stored_rows(service, name).objects()
    return sorted((int(row["id"], 16), [int(each["name"]) for each in row["spans"]], row["complete"]) for row in rows)


def waiting(service):
    with service._context.db.read() as tx:
        return len(list(traffic.listed(tx)))


def test_spans_come_in_any_order_late_and_twice(service):
    send(service, [(1, 3), (2, 2), (1, 1), (1, 3)], ahead=2)
    assert held(service) == [(1, [1, 3], True)]
    settle(service, 8)
    assert held(service) == [(1, [1, 3], True), (2, [2], False)]
    send(service, [(2, 1), (1, 2), (1, 3)])
    assert held(service) == [(1, [1, 2, 3], True), (2, [1, 2], True)]
    before = service.datasets.get("shop")
    send(service, [(2, 1), (1, 2)])
    assert (service.datasets.get("shop"), waiting(service)) == (before, 0)


def test_a_span_that_comes_again_once_it_has_ended_updates_its_row(local):
    local.receive(request([(1, 1)]).replace(str(10**18 + 100).encode(), b"0"), as_json=True)
    settle(local)
    [unended] = stored_rows(local, "shop").objects()
    send(local, [(1, 1)])
    [ended] = stored_rows(local, "shop").objects()
    assert (bool(unended["latency"]), ended["latency"]) == (False, pytest.approx(99e-9, abs=1e-9))


@pytest.mark.parametrize("more", [{"status": {"code": 1}}, {"events": [{"name": "exception"}]}, {"name": "01"}])
def test_the_fuller_form_of_a_span_stands_in_either_order(local, more):
    fuller = json.loads(request([(1, 1), (2, 1)]))
    for span in fuller["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= more
    send(local, [(1, 1), (3, 1)])
    local.receive(json.dumps(fuller).encode(), as_json=True)
    settle(local)
    send(local, [(2, 1)])
    one, bare, two = (row["spans"] for row in stored_rows(local, "shop").objects())
    assert one == two != bare


def test_a_late_span_undoes_no_correction(service):
    send(service, [(1, 2), (2, 1), (3, 1)])
    changes = {1: {"output": "corrected"}, 2: {"spans": "withheld", "input": "kept"}, 3: {"spans": [], "input": "kept"}}
    service.datasets.edit("shop", [RowChange(f"{trace:032x}", fields) for trace, fields in changes.items()])
    send(service, [(1, 1), (2, 2), (3, 2)])
    assert (held(service), waiting(service)) == ([(1, [1, 2], True), (2, [2], True), (3, [2], True)], 0)
    found = [(row["input"], row["output"]) for row in stored_rows(service, "shop").objects()]
    assert found == [(None, "corrected"), ("kept", None), ("kept", None)]


def test_a_file_of_the_same_name_does_not_replace_traffic(local):
    send(local, [(1, 1)])
    with pytest.raises(Conflict, match="takes traffic"):
        publish(local, [{"n": 1}], "shop")
    check, file = code("def evaluate(n): return True"), upload(local, [{"n": 1}])
    with pytest.raises(Conflict, match="takes traffic"):
        local.runs.start(RunRequest(dataset="shop", evaluators=[check], upload_id=file.id))
    assert held(local) == [(1, [1], True)]


def test_traffic_keeps_to_its_own_dataset(local):
    publish(local, [{"n": 1}], "shop")
    send(local, [(1, 1)])
    assert stored_rows(local, "shop").objects() == [{"n": 1}]
    local.datasets.update("shop-traffic", name="live")
    send(local, [(2, 1)])
    assert held(local, "live") == [(1, [1], True), (2, [1], True)]
    local.datasets.delete("live")
    send(local, [(3, 1)])
    send(local, [(4, 1)], "a\0b")
    assert (held(local, "shop-traffic"), held(local, "a b")) == ([(3, [1], True)], [(4, [1], True)])


def test_a_trace_that_crosses_services_is_one_row(local):
    send(local, [(1, 2)], "back", ahead=0)
    send(local, [(1, 1)])
    send(local, [(1, 3)], "back")
    assert [each.name for each in local.datasets.list()] == ["shop"]
    send(local, [(2, 2)], "back")
    send(local, [(2, 1)])
    send(local, [(1, 4)], "other", "openinference.project.name")
    assert held(local) == [(1, [1, 2, 3], True), (2, [1, 2], True)]
    assert held(local, "other") == [(1, [4], False)]


def test_a_late_root_replaces_the_row_of_another_service(service):
    send(service, [(1, 2), (2, 2)], "back")
    service.datasets.edit("back", [RowChange(f"{1:032x}", {"note": "slow"})])
    send(service, [(1, 3)], "middle")
    send(service, [(1, 1)])
    assert (held(service), held(service, "back")) == ([(1, [1, 2, 3], True)], [(2, [2], False)])
    assert stored_rows(service, "shop").objects()[0]["note"] == "slow"
    send(service, [(2, 1)])
    send(service, [(1, 2), (2, 2)], "back")
    assert held(service) == [(1, [1, 2, 3], True), (2, [1, 2], True)]
    assert service.datasets.get("back").version is None
    send(service, [(3, 2)], "back")
    assert (held(service, "back"), waiting(service)) == ([(3, [2], False)], 0)


def test_each_span_is_in_one_row_in_whatever_order_they_come(local):
    senders = [(1, "shop", "service.name"), (2, "back", "service.name"), (3, "other", "openinference.project.name")]
    for trace, order in enumerate(itertools.permutations(senders), 1):
        for span, name, key in order:
            send(local, [(trace, span)], name, key)
    assert held(local) == [(trace, [1, 2], True) for trace in range(1, 7)]
    assert held(local, "other") == [(trace, [3], False) for trace in range(1, 7)]
    assert local.datasets.get("back").version is None


def test_a_trace_that_makes_no_row_is_kept_and_holds_up_no_other(local, monkeypatch):
    row = assembly.rows.row
    with monkeypatch.context() as patch:
        patch.setattr(assembly.rows, "row", lambda spans: 1 / 0 if int(spans[0].trace_id, 16) == 2 else row(spans))
        send(local, [(1, 1), (2, 1), (3, 1)])
    settle(local, 10_000)
    assert [trace for trace, _, _ in held(local)] == [1, 3]
    with local._context.db.write() as tx:
        traffic.bring_back(tx)
    settle(local)
    assert [trace for trace, _, _ in held(local)] == [1, 2, 3]


def test_log_records_wait_for_their_span_but_not_for_ever(local):
    said = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "Where is my order?"}}]}}
    records = [
        {"traceId": f"{trace:032x}", "spanId": f"{1:016x}", "eventName": "gen_ai.user.message", "body": said}
        for trace in (1, 2)
    ]
    local.receive(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode(), True, logs=True)
    settle(local)
    assert local.datasets.list() == []
    send(local, [(1, 1)])
    assert "Where is my order?" in json.dumps(stored_rows(local, "shop").objects())
    assert waiting(local) == 1
    settle(local, 1000)
    assert waiting(local) == 0


def test_the_answers_are_those_of_otlp(service, monkeypatch):
    def client(role):
        key = service.accounts.create_key(service.accounts.add_user(role, role).id).secret
        return TestClient(create_app(service), headers={"Authorization": f"Bearer {key}"})

    def post(body, headers=JSON):
        return sender.post("/v1/traces", content=body, headers=headers)

    sender, good, zipped = client("sender"), request([(1, 1)]), JSON | {"Content-Encoding": "gzip"}
    assert client("viewer").post("/v1/traces", content=good, headers=JSON).status_code == 403
    assert {sender.get(path).status_code for path in ("/metrics", "/docs")} == {403}
    assert {sender.post(path, json={}).status_code for path in ("/graphql", "/api/datasets/list")} == {403}
    with pytest.raises(Forbidden, match="may only send"):
        service.sign_in_with_key(sender.headers["Authorization"].split()[1])
    assert (post(b"{").status_code, post(b"{").json()["code"]) == (400, 3)
    assert (post(b"\x0a\xff", PROTOBUF).status_code, post(b"\x0a\xff", PROTOBUF).content[:2]) == (400, b"\x08\x03")
    assert post(good, {"Content-Type": "text/plain"}).status_code == 415
    assert post(gzip.compress(b" " * (limits.REQUEST_BYTES + 1), 1), zipped).status_code == 413
    assert (post(b"", PROTOBUF).status_code, post(b"", PROTOBUF).content) == (200, b"")
    nameless = pb.ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{"name": "x"}] * 200}]}])
    answer = pb.ExportTraceServiceResponse.FromString(post(nameless.SerializeToString(), PROTOBUF).content)
    assert (answer.partial_success.rejected_spans, waiting(service)) == (200, 0)
    monkeypatch.setattr(receiving, "BUSY_SECONDS", 0.05)
    with service._context.db.write():
        assert post(good).status_code == 503
    monkeypatch.setattr(receiving, "BACKLOG_BYTES", 1)
    assert post(gzip.compress(good), zipped).json() == {}
    assert (post(good).status_code, post(good).headers["Retry-After"]) == (503, "1")
    settle(service)
    assert (post(good).status_code, held(service)) == (200, [(1, [1], True)])


def test_after_a_kill_every_acknowledged_span_is_there_once(url, tmp_path):
    acknowledged, numbers = set(), itertools.count()

    def keep_sending(server):
        with server.http() as http, pytest.raises(httpx.TransportError):
            for number in numbers:
                # Each trace is spread over requests, and so over servers, with repeats.
                spans = [(number * 5 + random.randint(1, 20), random.randint(1, 4)) for _ in range(40)]
                if http.post("/v1/traces", content=request(spans), headers=JSON).status_code == 200:
                    acknowledged.update(spans)
                time.sleep(0.01)

    with Service.open(url) as service, ThreadPoolExecutor() as pool:
        with ExitStack() as stack:
            servers = [stack.enter_context(serving(url, tmp_path)) for _ in range(2 if "://" in url else 1)]
            sending, deadline = [pool.submit(keep_sending, each) for each in servers], time.monotonic() + 60
            while not service.datasets.list():
                assert time.monotonic() < deadline, servers[0].log.read_text()
                time.sleep(0.05)
            for each in servers:
                time.sleep(random.uniform(0, 0.3))
                each.process.kill()
            for each in sending:
                each.result()
        assert waiting(service)
        settle(service)
        rows = held(service)
        stored = [(trace, span) for trace, spans, _ in rows for span in spans]
        assert len({trace for trace, _, _ in rows}) == len(rows)
        assert len(stored) == len(set(stored))
        assert acknowledged
        assert acknowledged <= set(stored)
        assert service.upkeep.check().problems == []
