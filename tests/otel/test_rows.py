"""The row that a trace's spans make."""

import itertools
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marksheet.datasets.otel.rows import row, spans_of
from marksheet.datasets.otel.spans import Span
from marksheet.model import conversations

SECOND = 10**9
NOON = 1_767_268_800 * SECOND  # 2026-01-01T12:00:00Z


def span(number, parent, kind, attributes=(), seconds=None, **fields):
    start, end = seconds or ((number, number + 0.5) if parent else (0, 60))
    attributes = dict(attributes) | ({"openinference.span.kind": kind} if kind else {})
    ids = "a" * 32, f"{number:016x}", parent and f"{parent:016x}"
    times = NOON + int(start * SECOND), NOON + int(end * SECOND)
    return Span(*ids, f"span {number}", *times, attributes=attributes, **fields)


def said(question, answer=None, calls=()):
    found = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": question}
    found |= {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": answer}
    for index, (id_, name, arguments) in enumerate(calls):
        key = f"llm.output_messages.0.message.tool_calls.{index}.tool_call."
        found |= {key + "id": id_, key + "function.name": name, key + "function.arguments": json.dumps(arguments)}
    return found


def ends(question, answer):
    return {"input.value": question, "output.value": answer}


def tool(name, arguments, result="done"):
    return {"tool.name": name} | ends(json.dumps(arguments), result)


def used(sent, received):
    return {"gen_ai.usage.input_tokens": sent, "gen_ai.usage.output_tokens": received}


def documents(key, *texts):
    return {f"{key}.{index}.document.content": text for index, text in enumerate(texts)}


AGENT = [
    span(1, None, "AGENT", ends("Refund 7", "Refunded.") | {"session.id": 12}),
    span(2, 1, "RETRIEVER", documents("retrieval.documents", "Refunds are free.")),
    span(3, 1, "TOOL", tool("refund", {"order": 7})),
    span(4, 1, "LLM", said("Refund 7", "Refunded.") | {"llm.model_name": "small"} | used(8, 2)),
]


def test_the_fields_of_an_agents_row():
    made = row(AGENT)
    [call] = [part for turn in conversations.read(made.pop("messages")) for part in turn.parts if hasattr(part, "name")]
    assert (call.name, call.arguments, call.result.parts[0].text) == ("refund", {"order": 7}, "done")
    assert [(each["kind"], each["offset"]) for each in made.pop("spans")] == [
        ("AGENT", 0),
        ("RETRIEVER", 2),
        ("TOOL", 3),
        ("LLM", 4),
    ]
    assert made == {
        "id": "a" * 32,
        "input": "Refund 7",
        "output": "Refunded.",
        "tool_calls": [{"name": "refund", "arguments": {"order": 7}}],
        "contexts": [{"id": None, "content": "Refunds are free.", "score": None}],
        "session": "12",
        "model": "small",
        "tokens": 10,
        "input_tokens": 8,
        "output_tokens": 2,
        "latency": 60,
        "status": "ok",
        "started_at": "2026-01-01T12:00:00.000000Z",
        "complete": True,
    }


def test_order_repeats_and_lateness_do_not_change_the_row():
    unfinished = msgspec.structs.replace(AGENT[0], end_ns=0, attributes={})
    for order in itertools.permutations([*AGENT, unfinished]):
        stored = json.loads(json.dumps(row(order[:2])))
        assert row([*spans_of(stored), *order[1:]]) == row(AGENT)


def test_a_trace_without_its_root_is_marked():
    made = row(AGENT[1:])
    assert (made["complete"], made["output"], made["latency"]) == (False, "Refunded.", 2.5)


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(1, None, "AGENT", 30), (2, 1, "CHAIN", 30), (3, 2, "LLM", 10), (4, 2, "LLM", 20)], 30),
        ([(1, None, "LLM", 10), (2, 1, "", None), (3, 2, "LLM", 10)], 10),
        ([(1, None, "AGENT", 30), (2, 1, "LLM", 10)], 30),
        ([(1, None, "AGENT", 20), (2, 1, "LLM", 10), (3, 1, "LLM", 20)], 30),
        ([(1, None, "AGENT", 15), (2, 1, "LLM", 10), (3, 1, "TOOL", None), (4, 3, "LLM", 5)], 15),
        ([(1, None, "AGENT", 10), (2, 1, "LLM", 10), (3, 1, "TOOL", 5), (4, 3, "LLM", 5)], 15),
        ([(1, None, "LLM", 10), (2, 1, "TOOL", None), (3, 2, "LLM", 5)], 15),
        ([(1, None, "", None), (2, 1, "LLM", 10), (3, 1, "EVALUATOR", None), (4, 3, "LLM", 5)], 10),
    ],
)
def test_each_token_is_counted_once(spans, expected):
    made = row(span(number, parent, kind, used(n, 2 * n) if n else {}) for number, parent, kind, n in spans)
    assert (made["input_tokens"], made["output_tokens"], made["tokens"]) == (expected, 2 * expected, 3 * expected)


