"""`tool_calls`, against agentevals and the figures of tau-bench."""

import json
import random

import pytest
from scoring import builtin, score
from support import cli_json, shared

from marksheet.evaluators.builtin import find
from marksheet.evaluators.judge.transcripts import transcript
from marksheet.model.errors import InvalidInput, RowError


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def chat(calls):
    made = [{"function": {"name": each["name"], "arguments": json.dumps(each["arguments"])}} for each in calls]
    asking = [{"role": "assistant", "content": "", "tool_calls": [{"id": "c", **each}]} for each in made]
    return [{"role": "user", "content": "Go."}, *asking, {"role": "assistant", "content": "Done."}]


def scored(expected, actual, **options):
    return find("tool_calls").bind(options, ["expected", "actual"])(expected, actual).keyed


def scores(expected, actual, **options):
    return [None if each.score != each.score else each.score for each in scored(expected, actual, **options).values()]


A, B, C = call("a", x=1), call("b", y=[True]), call("c")
FUNCTION = {"name": "a", "arguments": '{"x": 1}'}
BLOCK = {"type": "tool_use", "id": "c", "name": "a", "input": {"x": 1}}
AI = {"content": [BLOCK], "tool_calls": [{"name": "a", "args": {"x": 1}, "id": "c", "type": "tool_call"}]}


@pytest.mark.parametrize(
    "actual",
    [
        A,
        [{"name": "a", "kwargs": {"x": 1.0}}],
        [{"type": "function", "function": FUNCTION}],
        chat([A]),
        json.dumps(chat([A])),
        f"```json\n{json.dumps(A)}\n```",
        [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "name": "a", "content": "3"}],
        [
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "c", **FUNCTION},
            {"type": "function_call_output", "call_id": "c", "output": "3"},
        ],
        [
            {"role": "assistant", "content": [{"type": "text", "text": "So."}, BLOCK]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "3"}]},
        ],
        [{"type": "human", "content": "Go."}, {"type": "ai", **AI}, {"type": "tool", "name": "a", "content": "3"}],
        [{"type": "ai", "data": AI}],
        [{"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", "AIMessage"], "kwargs": AI}],
        [{"role": "assistant", **AI}],
        [{"role": "assistant", "content": "", "toolCalls": [{"function": FUNCTION}]}],
        [{"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": [{"function": FUNCTION}]}}],
        # Padded with nulls, as by Parquet.
        [{"role": None, "content": None, "type": "function_call", **FUNCTION}],
        [{"role": None, "type": "ai", **AI}],
        [{"arguments": None, **BLOCK}],
    ],
)
def test_each_form_gives_its_one_call(actual):
    assert scores([A], actual) == scores(actual, [A]) == [1, 1, 1]


@pytest.mark.parametrize(
    ("expected", "actual", "options", "wanted"),
    [
        ([A, A], [A], {}, [0, 1, 0.5]),
        ([A], [A, A], {}, [1, 0.5, 1]),
        ([A], [A, A], {"allow_extra": False}, [0, 0.5, 1]),
        ([A, B], [B, A], {}, [1, 1, 1]),
        ([A, B], [B, A], {"in_order": True}, [0, 1, 1]),
        ([A, B], [B, A, C, B], {"in_order": True}, [1, 0.5, 1]),
        ([A, C], [B, A], {"ignore_tools": "b, c", "allow_extra": False}, [1, 1, 1]),
        (["a", {"name": "b"}], [call("a"), B], {"ignore_arguments": True}, [1, 1, 1]),
        ([A, B], [call("a", x=True), call("b", y=[1]), call("a", x="1")], {}, [0, 0, 0]),
        ([C], [{"name": "c", "arguments": ""}], {}, [1, 1, 1]),
        ([A], [{"name": "a", "arguments": '{"x": 1'}], {}, [0, 0, 0]),
        ([], [{"type": "web_search_call", "action": {"query": "x"}}], {"allow_extra": False}, [0, 0, None]),
        ([], [], {}, [1, None, None]),
        ([A], None, {}, [0, None, 0]),
        ([A], "I cannot.", {}, [0, None, 0]),
    ],
)
def test_match_precision_and_recall(expected, actual, options, wanted):
    assert scores(expected, actual, **options) == wanted


