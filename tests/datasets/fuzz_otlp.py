"""Feeds the OTLP readers damaged exports under a memory cap. Usage: fuzz_otlp.py SECONDS [SEED].

An export must be refused with a message, or give rows that can be stored and that keep their spans.
"""

import copy
import json
import random
import resource
import sys
import time
import traceback
from base64 import b64encode
from collections import Counter, defaultdict
from itertools import count, takewhile

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from marksheet.datasets.otel import otlp_json, protobuf, rows
from marksheet.datasets.readers.json_values import value_of
from marksheet.model.errors import InvalidInput, TooLarge

MEMORY = 2 << 30
TRACE = "ab" * 16
CALL = {"type": "tool_call", "id": "c", "name": "find", "arguments": {"n": 1}}
ANSWER = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "ok"}]}
ASKED = [{"role": "user", "parts": [{"type": "text", "content": "q"}]}, {"role": "assistant", "parts": [CALL]}, ANSWER]
ATTRIBUTES = [
    {"openinference.span.kind": "AGENT", "input.value": "q", "output.value": '{"a": 1}', "session.id": "s"}
    | {"output.mime_type": "application/json"},
    {
        "openinference.span.kind": "LLM",
        "llm.model_name": "m",
        "llm.token_count.prompt": 3,
        "llm.cost.total": 0.5,
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.type": "text",
        "llm.input_messages.0.message.contents.0.message_content.text": "q",
        "llm.output_messages.0.message.content": "a",
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "find",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"n": 1}',
    },
    {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "d"}
    | {"retrieval.documents.0.document.score": 0.5},
    {"openinference.span.kind": "TOOL", "tool.name": "find", "tool.id": "c", "input.value": "{}", "output.value": "ok"},
    {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": "s",
        "gen_ai.usage.input_tokens": 3,
        "gen_ai.system_instructions": [{"type": "text", "content": "Be kind."}],
        "gen_ai.input.messages": ASKED,
        "gen_ai.output.messages": json.dumps(ASKED[1:2]),
    },
    {"gen_ai.operation.name": "chat", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "q"},
    {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find", "gen_ai.tool.call.arguments": "{}"},
    {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [{"id": "d", "score": 0.5}]},
]
ODD = [
    *(None, True, 0, -1, 2**63 - 1, -(2**63), 1e308, float("nan"), float("inf"), [], {}, [[]], [{}], [None], {"": []}),
    *(
        "",
        "\0",
        "é😀",
        "NaN",
        "1e999",
        "[1e999]",
        "null",
        "[1]",
        "{}",
        '"\\ud800"',
        "9" * 5_000,
        "²",
        "0" * 32,
        "ab" * 8,
    ),
    *("[" * 199 + "]" * 199, "[" * 5_000 + "]" * 5_000, "18446744073709551615", "tool_call", "text", "LLM", "tool"),
]
KEYS = ["", ".", ".0", ".999999999999", ".-1", ".²", "." + "9" * 5_000, ".0.a" * 400, ".message"]


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    if isinstance(value, float):
        return {"doubleValue": value if abs(value) <= 1e308 else json.dumps(value)}
    key = {str: "stringValue", bool: "boolValue", int: "intValue"}.get(type(value))
    return {key: value} if key else {}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def damaged(value, rng):
    """The value with one place in it, at any depth, replaced, renamed, doubled or gone."""
    if isinstance(value, str) and value[:2] in ("[{", '{"') and rng.random() < 0.7:
        return json.dumps(damaged(json.loads(value), rng))
    if not isinstance(value, dict | list) or not value or rng.random() < 0.05:
        return rng.choice(ODD)
    value = copy.copy(value)
    key, roll = rng.choice(list(value) if isinstance(value, dict) else range(len(value))), rng.random()
    if roll < 0.75:
        value[key] = damaged(value[key], rng)
    elif roll < 0.83:
        del value[key]
    elif isinstance(value, list):
        value.append(value[key])
    else:
        steps = key.split(".")
        cut = rng.randrange(len(steps)) + 1
        value[".".join(steps[:cut]) + rng.choice(KEYS) + rng.choice(["", "." + ".".join(steps[cut:])])] = value[key]
    return value