def response(value):
    return {"output.value": json.dumps(value), "output.mime_type": "application/json"}


def by(name):
    return {"scope": {"name": name}}


REPLY = {"gen_ai.response.id": "chatcmpl-1"}
METADATA = {"id": "chatcmpl-1", "model_name": "small"}


@pytest.mark.parametrize(
    "proof",
    [
        REPLY,
        response({"id": "chatcmpl-1", "choices": []}),
        response({"response_id": "chatcmpl-1", "usage_metadata": {}}),
        response({"raw": {"id": "chatcmpl-1", "usage": {}}}),
        response({"generations": [], "llm_output": METADATA}),
        response({"generations": [[{"message": {"kwargs": {"response_metadata": METADATA}}}]], "llm_output": None}),
    ],
)
def test_spans_side_by_side_with_one_response_id_are_one_call(proof):
    words = said("Go", "Going.", [("a", "find", {"n": 1})])
    for one, other in [(words, words), (words, {}), ({}, words)]:
        first = span(2, 1, "LLM", one | proof | used(8, 2), **by("framework"))
        made = row([span(1, None, ""), first, span(3, 1, "LLM", other | REPLY | used(8, 2), **by("client"))])
        assert (made["input_tokens"], made["output_tokens"], made["tokens"]) == (8, 2, 10)
        assert (made["input"], made["output"]) == ("Go", "Going.")
        assert made["tool_calls"] == [{"name": "find", "arguments": {"n": 1}}]
        assert len(made["spans"]) == 3 and row(spans_of(made)) == made


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(2, 1, "AGENT", 10, ""), (3, 2, "LLM", 10, "a"), (4, 1, "LLM", 10, "b")], 10),
        ([(2, 1, "AGENT", 10, ""), (3, 2, "LLM", 10, "a"), (4, 1, "AGENT", 15, ""), (5, 4, "LLM", 10, "b")], 15),
        ([(2, 1, "LLM", 10, "a"), (3, 2, "LLM", 10, "b"), (4, 1, "LLM", 10, "c")], 10),
        ([(2, 1, "LLM", None, "a"), (3, 1, "LLM", 10, "b")], 10),
        ([(2, 1, "EVALUATOR", None, ""), (3, 2, "LLM", 5, "a"), (4, 1, "LLM", 5, "b"), (5, 1, "CHAIN", 7, "")], 7),
        # A server that repeats its ids.
        ([(2, 1, "LLM", 10, "a"), (3, 1, "LLM", 10, "a")], 20),
        ([(2, 1, "LLM", 10, "a"), (3, 1, "LLM", 20, "b")], 30),
        ([(2, 1, "LLM", 10, "a"), (3, 1, "LLM", 10, "b"), (4, 1, "LLM", 20, "a"), (5, 1, "LLM", 20, "b")], 30),
    ],
)
def test_a_response_counts_once_wherever_its_spans_are(spans, expected):
    below = [span(*place, REPLY | (used(n, 2 * n) if n else {}), **by(name)) for *place, n, name in spans]
    made = row([span(1, None, ""), *below])
    assert (made["input_tokens"], made["output_tokens"], made["tokens"]) == (expected, 2 * expected, 3 * expected)


