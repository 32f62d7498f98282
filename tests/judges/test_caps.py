"""Caps hold, and each paid call is counted once, against a provider that keeps its own bill."""

import random
import threading
import time

import pytest
from judges.provider import CALL_COST, DROP, PRICES, Refuses, Says, Sends, in_turn, judge, texts, verdict
from scoring import column, finish, records, score, upload
from support import eventually

from marksheet.client.scoring import Progress, follow
from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import Preview, RunRequest
from marksheet.service import Service


def dollars(prompt, reply):
    return (prompt * PRICES["input_price"] + reply * PRICES["output_price"]) / 1e6


class Billing:
    """A script that bills four characters as a token, and whose replies have the length that `reply` gives a row."""

    def __init__(self, reply=lambda text: 20, seconds=0.0):
        self.reply, self.seconds, self.bill, self._lock = reply, seconds, [], threading.Lock()

    def __call__(self, call):
        prompt, reply = sum(len(each["content"]) for each in call.body["messages"]) // 4, self.reply(call.text)
        with self._lock:
            self.bill.append(dollars(prompt, reply))
        time.sleep(self.seconds)
        return Sends(verdict("pass").body(False) | {"usage": {"prompt_tokens": prompt, "completion_tokens": reply}})


def spent(service, run):
    usages = [each.usage for each in service.runs.get(run.id).executions]
    return sum(each.calls for each in usages), pytest.approx(sum(each.cost for each in usages))


def test_later_rows_that_are_longer_do_not_pass_the_cap(judged, provider):
    provider.script = billing = Billing(lambda text: 1)
    rows = texts(100) + [{"id": f"long {n}", "text": f"{n} " + "word " * 1000} for n in range(500)]
    run, _ = score(judged, rows, judge(), spending=Spending(max_cost=3))
    assert run.status == "capped"
    assert 2.5 < sum(billing.bill) <= 3
    assert spent(judged, run) == (len(billing.bill), sum(billing.bill))


def test_with_a_token_cap_not_even_one_long_reply_passes_the_cap(judged, provider):
    provider.script = billing = Billing(lambda text: 1 if int(text.split()[1]) < 50 else 400)
    score(judged, texts(200), judge(parameters={"max_tokens": 400}), spending=Spending(max_cost=3))
    assert 2.5 < sum(billing.bill) <= 3


def test_replies_longer_than_was_reserved_stop_the_calls_that_are_queued(judged, provider):
    provider.script = billing = Billing(lambda text: 200_000, seconds=0.05)
    run, _ = score(judged, texts(200), judge(), spending=Spending(max_cost=500))
    # A reply costs $200, and the budget has room for three of the length that is reserved at first.
    assert (run.status, len(billing.bill) <= 3) == ("capped", True)


def test_a_first_burst_of_very_long_replies_does_not_pass_the_cap(judged, provider):
    provider.script = billing = Billing(lambda text: 60_000, seconds=0.05)
    score(judged, texts(50), judge(), spending=Spending(max_cost=100))
    assert 60 < sum(billing.bill) <= 100


@pytest.mark.parametrize("seed", range(6))
def test_with_mixed_rows_cancels_and_resumes_the_record_is_the_bill_and_caps_hold(judged, provider, seed):
    chance = random.Random(seed)
    rows = [{"id": str(n), "text": f"{n} " + "word " * chance.choice([1, 1, 30, 1000])} for n in range(120)]
    provider.script = billing = Billing(lambda text: random.Random(text).choice([1, 20, 300]), seconds=0.02)
    by_cost, judges = seed % 2, (judge(), judge("{{text}}!", name="other"))
    # The cheaper start is for calls one at a time, and the dearer for calls side by side.
    cap = chance.choice([2, 30]) if by_cost else 30
    caps = {"max_cost" if by_cost else "max_calls": cap}
    run = judged.runs.start(RunRequest("data", upload(judged, rows).id, judges, spending=Spending(**caps)))
    with Service.open(judged._context.db.url) as other:
        while run.status != "completed":
            if chance.random() < 0.6:
                before = len(billing.bill) + chance.randrange(20)
                eventually(lambda: len(billing.bill) > before or judged.runs.get(run.id).status != "running", 10)  # noqa: B023
                run = judged.runs.cancel(run.id)
                resumer = judged
            else:
                run = finish(judged, run)
                eventually(lambda: spent(judged, run) == (len(billing.bill), sum(billing.bill)), 10)  # noqa: B023
                resumer = chance.choice([judged, other])
            # Near its cap a run has one call in flight, whose reply may be the longest yet.
            assert sum(billing.bill) <= cap + dollars(0, 300) if by_cost else len(billing.bill) <= cap
            cap += chance.choice([0, 4, 12]) if by_cost else chance.choice([0, 40, 90])
            run = resumer.runs.resume(run.id, **dict.fromkeys(caps, cap))
            if resumer is other:
                run = finish(other, run)
    assert spent(judged, run) == (240, sum(billing.bill))
    assert len(provider.calls) == len(records(judged, run)) == 240


