"""What goes wrong between a judge and its provider, on both protocols."""

import pytest
from judges.provider import CALL_COST, CUT_OFF, DROP, TRICKLE, Refuses, Says, answered, in_turn, judge, texts, verdict
from scoring import column, finish, publish, records, score, upload
from support import eventually

from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Preview, RunRequest


@pytest.fixture(params=["openai", "anthropic"])
def protocol(request):
    return request.param


def test_a_request_asks_for_a_schema_and_sets_no_temperature(judged, provider, protocol):
    score(judged, texts(1), judge())
    [body] = [call.body for call in provider.calls]
    asked = body["output_config"]["format"] if protocol == "anthropic" else body["response_format"]["json_schema"]
    assert list(asked["schema"]["properties"]) == ["explanation", "label"]
    assert asked["schema"]["properties"]["label"]["enum"] == ["pass", "fail"]
    assert asked["schema"]["additionalProperties"] is False
    assert '"pass", "fail"' in body.get("system", body["messages"][0]["content"])
    assert (body["model"], "temperature" in body) == ("m", False)
    assert body.get("max_tokens") == (8000 if protocol == "anthropic" else None)


def test_a_field_of_an_object_is_rendered(judged, provider):
    score(judged, [{"output": {"answer": "<Paris> & {{output}}"}}], judge("Is {{output.answer}} right?"))
    assert provider.asked() == ["Is <Paris> & {{output}} right?"]


def test_only_the_mapped_value_is_sent_in_preview_and_execution(judged, provider):
    row, spec = {"o": {"s": "A", "label": "B"}}, judge(paths={"text": "$.o.s"})
    assert judged.judges.render(Preview(spec, objects=(row,)))[0].messages[-1].content == "A"
    assert provider.calls == []
    assert judged.runs.preview(Preview(spec, objects=(row,)))[0].label == "pass"
    score(judged, [row], spec)
    assert provider.asked() == ["A", "A"]


def test_a_path_that_finds_nothing_or_is_malformed_makes_no_call(judged, provider):
    rows = [{"m": ["x", "y"]}]
    for path in ("$.nope", "$.a["):
        with pytest.raises(InvalidInput, match=path[2:3]):
            score(judged, rows, judge(paths={"text": path}))
    score(judged, rows, judge(paths={"text": "$.m[-1]"}))
    assert provider.asked() == ["y"]


def test_rows_that_lack_the_field_are_errors_and_the_rest_are_scored(judged, provider):
    run, _ = score(judged, [{"id": f"x{n}"} for n in range(5)] + texts(3), judge())
    summary = run.executions[0].summary
    assert (run.status, summary.errors, summary.scored, len(provider.calls)) == ("completed", 5, 3, 3)


def test_labels_match_whole_and_ignore_case(judged, provider):
    answers = Says("unsafe"), verdict("unsafe", "close to safe"), verdict("SAFE"), Says('```json\n{"label":"safe"}```')
    _, results = answered(judged, provider, *answers, labels=("safe", "unsafe"))
    assert [(each["label"], each["score"]) for each in results] == [("unsafe", 0)] * 2 + [("safe", 1)] * 2


def test_what_is_not_one_verdict_is_an_error_that_is_paid_for_and_not_cached(judged, provider):
    cases = [
        (Says('{"label": "pa', "cap"), "`max_tokens`"),
        (Says('{"label": "pass"}', "cap"), "`max_tokens`"),
        (Says("Hard to say."), "unreadable"),
        (Says('{"explanation": "hmm"}'), "unreadable"),
        (Says('{"label": "pass", "label": "fail"}'), "more than one"),
        (Says('{"label": "pass"} {"label": "fail"}'), "unreadable"),
        (Says("cut \ud83d"), "unreadable"),
        (verdict("passable"), "not offered"),
        (Says("", "refused"), "refused" if provider.protocol == "anthropic" else "filter"),
    ]
    for cached in (0, 1):
        execution, results = answered(judged, provider, *(answer for answer, _ in cases), verdict("pass"))
        for result, (_, words) in zip(results, cases):
            assert (result["score"], result["label"]) == (None, None)
            assert words in result["error"]
        assert (execution.summary.mean, execution.usage.cached) == (1, cached)
        assert execution.usage.cost == pytest.approx((len(cases) + 1 - cached) * CALL_COST)
    assert "Hard to say." in judged.judges.traces(execution.id, datapoint_id="2")[0].reply