def export(rng, logs):
    """A well-formed export, whose attributes need not mean anything."""

    def some(value):
        for _ in range(rng.randrange(4)):
            value = changed if isinstance(changed := damaged(value, rng), dict) else value
        return value

    def time_ns():
        return str(
            rng.choice([0, 2**63, 2**64 - 1]) if rng.random() < 0.05 else 1_800_000_000 * 10**9 + rng.getrandbits(30)
        )

    def span_id():
        return f"{rng.randint(1, 6):016x}"

    def span():
        event = {"name": rng.choice(names), "timeUnixNano": time_ns(), "attributes": pairs(some(body))}
        return {
            "traceId": TRACE,
            "spanId": span_id(),
            "parentSpanId": rng.choice(["", span_id()]),
            "name": "n",
            "startTimeUnixNano": time_ns(),
            "endTimeUnixNano": time_ns(),
            "status": {"code": rng.randrange(4)},
            "attributes": pairs(some(rng.choice(ATTRIBUTES))),
            "events": [event] * rng.randrange(2),
            "links": [{"traceId": TRACE, "spanId": span_id()}] * rng.randrange(2),
        }

    def record():
        ids = {"traceId": TRACE, "spanId": span_id(), "timeUnixNano": time_ns(), "eventName": rng.choice(names)}
        return ids | {"body": any_value(damaged(body, rng)), "attributes": pairs(some(ATTRIBUTES[4]))}

    names = ["gen_ai.user.message", "gen_ai.assistant.message", "gen_ai.tool.message", "gen_ai.choice", "exception"]
    names.append("gen_ai.client.inference.operation.details")
    calls = [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]
    body = {
        "content": "q",
        "id": "c",
        "index": 0,
        "tool_calls": calls,
        "message": {"content": "a", "tool_calls": calls},
    }
    source, count = {"resource": {"attributes": pairs(some({"service.name": "app"}))}}, rng.randint(1, 4)
    if logs:
        return {"resourceLogs": [source | {"scopeLogs": [{"logRecords": [record() for _ in range(count)]}]}]}
    return {"resourceSpans": [source | {"scopeSpans": [{"spans": [span() for _ in range(count)]}]}]}


def as_protobuf(value, logs):
    def with_base64(item):
        if isinstance(item, dict):
            return {
                key: b64encode(bytes.fromhex(inner)).decode() if key.endswith("Id") else with_base64(inner)
                for key, inner in item.items()
            }
        return list(map(with_base64, item)) if isinstance(item, list) else item

    request = ExportLogsServiceRequest() if logs else ExportTraceServiceRequest()
    return json_format.ParseDict(with_base64(value), request).SerializeToString()


def scrambled(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        spliced = rng.choice([rng.randbytes(1), b"\xff" * 10, b"\\ud800", b"[" * 2_000, data[other : other + 40], b""])
        data[at : at + rng.choice([0, 1, len(spliced), len(spliced), len(data)])] = spliced
    return bytes(data)


def check(spans):
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    for own in by_trace.values():
        if kept := {span.span_id for span in own if not span.log}:
            row = value_of(msgspec.json.encode(rows.row(own)).decode(), set(), 0)
            assert {span.span_id for span in rows.spans_of(row) if not span.log} == kept


def fuzz(seeds):
    """How many exports were read and refused, and the first seed of each fault."""
    counts, faults = Counter(), {}
    for seed in seeds:
        rng, earlier = random.Random(seed), []
        for logs in (False, True):
            value = export(rng, logs)
            text, packed = json.dumps(value).encode(), as_protobuf(value, logs)
            texts = [text, json.dumps(damaged(value, rng)).encode(), scrambled(text, rng)]
            for data in (*texts, packed, *(scrambled(packed, rng) for _ in range(4))):
                try:
                    try:
                        batch = otlp_json.read(data) if data in texts else protobuf.read(data, logs=logs)
                    except (InvalidInput, TooLarge):
                        counts["refused"] += 1
                        continue
                    check(earlier + batch.spans)
                    counts["read"] += 1
                    earlier = batch.spans if data is packed else earlier
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    faults.setdefault(f"{type(error).__name__} at {place.filename}:{place.lineno}", seed)
    return counts, faults


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    end, first = time.monotonic() + float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    counts, faults = fuzz(takewhile(lambda _: time.monotonic() < end, count(first)))
    print(
        dict(counts), f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB", *faults.items(), sep="\n"
    )
    sys.exit(bool(faults))