def test_whether_null_is_absent_must_be_declared_where_it_decides():
    padded = call("a", x=1, y=None)
    for sides in ([padded], [A]), ([A], [padded]):
        with pytest.raises(RowError, match="ignore_nulls"):
            scored(*sides)
        assert scores(*sides, ignore_nulls=True) == [1, 1, 1]
        assert scores(*sides, ignore_nulls=False) == [0, 0, 0]
    assert scores([padded], [padded]) == [1, 1, 1]
    assert scores([padded], [call("a", x=2)]) == scores([call("a", x=[None])], [call("a", x=[])]) == [0, 0, 0]


def test_a_judge_sees_that_a_tool_of_langchain_failed():
    messages = [{"type": "ai", **AI}, {"type": "tool", "tool_call_id": "c", "content": "No.", "status": "error"}]
    assert transcript(messages).endswith("tool (a): [failed] No.")


def test_a_failure_says_why():
    made = [call("a", x=2, z=3), call("a", x=2)]
    assert scored([A, C], made)["match"].rationale == "Other arguments to a: x is 2, expected 1. Not called: c({})."
    assert scored([A], [A, B], allow_extra=False)["match"].rationale == 'Not expected: b({"y":[true]}).'
    assert "c({}) should come after a(" in scored([A, C], [C, A], in_order=True)["match"].rationale


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (None, [A]),
        (["a"], [A]),
        ([{"name": "a", "params": {"x": 1}}], [A]),
        ([A], str([A])),
        ([A], [{"role": "assistant", "content": "", "toolInvocations": [{"toolName": "a", "args": {"x": 1}}]}]),
        ([A], [{"role": "model", "parts": [{"functionCall": {"name": "a"}}]}]),
        ([A], [{"role": "assistant", "content": [{"toolUse": {"name": "a"}}]}]),
        ([A], [{"role": "assistant", "content": [{"type": "tool-call", "toolName": "a"}]}]),
    ],
)
def test_what_may_hide_a_call_is_an_error(expected, actual):
    with pytest.raises(RowError):
        scored(expected, actual)


def test_a_wrong_shape_is_refused_with_the_path_that_works(local):
    rows = [{"gold": {"task": {"actions": [A]}}, "reply": {"choices": [{"message": chat([A])[1]}]}, "text": "Hi"}]
    for expected, actual, advice in [
        ("gold", "reply", "expected=@gold.task.actions"),
        ("gold.task.actions", "reply", "actual=@reply.choices[0].message"),
        ("gold.task.actions", "text", "holds only text"),
    ]:
        with pytest.raises(InvalidInput) as refusal:
            score(local, rows, builtin("tool_calls", expected=expected, actual=actual))
        assert advice in str(refusal.value)


def test_the_field_tool_calls_is_the_actual_unless_it_is_the_reference(local):
    rows = [{"gold": [A, B], "tool_calls": [A]}]
    results = score(local, rows, builtin("tool_calls", expected="gold"))[1]
    assert [each["score"] for each in results] == [0, 1, 0.5]
    with pytest.raises(InvalidInput, match="'actual' is not mapped"):
        score(local, rows, builtin("tool_calls", expected="tool_calls"))


def test_matches_agree_with_agentevals(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    chance, seen = random.Random(0), set()
    calls = [A, B, C, call("a", x=2), call("b", y={"k": None, "l": "é"})]
    for mode, options in {"superset": {}, "unordered": {"allow_extra": False}}.items():
        for arguments in ("exact", "ignore"):
            theirs = create_trajectory_match_evaluator(trajectory_match_mode=mode, tool_args_match_mode=arguments)
            for _ in range(150):
                expected, actual = (chat(chance.choices(calls, k=chance.randrange(most))) for most in (4, 6))
                ours = scores(expected, actual, ignore_arguments=arguments == "ignore", **options)[0]
                assert ours == theirs(outputs=actual, reference_outputs=expected)["score"], (expected, actual)
                seen.add((mode, arguments, ours))
    assert len(seen) == 8


def test_tau_bench_gives_its_known_figures():
    options = ["", "in_order=true", "ignore_arguments=true", "allow_extra=false", "allow_extra=false in_order=true"]
    check = "tool_calls expected=@info.task.actions actual=@traj"
    words = [word for n, each in enumerate(options) for word in ("-e", f"{check} name=t{n} {each}")]
    run = cli_json("run", shared("data/tau-bench/gpt-4o-airline.json.gz"), *words)
    found = {each["name"]: each for each in run["evaluators"]}
    assert [round(found[f"t{n}.match"]["mean"] * 200) for n in range(5)] == [76, 76, 114, 12, 12]
    shares = [(round(found[name]["mean"], 4), found[name]["scored"]) for name in ("t0.recall", "t0.precision")]
    assert shares == [(0.5, 172), (0.3566, 182)]