def test_half_a_character_in_a_row_and_in_an_explanation_keeps_the_verdict(judged, provider):
    provider.script = in_turn(verdict("pass", "cut \ud83d"))
    _, [result] = score(judged, [{"text": "cut \ud83d"}], judge())
    assert (result["label"], result["rationale"][:4]) == ("pass", "cut ")


def test_retry_after_is_obeyed(judged, provider):
    provider.script = in_turn(Refuses(429, headers={"Retry-After": "2"}), verdict("pass"))
    run, results = score(judged, texts(1), judge())
    first, second = provider.calls
    assert second.at - first.at >= 2
    assert (column(results, "label"), run.executions[0].usage.calls) == (["pass"], 1)


def test_passing_failures_are_retried(judged, provider):
    failures = [DROP, CUT_OFF, *(Refuses(status) for status in (408, 409, 500, 503, 529))]
    scripts = {f"row {n}": in_turn(failure, verdict("pass")) for n, failure in enumerate(failures)}
    provider.script = lambda call: scripts[call.text](call)
    _, results = score(judged, texts(len(failures)), judge())
    assert column(results, "label") == ["pass"] * len(failures)


def test_a_failure_of_one_row_stops_no_other(judged, provider):
    failures = Refuses(400, "bad character for this model"), Refuses(400, "prompt is too long"), Refuses(413)
    always = Refuses(500, headers={"retry-after-ms": "1"})
    for cached in (0, 1):
        execution, results = answered(judged, provider, *failures, always, verdict("pass"))
        assert (execution.status, execution.usage.cached) == ("completed", cached)
        assert column(results, "label") == [None] * 4 + ["pass"]


@pytest.mark.parametrize(
    "refusal",
    [
        Refuses(429, "insufficient_quota"),
        Refuses(400, "temperature is not supported"),
        Refuses(400, "nobody can tell why"),
        Refuses(401, "bad key"),
        Refuses(429, "come back tomorrow", {"Retry-After": "86400"}),
    ],
    ids=lambda refusal: refusal.message,
)
def test_a_general_failure_stops_early_with_its_reason_and_resumes(judged, provider, refusal):
    provider.script = in_turn(refusal)
    run, results = score(judged, texts(60), judge())
    assert (run.status, results) == ("failed", [])
    assert refusal.message in run.executions[0].reason
    assert len(provider.calls) < 40
    provider.script = in_turn(verdict("pass"))
    run = finish(judged, judged.runs.resume(run.id))
    assert (run.status, run.executions[0].summary.scored) == ("completed", 60)


def test_a_judge_that_never_gives_a_verdict_is_not_paid_to_the_end(judged, provider):
    provider.script = in_turn(Says("", "cap"))
    run, _ = score(judged, texts(1000), judge())
    assert "`max_tokens`" in run.executions[0].reason
    assert len(provider.calls) < 500


def test_the_deadline_is_for_the_whole_call(judged, provider):
    provider.script = lambda call: TRICKLE if call.text == "row 2" else verdict("pass")
    run = judged.runs.start(RunRequest("data", upload(judged, texts(3)).id, (judge(timeout=1.2),)))
    eventually(lambda: len(records(judged, run)) >= 2)
    *earlier, last = records(judged, finish(judged, run))
    assert column(earlier, "label") == ["pass", "pass"]
    assert "time limit of 1.2 s" in last["error"]


def test_repeats_are_averaged_and_disagreement_is_counted(judged, provider):
    provider.script = in_turn(verdict("pass"), verdict("fail"), verdict("pass"))
    run, [result] = score(judged, texts(1), judge(repeats=3))
    usage = run.executions[0].usage
    assert (len(provider.calls), result["score"], result["label"]) == (3, pytest.approx(2 / 3), "pass")
    assert (usage.repeated, usage.disagreed) == (1, 1)


def test_a_slow_call_blocks_no_upload_and_can_be_cancelled(judged, provider):
    provider.script = lambda call: provider.hang()
    run = judged.runs.start(RunRequest("data", upload(judged, texts(1)).id, (judge(),)))
    eventually(lambda: provider.calls)
    publish(judged, texts(5), "other")
    assert judged.runs.get(run.id).status == "running"
    assert judged.runs.cancel(run.id).status == "cancelled"
