"""Runs that stop once their gates are settled."""

import time

import pytest
from judges.provider import CALL_COST, Refuses, Says, judge, verdict
from scoring import builtin, code, finish, records, score, stored_rows, upload
from support import eventually

from marksheet.model.analysis import Gate
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Spending
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Application, RunRequest, Until
from marksheet.service.pairing.stopped import turns_of
from marksheet.service.views import RunView

SAME = builtin("exact_match", "same", actual="output", expected="expected")
UNIT = OutputConfig("continuous", lower=0, upper=1)


def rows(count, right=lambda n: n % 10 > 0, outputs=True):
    return [
        {"id": str(n), "text": f"row {n}", "expected": "yes"} | ({"output": "yes" * right(n)} if outputs else {})
        for n in range(count)
    ]


def number(call):
    return int(call.text.split()[1])


def until(*gates, seed=0):
    return {"until": Until(gates, seed)}


def outcomes(service, run, *gates):
    return [check.outcome for check in service.analysis.gates(run.id, list(gates or run.until.gates))]


def test_a_judge_stops_early_and_resume_asks_just_the_rest(judged, provider):
    provider.script = lambda call: verdict("pass" if number(call) % 10 else "fail")
    run, results = score(judged, rows(200), judge(), **until(Gate("judge", min=0.6)))
    asked = provider.asked()
    assert (run.status, run.shortfall, outcomes(judged, run)) == ("decided", None, ["pass"])
    assert len(asked) == len(results) < 60
    assert max(int(result["id"]) for result in results) > 150
    assert (run.saving.rows, run.saving.cost) == (200 - len(asked), pytest.approx((200 - len(asked)) * CALL_COST))
    assert outcomes(judged, run, Gate("judge", min=0.89, inconclusive="pass")) == ["inconclusive"]
    assert not judged.analysis.gates(run.id, [Gate("judge", min=0.89, inconclusive="pass")])[0].passed

    whole = finish(judged, judged.runs.resume(run.id))
    assert sorted(asked + provider.asked()) == sorted(f"row {n}" for n in range(200))
    summary = whole.series[0].summary
    assert (whole.status, whole.saving, summary.mean, summary.note) == ("completed", None, 0.9, None)
    assert summary.ci == pytest.approx((0.8506, 0.9343), abs=1e-4)


def test_rows_that_answer_sooner_do_not_count_sooner(judged, provider):
    def script(call):
        time.sleep(0 if number(call) % 5 == 0 else 0.02)
        return verdict("pass" if number(call) % 5 == 0 else "fail")

    provider.script = script
    run, results = score(judged, rows(300), judge(), **until(Gate("judge", min=0.7)))
    _, at_once = score(judged, rows(300, lambda n: n % 5 == 0), SAME, **until(Gate("same", min=0.7)))
    assert outcomes(judged, run) == ["fail"]
    assert [each["id"] for each in results] == [each["id"] for each in at_once]


def test_a_round_that_was_cut_short_of_its_last_row_is_finished_before_the_next_look(judged, provider):
    def answer(call):
        return verdict("pass" if number(call) % 5 else "fail")

    def refuse_the_last(call):
        if number(call) != last:
            return answer(call)
        eventually(lambda: judged.runs.get("cut").series[0].summary.done == len(expected) - 1)
        return Refuses(401)

    provider.script = answer
    options = {"spending": Spending(cache=False), **until(Gate("judge", min=0.62), seed=1)}
    undisturbed, expected = score(judged, rows(160), judge(), **options)
    turns = turns_of(RunView(judged._context.db, undisturbed.id))
    last = max((int(each["id"]) for each in expected), key=turns.__getitem__)
    provider.script = refuse_the_last
    run, results = score(judged, None, judge(), name="cut", **options)
    assert (run.status, len(results)) == ("failed", len(expected) - 1)
    provider.script = answer
    run = finish(judged, judged.runs.resume(run.id))
    assert (run.status, records(judged, run)) == ("decided", expected)