HI = said("Hi", "Yes") | used(8, 2)


@pytest.mark.parametrize(
    ("attributes", "seconds", "fields"),
    [
        (HI, (2, 5), by("b")),
        (HI, (5, 6), by("b")),
        (HI | response({"id": "order-7"}), (5, 6), by("b")),
        (HI, (2, 3), by("a")),
        (HI, (2, 3), {}),
        (HI, (2, 3), by("b") | {"resource": {"process.pid": 2}}),
        (HI | {"gen_ai.response.id": "chatcmpl-2"}, (2, 3), by("b")),
        (HI | said("Ho", "Yes"), (2, 3), by("b")),
        (HI | said("Hi", "No"), (2, 3), by("b")),
        (HI | said("Hi", "Yes", [("a", "find", {})]), (2, 3), by("b")),
        (HI | used(7, 3), (2, 3), by("b")),
    ],
)
def test_calls_that_only_look_alike_are_two(attributes, seconds, fields):
    calls = [span(2, 1, "LLM", HI | REPLY, (1, 4), **by("a")), span(3, 1, "LLM", attributes, seconds, **fields)]
    assert row([span(1, None, ""), *calls])["tokens"] == 20


@pytest.mark.parametrize("words", [{}, said("Hi"), said("__REDACTED__", "__REDACTED__"), response({"id": "order-7"})])
def test_messages_that_were_not_recorded_are_not_equal(words):
    calls = [span(n, 1, "LLM", words | used(8, 2), (1, 2), **by(str(n))) for n in (2, 3)]
    assert row([span(1, None, ""), *calls])["tokens"] == 20


def test_a_streamed_call_of_a_tool_counts_once_however_its_arguments_are_spelled():
    outer = said("Go", "", [("a", "find", {"n": 1, "m": 2})])
    for id_, calls in (("a", 1), (None, 1), ("b", 2)):
        inner = said("Go", None, [(id_, "find", {"m": 2, "n": 1})]) | REPLY | used(8, 2)
        spans = [span(2, 1, "LLM", outer, (1, 4), **by("a")), span(3, 1, "LLM", inner, (2, 3), **by("b"))]
        made = row([span(1, None, ""), *spans])
        assert (made["tokens"], len(made["tool_calls"])) == (10, calls) and row(spans_of(made)) == made


@pytest.mark.parametrize(
    ("spans", "calls"),
    [
        # Each is its parent, instrumentor, start, end and response id.
        ([(1, "a", 1, 4, None), (1, "b", 2, 3, "x")], 1),
        ([(1, "a", 1, 4, None), (1, "b", 2, 3, "x"), (1, "a", 5, 8, None), (1, "b", 6, 7, "y")], 2),
        ([(1, "a", 1, 9, None), (1, "b", 2, 3, "x"), (1, "b", 4, 5, "y")], 2),
        ([(1, "a", 1, 9, None), (1, "b", 2, 8, "x"), (1, "c", 3, 7, "x")], 1),
        ([(1, "a", 1, 9, None), (1, "b", 2, 8, None), (1, "c", 3, 7, None)], 1),
        # At the same time, so that a span is within those of other calls too.
        ([(1, "a", 1, 9, None), (1, "b", 4, 8, "x"), (1, "a", 2, 6, None), (1, "b", 3, 5, "y")], 2),
        ([(1, "a", 1, 9, None), (1, "b", 2, 8, "x"), (1, "a", 3, 6, None), (1, "b", 4, 5, "y")], 2),
        ([(1, "a", 1, 9, None), (2, "b", 3, 6, "x"), (1, "a", 2, 8, None), (4, "b", 4, 7, "y")], 2),
        ([(1, "a", 1, 9, "x"), (1, "b", 3, 6, "x"), (1, "a", 2, 8, None), (1, "b", 4, 7, "y")], 2),
        # A server that repeats its id, with one call streamed and one not.
        ([(1, "a", 1, 4, None), (1, "b", 2, 3, "x"), (1, "a", 5, 8, "x"), (1, "b", 6, 7, "x")], 2),
    ],
)
def test_equal_calls_count_once_each_without_a_response_id(spans, calls):
    below = [
        span(number, parent, "LLM", HI | {"gen_ai.response.id": id_}, (start, end), **by(name))
        for number, (parent, name, start, end, id_) in enumerate(spans, 2)
    ]
    assert row([span(1, None, ""), *below])["tokens"] == 10 * calls


