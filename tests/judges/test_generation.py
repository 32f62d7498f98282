"""A prompt and a model as a run's task."""

import json
import threading

import pytest
from judges.provider import CALL_COST, TOKENS_IN, TOKENS_OUT, Says, Sends, judge, texts, verdict
from scoring import builtin, code, column, counts, finish, publish, stored_rows, upload
from scoring import score as unordered

from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Spending
from marksheet.model.runs import Application, RunRequest

SHOUTS = code("def evaluate(output, text): return output == text.upper()")
ANY = code("def evaluate(latency: float): return 1")


def task(prompt="{text}", output_field=None, concurrency=None, **settings):
    messages = (Message("user", prompt),) if prompt else ()
    return Application(Generation("mock/m", messages, **settings), output_field=output_field, concurrency=concurrency)


def score(*given, **options):
    run, results = unordered(*given, **options)
    return run, sorted(results, key=lambda result: result["id"])


def shout(call):
    return verdict("pass") if "response_format" in call.body else Says(call.text.upper())


def outputs(service, run):
    return stored_rows(service, version=run.version).objects()


def test_outputs_are_stored_scored_traced_and_paid_for_once(judged, provider):
    provider.script, rows = shout, texts(4)
    run, results = score(judged, rows, SHOUTS, task=task())
    assert (run.status, column(results, "score"), run.task.usage.calls) == ("completed", [1] * 4, 4)
    first = outputs(judged, run)
    assert first[0] == rows[0] | {
        "output": "ROW 0",
        "reasoning": None,
        "input_tokens": TOKENS_IN,
        "output_tokens": TOKENS_OUT,
        "cost": CALL_COST,
        "latency": first[0]["latency"],
    }
    (trace,) = judged.judges.traces(run.task.id, 2)
    assert trace.messages == (Message("user", "row 2"),)
    assert "ROW 2" in trace.reply

    provider.asked()
    rows[3]["text"] = "other"
    again, _ = score(judged, rows, SHOUTS, task=task())
    assert provider.asked() == ["other"]
    assert outputs(judged, again)[:3] == first[:3]
    assert (again.task.usage.cost, again.task.summary.cost) == pytest.approx((CALL_COST, 4 * CALL_COST))

    by_code, _ = score(judged, None, ANY, task=Application(Code("def evaluate(text: str): return text")))
    assert list(outputs(judged, by_code)[0]) == ["id", "text", "output", "latency"]


def test_a_cap_holds_and_a_resume_pays_only_for_the_rest(judged, provider):
    provider.script = shout
    run, _ = score(judged, texts(5), SHOUTS, task=task(), spending=Spending(max_calls=2))
    assert (run.status, len(provider.asked())) == ("capped", 2)
    run = finish(judged, judged.runs.resume(run.id, max_calls=5))
    assert (run.status, run.executions[0].summary.mean, len(provider.asked())) == ("completed", 1, 3)


def test_a_reply_that_is_cut_refused_or_empty_is_an_error_until_it_is_retried(judged, provider):
    said = [Says("RO", "cap"), Says("", "refused"), Says(" "), Says("<think>so"), Says("<think>hm</think>\nROW 4")]
    provider.script = lambda call: said[int(call.text[-1])]
    run, results = score(judged, texts(5), SHOUTS, task=task())
    for error, part in zip(column(results, "error"), ["cut short", "withheld", "is empty.", "the model reasoned"]):
        assert part in error
    assert run.task.summary.cost == pytest.approx(5 * CALL_COST)
    provider.script = shout
    run = finish(judged, judged.runs.resume(run.id, retry_errors=True))
    found = [(row["output"], row["reasoning"], row["cost"]) for row in outputs(judged, run)]
    assert found == [(f"ROW {n}", "hm" if n == 4 else None, CALL_COST) for n in range(5)]


def test_trials_are_separate_calls_and_concurrency_holds(judged, provider):
    rows, busy = [{"id": str(n), "case": "a", "text": "same"} for n in range(4)], threading.Lock()

    def alone(call):
        if not busy.acquire(blocking=False):
            return Says("crowded")
        provider.released.wait(0.02)
        busy.release()
        return shout(call)

    provider.script = alone
    for trial_of, calls in [(None, 1), ("case", 4), ("case", 0)]:
        _, results = score(judged, rows, SHOUTS, task=task(concurrency=1), trial_of=trial_of)
        assert (len(provider.asked()), column(results, "score")) == (calls, [1] * 4)


def test_a_schema_gives_a_parsed_output_that_fits_it(judged, provider):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    provider.script = lambda call: Says(['```json\n{"n": 1}\n```', '{"n": "x"}', "one"][int(call.text[-1])])
    run, results = score(judged, texts(3), ANY, task=task(schema=schema))
    assert provider.calls[0].body["response_format"]["json_schema"] == {
        "name": "reply",
        "strict": False,
        "schema": schema,
    }
    assert outputs(judged, run)[0]["output"] == {"n": 1}
    assert "does not fit the schema" in results[1]["error"]
    assert "is not JSON" in results[2]["error"]