def test_calls_in_flight_at_a_cancel_are_counted_traced_and_not_paid_for_again(service, provider):
    service.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
    provider.script = lambda call: verdict("pass") if call.text == "row 0" else provider.hang()
    run = service.runs.start(RunRequest("data", upload(service, texts(6)).id, (judge(),)))
    eventually(lambda: service.runs.get(run.id).executions[0].usage.waiting == 5)
    service.runs.cancel(run.id)
    threading.Timer(0.3, provider.released.set).start()
    usage = follow(service, [service.runs.get(run.id)], Progress())[0].executions[0].usage
    assert (usage.calls, usage.cost) == (6, pytest.approx(6 * CALL_COST))
    assert len(service.judges.traces(run.executions[0].id)) == 6
    run = finish(service, service.runs.resume(run.id))
    assert (run.status, len(provider.calls), spent(service, run)) == ("completed", 6, (6, 6 * CALL_COST))


@pytest.mark.parametrize("fault", ["timeout", "drop"])
def test_calls_without_a_reply_count_against_the_cap(judged, provider, fault):
    def script(call):
        return verdict("pass") if call.text == "row 0" else DROP if fault == "drop" else provider.hang()

    provider.script = script
    run, _ = score(judged, texts(30), judge(timeout=0.5), spending=Spending(max_calls=5))
    usage = run.executions[0].usage
    assert (run.status, usage.calls, usage.unanswered, len(provider.calls)) == ("capped", 1, 4, 5)
    assert (finish(judged, judged.runs.resume(run.id)).status, len(provider.calls)) == ("capped", 5)


def test_refusals_that_cost_nothing_do_not_count(judged, provider):
    provider.script = in_turn(*[Refuses(503, headers={"retry-after-ms": "1"})] * 3, verdict("pass"))
    run, _ = score(judged, texts(4), judge(), spending=Spending(max_calls=4))
    assert (run.status, run.executions[0].usage.retries) == ("completed", 3)


def test_errors_that_a_cap_leaves_untried_are_kept(service, provider):
    service.judges.set_connection(Connection("mock", base_url=provider.url))
    provider.script = lambda call: verdict("pass") if int(call.text.split()[1]) < 4 else Says("Hard to say.")
    run, first = score(service, texts(10), judge(), spending=Spending(max_calls=10))
    provider.script = in_turn(verdict("pass"))
    for cap, errors in ((10, 6), (12, 4), (12, 4)):
        run = finish(service, service.runs.resume(run.id, retry_errors=True, max_calls=cap))
        results = records(service, run)
        assert (run.status, len(results), run.executions[0].summary.errors) == ("completed", 10, errors)
        assert set(column(results, "error")) == set(column(first, "error"))
        assert f"higher --max-calls. Errors that were not retried: {errors}." in run.reason
    run = finish(service, service.runs.resume(run.id, retry_errors=True, max_calls=16))
    assert (run.reason, run.executions[0].summary.scored, len(provider.calls)) == (None, 10, 16)


def test_errors_that_a_cancel_leaves_untried_are_kept(service, provider):
    service.judges.set_connection(Connection("mock", base_url=provider.url))
    provider.script = lambda call: verdict("pass") if int(call.text.split()[1]) < 4 else Says("Hard to say.")
    run, first = score(service, texts(10), judge())
    provider.script = lambda call: verdict("pass") if call.text == "row 4" else provider.hang()
    service.runs.resume(run.id, retry_errors=True)
    eventually(lambda: service.runs.get(run.id).executions[0].summary.scored == 5)
    run = service.runs.cancel(run.id)
    results = records(service, run)
    assert (len(results), run.executions[0].summary.errors) == (10, 5)
    assert set(column(results, "error")) == set(column(first, "error"))
    assert "cancelled. Errors that were not retried: 5." in run.reason
    provider.released.set()
    run = finish(service, service.runs.resume(run.id, retry_errors=True))
    assert (run.reason, column(records(service, run), "label")) == (None, ["pass"] * 10)


def test_a_previews_calls_are_counted_and_priced(judged, provider):
    score(judged, texts(2), judge())
    provider.script = lambda call: {"row 0": verdict("pass"), "row 1": Says("Hm."), "row 2": Refuses(400)}[call.text]
    results = judged.runs.preview(Preview(judge(repeats=2), objects=tuple(texts(3))))
    assert [each.cost for each in results] == pytest.approx([2 * CALL_COST, 2 * CALL_COST, 0])
    metrics = judged.upkeep.metrics()
    assert (metrics.judge_calls, metrics.judge_dollars) == (6, pytest.approx(6 * CALL_COST))