def test_the_output_is_never_that_of_a_step_within_a_failure_a_tool_or_a_check():
    failed = span(1, None, "AGENT", {"input.value": "Hi"}, status="error")
    assert row([failed, span(2, 1, "LLM", said("Plan", "A draft"))])["output"] is None
    for kind in ("TOOL", "GUARDRAIL", "EVALUATOR"):
        asides = [span(3, 1, kind, ends("Hello", "safe")), span(4, 3, "LLM", said("Is it safe?", "safe"))]
        made = row([span(1, None, ""), span(2, 1, "LLM", said("Hi", "Hello")), *asides])
        assert (made["input"], made["output"], made["messages"][0]["content"]) == ("Hi", "Hello", "Hi")


def test_a_retry_that_worked_is_no_failure():
    made = row([span(1, None, ""), span(2, 1, "LLM", said("Hi"), status="error"), span(3, 1, "LLM", said("Hi", "Yes"))])
    assert (made["status"], made["output"]) == ("ok", "Yes")


def test_the_conversation_is_the_one_that_gave_the_output():
    made = row([*AGENT, span(5, 1, "LLM", said("Write a title", "A refund") | {"llm.model_name": "tiny"})])
    assert (made["messages"][-1]["content"], made["model"]) == ("Refunded.", "small")


def test_calls_that_were_asked_for_and_run_count_once_each():
    asked = [("a", "find", {"n": 1}), ("b", "find", {"n": 1}), ("c", "pay", {"n": 2})]
    runs = [tool("pay", {"n": 2, "default": 0}), tool("find", {"n": 1}), tool("find", {"n": 1}), tool("log", {})]
    spans = [span(1, None, "AGENT"), span(2, 1, "LLM", said("Go", calls=asked))]
    spans += [span(number, 1, "TOOL", each) for number, each in enumerate(runs, 3)] + [span(9, 3, "TOOL", runs[0])]
    expected = [(name, arguments) for _, name, arguments in asked] + [("log", {})]
    assert conversations.calls(row(spans)["tool_calls"]) == expected


def test_calls_that_were_not_recorded_are_not_said_to_be_none():
    assert "tool_calls" not in row([span(1, None, "LLM", {"gen_ai.response.finish_reasons": ["tool_calls"]})])
    assert row([span(1, None, "LLM", {"gen_ai.response.finish_reasons": ["stop"]})])["tool_calls"] == []


def test_contexts_are_in_order_and_only_those_that_a_reranker_kept():
    texts = [f"text {number}" for number in range(12)]
    spans = [span(1, None, "CHAIN"), span(2, 1, "RETRIEVER", sorted(documents("retrieval.documents", *texts).items()))]
    assert [each["content"] for each in row(spans)["contexts"]] == texts
    kept = documents("reranker.input_documents", *texts) | documents("reranker.output_documents", "text 9", "text 2")
    assert [each["content"] for each in row([*spans, span(3, 1, "RERANKER", kept)])["contexts"]] == ["text 9", "text 2"]


