"""A verdict is paid for once, and a run spends no more than it may."""

import subprocess
import sys

import pytest
from judges.provider import CALL_COST, PRICES, TOKENS_IN, TOKENS_OUT, Says, in_turn, judge, texts, verdict
from scoring import column, counts, finish, records, score, upload
from support import eventually, write_jsonl

from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection, Spending
from marksheet.model.remedies import worded
from marksheet.model.runs import RunRequest


def test_only_rows_that_changed_are_asked_again(service, provider):
    service.judges.set_connection(Connection("mock", base_url=provider.url))
    provider.script = in_turn(verdict("pass", "A null \0 too."))
    rows = texts(200)
    _, first = score(service, rows, judge())
    assert len(provider.asked()) == 200
    run, second = score(service, rows, judge())
    assert (provider.asked(), run.executions[0].usage.cached, run.executions[0].usage.cost) == ([], 200, 0)
    assert sorted(second, key=str) == sorted(first, key=str)
    rows[7]["text"], rows[150]["text"] = "new", "newer"
    score(service, rows, judge())
    assert provider.asked() == ["new", "newer"]


def test_whatever_could_change_a_verdict_is_asked_anew(judged, provider):
    score(judged, texts(1), judge())
    for calls, spec in [
        (0, judge(name="renamed", timeout=5)),
        (1, judge("{{text}}?")),
        (1, judge(model="mock/other")),
        (1, judge(parameters={"temperature": 0})),
        (1, judge(labels=("pass", "poor"))),
        (2, judge(repeats=3)),
    ]:
        provider.asked()
        score(judged, None, spec)
        assert len(provider.calls) == calls


def test_equal_rows_share_a_call_unless_the_cache_is_off(judged, provider):
    rows = [{"id": str(n), "text": "same"} for n in range(20)]
    score(judged, rows, judge())
    assert len(provider.asked()) == 1
    score(judged, None, judge(), spending=Spending(cache=False))
    assert len(provider.asked()) == 20
    assert judged.judges.clear_cache() == 1
    score(judged, None, judge())
    assert len(provider.asked()) == 1


def test_after_a_kill_only_the_calls_in_flight_are_repeated(judged, provider):
    provider.script = lambda call: verdict("pass") if int(call.text.split()[1]) < 40 else provider.hang()
    write_jsonl("rows.jsonl", texts(100))
    evaluator = "judge model=mock/m prompt={{text}} labels=pass:1,fail:0"
    command = [sys.executable, "-m", "marksheet", "run", "rows.jsonl", "--no-cache", "--url", "local.db", "-e"]
    with subprocess.Popen([*command, evaluator], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: [run for run in judged.runs.list() if run.executions[0].summary.done == 40])
        finally:
            process.kill()
    provider.script = in_turn(verdict("pass"))
    eventually(lambda: judged.runs.get(1).status == "unknown")
    provider.asked()
    run = finish(judged, judged.runs.resume(1))
    assert provider.asked() == [f"row {n}" for n in range(40, 100)]
    assert sorted(map(int, column(records(judged, run), "id"))) == list(range(100))
    assert run.executions[0].usage.calls == 100


@pytest.mark.parametrize(
    ("low", "high", "flag"),
    [
        (Spending(max_calls=10), Spending(max_calls=25), "--max-calls"),
        (Spending(max_cost=10.5 * CALL_COST), Spending(max_cost=25.5 * CALL_COST), "--max-cost"),
    ],
)
def test_a_cap_is_shared_by_a_runs_judges_and_can_be_raised(judged, provider, low, high, flag):
    run, results = score(judged, texts(30), judge(), judge("{{text}}!", name="other"), spending=low)
    assert (run.status, len(provider.calls), len(results)) == ("capped", 10, 10)
    assert flag in worded(run.executions[0].reason, "command")
    for spending, calls in ((Spending(), 10), (high, 25), (Spending(max_cost=100, max_calls=100), 60)):
        run = finish(judged, judged.runs.resume(run.id, max_cost=spending.max_cost, max_calls=spending.max_calls))
        assert len(provider.calls) == len(records(judged, run)) == calls
    assert run.status == "completed"
    assert sum(each.usage.cost for each in run.executions) == pytest.approx(60 * CALL_COST)


def test_a_cap_keeps_every_row_whose_repeats_were_paid_for(judged, provider):
    _, results = score(judged, texts(9), judge(repeats=3), spending=Spending(False, max_calls=12))
    assert (len(provider.calls), len(results)) == (12, 4)


def test_an_unknown_price_is_not_zero_and_cannot_be_capped(judged, provider):
    judged.judges.set_connection(Connection("mock", base_url=provider.url))
    usage = score(judged, texts(2), judge())[0].executions[0].usage
    assert (usage.cost, usage.input_tokens, usage.output_tokens) == (None, 2 * TOKENS_IN, 2 * TOKENS_OUT)
    with pytest.raises(InvalidInput, match="price of mock/m is unknown"):
        score(judged, None, judge(), spending=Spending(max_cost=1))


def test_calls_whose_tokens_are_not_counted_cannot_slip_past_a_cap(judged, provider):
    provider.script = in_turn(Says("pass", counted=False))
    run, _ = score(judged, texts(30), judge(), spending=Spending(max_cost=1))
    run = finish(judged, judged.runs.resume(run.id))
    assert len(provider.calls) == 2
    assert "did not count" in run.executions[0].reason


def test_a_listed_model_has_a_price(local, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    run, _ = score(local, texts(1), judge(model="openai/gpt-4o-mini", parameters={"max_tokens": 50}))
    assert run.executions[0].usage.cost == pytest.approx((TOKENS_IN * 0.15 + TOKENS_OUT * 0.6) / 1e6)
    assert "max_completion_tokens" in provider.calls[0].body


def test_an_estimate_calls_nothing_stores_nothing_and_counts_exactly(service, provider):
    service.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
    rows = [*texts(10), {"id": "twin", "text": "row 9"}, {"id": "empty"}]

    def estimate():
        before, request = counts(service), RunRequest("data", upload(service, rows).id, (judge(repeats=2),))
        [found] = service.judges.estimate(request)
        assert (counts(service), provider.calls) == (before, [])
        return found

    assert estimate().calls == 20
    score(service, texts(4), judge())
    provider.asked()
    found = estimate()
    assert (found.rows, found.errors, found.calls, found.cached) == (12, 1, 16, 6)
    assert found.cost > 0
    score(service, rows, judge(repeats=2))
    assert len(provider.asked()) == 16
    assert (estimate().calls, estimate().cost) == (0, 0)
