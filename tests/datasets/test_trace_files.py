"""Files of spans: OTLP JSON as the Collector writes it, and Phoenix's table."""

import gzip
import io
import json
import random

import pandas as pd
import pytest
from datasets import fuzz_otlp
from scoring import builtin, finish, stored_rows

from marksheet.datasets.readers.frames import to_stream
from marksheet.model import limits
from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput
from marksheet.model.remedies import worded
from marksheet.model.runs import RunRequest

START = pd.Timestamp("2026-03-01T12:00:00.250Z")


def otlp_span(trace, number, parent, attributes):
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{trace * 10 + number:016x}",
        "parentSpanId": f"{trace * 10 + parent:016x}" if parent else "",
        "name": f"step {number}",
        "startTimeUnixNano": str(START.value + number * 10**8),
        "endTimeUnixNano": str(START.value + 2 * 10**9),
        "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
    }


def spans_of(trace, session=None):
    root = {"openinference.span.kind": "AGENT", "input.value": f"q{trace}", "output.value": f"a{trace}"}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": json.dumps({"n": trace})}
    return [otlp_span(trace, 1, 0, root | ({"session.id": session} if session else {})), otlp_span(trace, 2, 1, tool)]


def export(spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "app"}, "spans": spans}]}]}


def lines(*values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values).encode()


def imported(service, name, data, **options):
    upload = service.datasets.upload(io.BytesIO(data), ImportOptions(ReadOptions(name, **options)))
    service.datasets.publish(upload.id, "data", False)
    return stored_rows(service), [worded(note, "command") for note in upload.notes]


def test_a_traces_spans_may_lie_anywhere_and_come_twice(local, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 20_000)
    spans = [span for trace in range(1, 61) for span in spans_of(trace)]
    spans += spans[:7]
    random.Random(0).shuffle(spans)
    exports = [export(spans[start : start + 32]) for start in range(0, len(spans), 32)]
    rows, notes = imported(local, "traces.json.gz", gzip.compress(lines({"resourceMetrics": [{}]}, *exports)))
    assert rows.ids == list(dict.fromkeys(span["traceId"] for span in spans))
    for row in rows.objects():
        trace = int(row["id"], 16)
        assert (row["input"], row["output"], len(row["spans"])) == (f"q{trace}", f"a{trace}", 2)
        assert [(call["name"], call["arguments"]) for call in row["tool_calls"]] == [("find", {"n": trace})]
    assert notes == [
        "traces.json.gz holds spans, so each trace became one row. To read the file as it is, give --keep-spans.",
        "traces.json.gz: its metrics were skipped.",
    ]


def test_an_export_is_known_in_every_layout_of_json(local):
    first, second = export(spans_of(1)), export(spans_of(2))
    both = export(spans_of(1) + spans_of(2))
    long = export([*spans_of(1), otlp_span(1, 3, 1, {"long": "x" * limits.MB})])
    for data in (lines(both), json.dumps(both, indent=2).encode(), lines([first, second]), lines(long, second)):
        assert imported(local, "t.json", data)[0].values("output") == ["a1", "a2"]


def test_other_files_stay_as_they_are(local):
    for rows, options in (([export(spans_of(1))], {"keep_spans": True}), ([export(spans_of(1)) | {"q": 1}], {})):
        found, notes = imported(local, "t.jsonl", lines(*rows), **options)
        assert (found.objects(), notes) == (rows, [])


def test_a_bad_span_is_refused_with_its_line(local, monkeypatch):
    bad = export([spans_of(2)[0] | {"traceId": "xyz"}])
    with pytest.raises(InvalidInput, match=r"t\.jsonl, line 3: .*xyz"):
        imported(local, "t.jsonl", lines(export(spans_of(1))) + b"\n" + lines(bad))
    monkeypatch.setattr(limits, "ROW_BYTES", 4_000)
    many = [export([otlp_span(1, number, 1, {"a": "b" * 1_000})]) for number in range(2, 9)]
    with pytest.raises(InvalidInput, match=r"the trace '0+1' is over"):
        imported(local, "t.jsonl", lines(*many))


def test_spans_among_other_rows_are_refused(local, monkeypatch):
    spans, other = lines(export(spans_of(1))), lines({"q": "x" * 900})
    for size in (limits.BLOCK_BYTES, 1_000):
        monkeypatch.setattr(limits, "BLOCK_BYTES", size)
        for data in (spans + other, other + spans):
            with pytest.raises(InvalidInput, match="both spans and other rows"):
                imported(local, "t.jsonl", data)


