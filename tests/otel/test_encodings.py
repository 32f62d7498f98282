"""OTLP's two encodings, as protobuf's own library writes them."""

import base64
import json
import re

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from marksheet.datasets.otel import otlp_json, protobuf, rows
from marksheet.model.errors import InvalidInput, TooLarge

IDS = {"traceId": "AB" * 16, "spanId": "0C" * 8}


@pytest.fixture(params=["json", "protobuf"])
def read(request):
    def reading(records, logs=False, resource=()):
        kind, key = ("Logs", "logRecords") if logs else ("Spans", "spans")
        source = {"resource": {"attributes": list(resource)}, f"scope{kind}": [{key: records}]}
        text = json.dumps({f"resource{kind}": [source]})
        if request.param == "json":
            return otlp_json.read(text.encode())
        text = re.sub(r'(?<=Id": ")\w+', lambda id_: base64.b64encode(bytes.fromhex(id_[0])).decode(), text)
        message = ParseDict(json.loads(text), ExportLogsServiceRequest() if logs else ExportTraceServiceRequest())
        return protobuf.read(message.SerializeToString(), logs)

    return reading


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def test_ids_times_and_values_are_exact(read):
    attributes = pairs(
        empty={"stringValue": ""},
        big={"intValue": "-9007199254740993"},
        no={"boolValue": False},
        nan={"doubleValue": "NaN"},
        raw={"bytesValue": "AAE="},
        nested={"arrayValue": {"values": [{"kvlistValue": {"values": pairs(zero={"intValue": 0})}}, {}]}},
    )
    given = IDS | {"startTimeUnixNano": "1767268800000000001", "status": {"code": 2}, "attributes": attributes}
    given |= {"parentSpanId": "00" * 8, "events": [{"name": "retry", "timeUnixNano": 5}], "links": [IDS]}
    [span] = read([given], resource=[{"key": "service.name", "value": {"stringValue": "shop"}}]).spans
    assert (span.trace_id, span.span_id, span.parent_id) == ("ab" * 16, "0c" * 8, None)
    assert (span.start_ns, span.status, span.project) == (1767268800000000001, "error", "shop")
    expected = {"empty": "", "big": -9007199254740993, "no": False, "nan": "NaN", "raw": "AAE="}
    assert span.attributes == expected | {"nested": [{"zero": 0}, None]}
    assert span.events == [{"name": "retry", "time_ns": 5, "attributes": {}}]
    assert span.links == [{"trace_id": "ab" * 16, "span_id": "0c" * 8, "attributes": {}}]


def test_a_span_with_a_bad_id_is_rejected_alone(read):
    batch = read([IDS | {"name": "short", "traceId": "ab"}, IDS, IDS | {"spanId": "00" * 8}])
    assert (len(batch.spans), batch.rejected) == (1, 2)
    assert batch.reason.startswith("'short' has the trace id 'ab'.")


def test_messages_logged_at_one_time_keep_their_order_and_repeats(read):
    def logged(role, text):
        body = {"kvlistValue": {"values": pairs(content={"stringValue": text})}}
        return IDS | {"eventName": f"gen_ai.{role}.message", "timeUnixNano": "7", "body": body}

    said = [("user", "Yes"), ("assistant", "Sure?"), ("user", "Yes"), ("user", "Now")]
    records = [*(logged(*each) for each in said), IDS | {"body": {"stringValue": "An ordinary log"}}]
    call = read([IDS | {"attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}]}]).spans
    early = rows.spans_of(rows.row(read(records, logs=True).spans))
    made = rows.row([*reversed(early), *call, *read(records, logs=True).spans])
    assert [(each["role"], each["content"]) for each in made["messages"]] == said
    assert len(rows.spans_of(made)) == 5


def test_a_small_message_cannot_stand_for_a_huge_one(read):
    with pytest.raises(TooLarge, match="256 MB of resources"):
        read([IDS] * 300, resource=pairs(large={"stringValue": "x" * 2**20}))
    value = {}
    for _ in range(25):
        value = {"arrayValue": {"values": [value]}}
    with pytest.raises(TooLarge, match="more than 24 deep"):
        read([IDS | {"attributes": pairs(deep=value)}])


@pytest.mark.parametrize("data", [b"\x0a\x05ab", b"\x0a", b"\xff" * 20, b'{"resourceSpans": []}', b"\0"])
def test_what_is_not_protobuf_is_refused(data):
    with pytest.raises(InvalidInput, match="not OTLP traces in protobuf"):
        protobuf.read(data)


@pytest.mark.parametrize("data", [b"[]", b"{", b'{"resourceSpans": 1}', b'{"resource_spans": []}', b"\xff"])
def test_what_is_not_otlp_json_is_refused(data):
    with pytest.raises(InvalidInput, match="not OTLP JSON"):
        otlp_json.read(data)