def test_a_retrieval_that_found_nothing_differs_from_none_on_record():
    assert row([span(1, None, "RETRIEVER")])["contexts"] == []
    assert row([span(1, None, "", {"gen_ai.operation.name": "retrieval"})])["contexts"] is None
    assert row([span(1, None, "LLM")])["contexts"] is None


def parts(role, text):
    return [{"role": role, "parts": [{"type": "text", "content": text}]}]


def event(name, **attributes):
    return {"name": name, "time_ns": NOON, "attributes": attributes}


BLOCK = "llm.input_messages.0.message.contents.0.message_content."
SPELLINGS = [
    ({"gen_ai.input.messages": parts("user", "Hi"), "gen_ai.output.messages": parts("assistant", "Yes")}, []),
    ({"gen_ai.prompt": '[{"role": "user", "content": "Hi"}]', "gen_ai.completion": "Yes"}, []),
    ({"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.content": "Yes"}, []),
    ({}, [event("gen_ai.user.message", content="Hi"), event("gen_ai.choice", message='{"content": "Yes"}')]),
    (said(None, "Yes") | {BLOCK + "type": "text", BLOCK + "text": "Hi"}, []),
    ({"llm.prompts.0.prompt.text": "Hi", "llm.choices.0.completion.text": "Yes"}, []),
    (ends("Hi", "Yes"), []),
]


@pytest.mark.parametrize(("attributes", "events"), SPELLINGS)
def test_every_spelling_of_messages(attributes, events):
    made = row([span(1, None, "", attributes | {"gen_ai.operation.name": "chat"}, events=events)])
    assert (made["input"], made["output"]) == ("Hi", "Yes")
    assert made["messages"] == [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]


def test_a_graphs_state_of_messages_gives_its_last_words():
    state = [{"type": "human", "data": {"content": "Hi"}}, {"type": "ai", "data": {"content": "Yes"}}]
    attributes = ends(json.dumps({"messages": state[:1]}), json.dumps({"messages": state}))
    made = row([span(1, None, "CHAIN", attributes | {f"{side}.mime_type": "application/json" for side in SIDES})])
    assert (made["input"], made["output"]) == ("Hi", "Yes")


SIDES = ("input", "output")


def test_what_was_hidden_is_no_output():
    made = row(
        [span(1, None, "AGENT", ends("__REDACTED__", "__REDACTED__")), span(2, 1, "LLM", said("Plan", "A draft"))]
    )
    assert (made["input"], made["output"]) == (None, None)


def test_deep_and_circular_traces_keep_every_span():
    assert len(row(span(number, number - 1 or None, "CHAIN") for number in range(1, 3001))["spans"]) == 3000
    made = row([span(1, 2, "CHAIN"), span(2, 1, "LLM"), span(3, 3, "TOOL")])
    assert (len(made["spans"]), made["complete"]) == (3, False)


KEYS = {key for each in [*(span.attributes for span in AGENT), *(each for each, _ in SPELLINGS)] for key in each}
KEYS |= {*said("", "", [(0, 0, 0)]), "gen_ai.system_instructions", "gen_ai.retrieval.documents", "llm.prompts"}
WORDS = ["role", "parts", "type", "content", "text", "tool_call", "tool_calls", "message", "user", "tool", "blob"]
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 2.5, "", *WORDS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=5,
)
ODD = st.tuples(
    st.sampled_from([None, 1, 2]),
    st.sampled_from(["LLM", "LLM", "TOOL", "AGENT", "RETRIEVER"]),
    st.dictionaries(st.sampled_from(sorted(KEYS - {"openinference.span.kind"})), VALUES, min_size=3, max_size=8),
)


@settings(max_examples=40)
@given(st.lists(ODD, min_size=1, max_size=3))
def test_values_of_any_type_make_a_row_that_loses_none(odd):
    spans = [span(number, *each) for number, each in enumerate(odd, 1)]
    assert sorted(spans_of(json.loads(json.dumps(row(spans)))), key=lambda each: each.span_id) == spans