def test_generation_and_evaluators_advance_together_and_a_cap_only_pauses(judged, provider, small_blocks):
    provider.script = lambda call: Says("yes" if number(call) % 10 else "no")
    task = Application(Generation("mock/m", (Message("user", "{text}"),)))
    options = {"task": task, "spending": Spending(max_calls=20), **until(Gate("same", min=0.7))}
    run, _ = score(judged, rows(150, outputs=False), SAME, **options)
    assert (run.status, len(provider.calls)) == ("capped", 20)
    run = finish(judged, judged.runs.resume(run.id, drop_caps=True))
    results = records(judged, run)
    assert (run.status, outcomes(judged, run)) == ("decided", ["pass"])
    assert len(provider.calls) == len(results) < 100
    assert all(each["score"] == (int(each["id"]) % 10 > 0) for each in results)
    kept = stored_rows(judged, version=run.version).objects()
    assert [row["id"] for row in kept if "output" in row] == [each["id"] for each in results]
    assert judged.datasets.get("data").version.number == 1

    whole = finish(judged, judged.runs.resume(run.id))
    assert (whole.status, whole.series[0].summary.mean, len(provider.calls)) == ("completed", 0.9, 150)
    assert [row["output"] for row in stored_rows(judged).objects()] == ["yes" if n % 10 else "no" for n in range(150)]


def test_a_python_task_against_a_baseline_and_its_errors_count_as_the_gate_says(service):
    def task(body):
        return Application(Code(f"def evaluate(text):\n    n = int(text.split()[1])\n    return {body}"), concurrency=1)

    score(service, rows(400, outputs=False), SAME, name="main", task=task("'yes' if n % 4 else 'no'"))
    strict, lenient = (Gate("same", baseline="main", tolerance=0.02, errors=each) for each in ("fail", "ignore"))
    for gate, outcome in ((strict, "fail"), (lenient, "pass")):
        run, results = score(service, None, SAME, task=task("'yes' if n % 3 == 0 else 1 / 0"), **until(gate))
        assert (run.status, outcomes(service, run)) == ("decided", [outcome])
        assert run.task.summary.done == len(results) < 300


def test_rows_that_an_earlier_task_failed_on_count_only_in_their_turn(local):
    task = Application(Code("def evaluate(text):\n    return 1 / (int(text.split()[1]) % 20) and 'yes'"), concurrency=1)
    first, _ = score(local, rows(300, outputs=False), SAME, task=task)
    run, results = score(local, None, SAME, selection=Selection(outputs_of=first.id), **until(Gate("same", min=0.6)))
    assert (run.status, outcomes(local, run)) == ("decided", ["pass"])
    assert len(results) < 60


def test_every_gate_must_be_settled_and_a_close_one_takes_all_rows(local):
    clear, close = Gate("same", min=0.5), Gate("same", min=0.895)
    assert score(local, rows(400), SAME, **until(clear))[0].status == "decided"
    for other in (close, Gate("same", max_errors=0)):
        run, results = score(local, None, SAME, **until(clear, other))
        assert (run.status, len(results), outcomes(local, run)) == ("completed", 400, ["pass", "pass"])
        assert run.series[0].summary.note is None


def test_abstentions_and_gaps_in_the_baseline_cannot_pass_early(local):
    mostly_silent = code("def evaluate(id, text):\n    return 1 if int(id) % 4 == 0 else None", output=UNIT)
    run, _ = score(local, rows(200), mostly_silent, **until(Gate("check", min=0.2)))
    assert [(each.condition, each.passed) for each in local.analysis.gates(run.id, list(run.until.gates))][-1] == (
        "abstained at most 50.0%",
        False,
    )
    score(local, rows(100, lambda n: False), SAME, name="main")
    run, _ = score(local, rows(200), SAME, **until(Gate("same", baseline="main", tolerance=0.02)))
    assert (run.status, outcomes(local, run)) == ("decided", ["pass", "fail"])


def test_cases_are_drawn_whole_and_count_once(local):
    trials = [row | {"case": n % 100} for n, row in enumerate(rows(500))]
    by_case, results = score(local, trials, SAME, trial_of="case", **until(Gate("same", min=0.6)))
    cases = {int(each["id"]) % 100 for each in results}
    assert (by_case.status, len(results)) == ("decided", 5 * len(cases))
    # Even if every case passed, fewer would leave a chance above 1 in 40 at a rate of 0.6.
    assert len(cases) >= 8
    with pytest.raises(InvalidInput, match="unit of sampling that it began with"):
        local.runs.set_trial_of(by_case.id, "none")