def phoenix_table():
    """As `get_spans_dataframe` gives it: newest first, and indexed by a column that it keeps."""

    def span(span_id, kind, start, end, attributes, **others):
        return {
            "name": kind.lower(),
            "span_kind": kind,
            "parent_id": None if kind == "AGENT" else "0000000000000001",
            "start_time": START + pd.Timedelta(seconds=start),
            "end_time": START + pd.Timedelta(seconds=end),
            "status_code": "OK",
            "status_message": "",
            "events": [],
            "context.span_id": f"{span_id:016}",
            "context.trace_id": "12345678901234567890123456789e10",
            **{f"attributes.{name}": value for name, value in attributes.items()},
            **others,
        }

    call = {"tool_call.id": "c1", "tool_call.function.name": "find", "tool_call.function.arguments": '{"n": 7}'}
    llm = {
        "llm.model_name": "small",
        "llm.token_count.prompt": 11,
        "llm.input_messages": [{"message.role": "user", "message.content": "It's [1]?"}],
        "llm.output_messages": [{"message.role": "assistant", "message.tool_calls": [call]}],
        "app": {"tier": {"name": "gold"}},
    }
    documents = [{"document.id": "d1", "document.content": "Seven.", "document.score": 0.5}, {"document.content": "b"}]
    event = {"name": "retry", "timestamp": "2026-03-01T12:00:00.500000+00:00", "attributes": {"n": 2}}
    root = {"input.value": "It's [1]?", "output.value": "['7']", "session.id": "007", "metadata": {"plan": "pro"}}
    return pd.DataFrame(
        [
            span(3, "LLM", 1, 2, llm, events=[event]),
            span(2, "RETRIEVER", 0.5, 1, {"retrieval.documents": documents}),
            span(1, "AGENT", 0, 2.5, root),
        ]
    ).set_index("context.span_id", drop=False)


@pytest.mark.filterwarnings("ignore:The default .*epoch")
def test_phoenixs_table_gives_the_same_row_however_it_is_saved(local):
    table = phoenix_table()
    files = {
        "t.arrow": to_stream(table)[0].read(),
        "t.parquet": table.to_parquet(),
        "t.csv": table.to_csv().encode(),
        "t.jsonl": table.to_json(orient="records", lines=True).encode(),
        "t.json": table.to_json(orient="records", date_format="iso").encode(),
    }
    found = {name: imported(local, name, data)[0].objects() for name, data in files.items()}
    [row] = found["t.parquet"]
    assert (row["id"], row["input"], row["output"]) == ("12345678901234567890123456789e10", "It's [1]?", "['7']")
    assert (row["session"], row["model"], row["latency"]) == ("007", "small", 2.5)
    assert pd.Timestamp(row["started_at"]) == START
    assert [(call["name"], call["arguments"]) for call in row["tool_calls"]] == [("find", {"n": 7})]
    assert [each["content"] for each in row["contexts"]] == ["Seven.", "b"]
    root, _, llm = row["spans"]
    assert json.loads(root["attributes"]["metadata"]) == {"plan": "pro"}
    assert (llm["attributes"]["app.tier.name"], repr(llm["attributes"]["llm.token_count.prompt"])) == ("gold", "11")
    assert [(event["name"], event["attributes"]) for event in llm["events"]] == [("retry", {"n": 2})]
    # A CSV cannot tell an application's own object from text.
    own = found["t.csv"][0]["spans"][2]["attributes"]
    assert own.pop("app") == "{'tier': {'name': 'gold'}}"
    own["app.tier.name"] = "gold"
    assert found == {name: [row] for name in files}
    assert len(imported(local, "t.csv", files["t.csv"], keep_spans=True)[0]) == 3
    with pytest.raises(InvalidInput, match="the span '0000000000000003': its start_time is 'soon'"):
        imported(local, "t.csv", table.assign(start_time="soon").to_csv().encode())


def test_phoenixs_list_of_spans_is_read_and_a_missing_root_is_marked(local):
    span = {
        "id": "U3Bhbjox",
        "name": "chain",
        "context": {"trace_id": "ab" * 16, "span_id": "cd" * 8},
        "span_kind": "CHAIN",
        "parent_id": "ef" * 8,
        "start_time": "2026-03-01T13:00:00.250+01:00",
        "end_time": "2026-03-01T12:00:01Z",
        "status_code": "OK",
        "attributes": {"session.id": "s"},
    }
    rows, notes = imported(local, "t.jsonl", lines(span))
    [row] = rows.objects()
    assert (row["id"], row["session"], row["complete"]) == ("ab" * 16, "s", False)
    assert pd.Timestamp(row["started_at"]) == START
    assert "lack their root" in notes[1]


def test_a_session_is_one_unit_and_so_is_each_trace_without_one(local):
    sessions = ["a", "a", "a", "b", "b", None, None]
    imported(local, "t.jsonl", lines(*(export(spans_of(n, each)) for n, each in enumerate(sessions, 1))))
    check = builtin("exact_match", literals={"expected": "a1"}, actual="output")
    run = finish(local, local.runs.start(RunRequest("data", None, (check,), trial_of="session")))
    assert run.series[0].summary.units == 4


def test_a_damaged_export_is_refused_or_gives_rows():
    counts, faults = fuzz_otlp.fuzz(range(40))
    assert not faults
    assert counts["read"] > 100 < counts["refused"]


def test_each_trace_decodes_only_so_much_of_its_json_texts(local, monkeypatch):
    monkeypatch.setattr("marksheet.datasets.otel.attributes.DECODED_VALUES", 5)
    tool = {"openinference.span.kind": "TOOL", "tool.name": "f", "input.value": "[1,2,3]"}
    spans = [otlp_span(trace, number, 1, tool) for trace in (1, 2) for number in (2, 3)]
    rows, _ = imported(local, "t.jsonl", lines(export(spans)))
    found = [[call["arguments"] for call in calls] for calls in rows.values("tool_calls")]
    assert found == [[[1, 2, 3], "[1,2,3]"]] * 2