ARGUMENTS, SHAPE = {"city": "Oslo"}, {"type": "object", "properties": {"city": {"type": "string"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)}}
USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS}
CHAT = {
    "openai": [
        {"role": "user", "content": "Rain {here}?"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "wet"},
    ],
    "anthropic": [
        {"role": "user", "content": "Rain {here}?"},
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "wet"}]},
    ],
}
TOOLS = {
    "openai": {"type": "function", "function": {"name": "weather", "parameters": SHAPE}},
    "anthropic": {"name": "weather", "input_schema": SHAPE},
}
CALLS_A_TOOL = {
    "openai": {"choices": [{"message": {"content": None, "tool_calls": [CALL]}, "finish_reason": "tool_calls"}]},
    "anthropic": {"content": [USE], "stop_reason": "tool_use"},
}


@pytest.mark.parametrize(("protocol", "other"), [("openai", "anthropic"), ("anthropic", "openai")])
def test_a_conversation_and_tools_in_either_form_reach_either_protocol(judged, provider, protocol, other):
    provider.script = lambda call: Sends(CALLS_A_TOOL[protocol])
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}]
    answered = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    rows = [{"chat": chat} for chat in (CHAT[other], picture, answered, CHAT[other][:2], "hello")]
    run, results = score(judged, rows, ANY, task=task(None, conversation="chat", tools=(TOOLS[other],)))
    (call,) = provider.calls
    assert (call.body["messages"], call.body["tools"]) == (CHAT[protocol], [TOOLS[protocol]])
    assert outputs(judged, run)[0]["tool_calls"] == [{"name": "weather", "arguments": ARGUMENTS}]
    for error, part in zip(column(results, "error")[1:], ["attachment", "ends with", "lacks its result", "a list of"]):
        assert part in error


def test_what_could_not_work_is_refused_before_any_call(judged, provider):
    rows = [{"text": "a", "reasoning": "the reference's"}]
    for refused, part in [
        (task(), "'reasoning' of its own"),
        (task("{txet}", "answer"), "txet"),
        (task("Hello.", "answer"), "nothing of a row"),
        (task("{{text}} {text}", "answer"), "Mustache"),
        (task(None, "answer"), "needs a prompt"),
        (task(output_field="answer", schema={"type": 3}), "not a valid JSON Schema"),
        (task(output_field="answer", tools=({"description": "d"},)), "needs a name"),
        (task(output_field="answer", parameters={"stream": True}), "'stream'"),
    ]:
        with pytest.raises(InvalidInput, match=part):
            score(judged, rows, ANY, task=refused)
    assert not provider.calls
    run, _ = score(
        judged, rows, builtin("exact_match", actual="answer", expected="text"), task=task("{text}", "answer")
    )
    (row,) = outputs(judged, run)
    assert (row["reasoning"], row["answer_reasoning"], row["answer_cost"]) == ("the reference's", None, CALL_COST)


def test_an_estimate_covers_the_judges_after_a_generation(judged, provider):
    provider.script, generating, judging = shout, task(parameters={"max_tokens": 50}), judge("{{output}}")
    score(judged, texts(2), judging, task=generating)
    provider.asked()
    request = RunRequest("data", upload(judged, [*texts(5), {"id": "none"}]).id, (judging,), task=generating)
    made, scored = judged.judges.estimate(request)
    assert [(each.name, each.calls, each.cached, each.errors, each.unmade) for each in (made, scored)] == [
        ("task", 3, 2, 1, 0),
        ("judge", 3, 2, 1, 3),
    ]
    # Three replies of 10 to 50 tokens at a tenth of a cent each, and a token of prompt for each.
    assert made.cost_range == pytest.approx((0.0303, 0.1503))
    assert scored.cost_range[0] < scored.cost < scored.cost_range[1]
    assert not provider.calls


def test_a_try_scores_a_few_outputs_and_stores_no_run(judged, provider):
    provider.script = lambda call: Says("") if call.text == "row 1" else shout(call)
    publish(judged, texts(5))
    request = RunRequest("data", None, (SHOUTS, judge("{{output}}")), selection=Selection(rows=3), task=task())
    tried = judged.judges.try_task(request)
    assert [each.messages[0].content for each in tried] == ["row 0", "row 1", "row 2"]
    assert [(each.output, each.error, each.cost) for each in tried] == [
        ("ROW 0", None, CALL_COST),
        (None, "The reply is empty.", CALL_COST),
        ("ROW 2", None, CALL_COST),
    ]
    assert {name: (own.id, own.score) for name, (own,) in tried[2].results.items()} == {
        "check": ("2", 1),
        "judge": ("2", 1),
    }
    assert provider.asked() == ["ROW 0", "ROW 2", "row 0", "row 1", "row 2"]
    assert "runs" not in counts(judged)