def test_a_decided_run_never_shows_a_fixed_sample_interval(local):
    data = [row | {"half": n % 2} for n, row in enumerate(rows(400))]
    length = builtin("length", text="text")
    base, _ = score(local, [row | {"output": ""} for row in data], SAME)
    run, results = score(local, data, SAME, length, **until(Gate("same", min=0.6)))
    ids = {each["id"] for each in results}
    fixed, _ = score(local, [row for row in data if row["id"] in ids], SAME)
    early, usual = run.series[0].summary, fixed.series[0].summary
    assert early.mean == usual.mean
    assert 0.6 <= early.ci[0] < usual.ci[0] < usual.ci[1] < early.ci[1]
    assert run.series[1].summary.ci is None
    assert [group.evaluators[0].ci for group in local.analysis.report(run.id, "half").groups] == [early.ci, None, None]
    found, plain = (local.analysis.compare(base.id, each.id).evaluators[0] for each in (run, fixed))
    assert (found.verdict, found.p, found.difference) == ("better", None, plain.difference)
    assert found.ci[0] < plain.ci[0]
    assert outcomes(local, base, Gate("same", baseline=run.id, tolerance=0.02)) == ["fail"]
    later, results = score(local, data, SAME, **until(Gate("same", baseline=run.id, tolerance=0.02)))
    assert (later.status, results, "is decided" in later.reason) == ("failed", [], True)


def test_a_broken_judge_fails_the_run_and_stops_the_task(judged, provider):
    provider.script = lambda call: Says("yes") if call.body["model"] == "m" else Refuses(401)
    task = Application(Generation("mock/m", (Message("user", "{text}"),)))
    run, _ = score(judged, rows(200, outputs=False), judge(model="mock/j"), task=task, **until(Gate("judge", min=0.5)))
    assert (run.status, run.task.summary.done, run.reason[:6]) == ("failed", 16, "judge:")


@pytest.mark.parametrize(
    ("spec", "gates", "message"),
    [
        (SAME, (), "only if it has gates"),
        (SAME, (Gate("other", min=0.5),), "no evaluator of the run"),
        (SAME, (Gate("same", max=80),), "write 0.8"),
        (code("def evaluate(text):\n    return True"), (Gate("check", min=0.5),), "Give the evaluator min and max"),
        (
            code("def evaluate(df):\n    return df.text.rank(pct=True)", output=UNIT),
            (Gate("check", min=0.5),),
            "all rows",
        ),
    ],
)
def test_what_cannot_stop_early_is_refused(local, spec, gates, message):
    with pytest.raises(InvalidInput, match=message):
        local.runs.start(RunRequest("data", upload(local, rows(5)).id, (spec,), **until(*gates)))
    assert local.runs.list() == []


@pytest.mark.parametrize("is_tried", [False, True])
def test_outputs_not_yet_stored_outdate_what_was_made_from_the_old_ones(judged, provider, small_blocks, is_tried):
    score(judged, rows(40, outputs=False), SAME, task=Application(Code("def evaluate(text: str): return 'yes'")))
    score(judged, None, SAME, task=Application(Code("def evaluate(output: str): return output"), output_field="copy"))
    provider.script = lambda call: Says("yes" if number(call) % 4 else "no")
    task = Application(Generation("mock/m", (Message("user", "{text}"),)))
    copied = builtin("exact_match", "copied", actual="copy", expected="expected")
    if is_tried:
        tried = judged.judges.try_task(RunRequest("data", None, (copied,), selection=Selection(rows=8), task=task))
        errors = {each.id: each.results["copied"][0].error for each in tried}
    else:
        run, results = score(judged, None, SAME, copied, task=task, **until(Gate("same", min=0.2)))
        errors = {each["id"]: each["error"] for each in results if each["evaluator"] == "copied"}
        assert run.status == "decided"
    assert {(int(id_) % 4 == 0, error is not None) for id_, error in errors.items()} == {(True, True), (False, False)}
