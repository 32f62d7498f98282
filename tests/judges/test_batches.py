"""Calls at half price, against a provider that has both batch APIs. Nothing is sent twice or counted twice."""

import json
import os
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from judges.batch_provider import UNMADE, Batch, providing_batches
from judges.provider import CALL_COST, DROP, PRICES, Refuses, Says, in_turn, judge, texts, verdict
from msgspec import structs
from scoring import builtin, column, finish, publish, records, score, stored_rows, upload
from support import eventually

import marksheet
from marksheet.cli.views.variants import report
from marksheet.engine.runs import worker
from marksheet.llm.batching import batcher, courier
from marksheet.llm.protocols.batches import AnthropicBatches, OpenAiBatches
from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.evaluators import Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import Application, RunRequest
from marksheet.service import Service
from marksheet.store.columns import now

HALF, BATCH = CALL_COST / 2, Spending(batch=True)
both = pytest.mark.parametrize("protocol", ["openai", "anthropic"])


@pytest.fixture
def provider(protocol, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_PAUSE", 0.005)
    monkeypatch.setattr(batcher, "QUIET_SECONDS", 0.03)
    with providing_batches(protocol) as running:
        running.script = lambda call: verdict("pass" if int(call.text.split()[1]) % 2 else "fail")
        yield running


def start(service, count, spending=BATCH):
    return service.runs.start(RunRequest("data", upload(service, texts(count)).id, (judge(),), spending=spending))


def sent(service, provider, count, spending=BATCH):
    """A run whose batch has been accepted, and has not ended."""
    provider.on_create = provider.keep
    run = start(service, count, spending)
    eventually(lambda: stored_ids(service))
    provider.on_create = provider.complete
    return run


def stored_ids(service):
    with service._context.db.read() as tx:
        return courier.batches.provider_ids(tx)


def spent(run):
    usage = run.executions[0].usage
    assert (usage.batched, usage.presumed_cost) == (0, pytest.approx(0))
    return run.status, usage.calls, pytest.approx(usage.cost)


def paid(count):
    """For one ordinary call, and the rest in batches."""
    return "completed", count, CALL_COST + (count - 1) * HALF


def resumed(service, run, **options):
    return finish(service, service.runs.resume(run.id, **options))


@both
def test_one_ordinary_call_goes_first_and_the_rest_cost_half(judged, provider):
    run, results = score(judged, [*texts(6), {"id": "twin", "text": "row 5"}], judge(), spending=BATCH)
    assert column(results, "label") == ["fail", "pass"] * 3 + ["pass"]
    assert (provider.asked(), provider.sizes, spent(run)) == (["row 0"], [5], paid(6))
    costs = [trace.cost or 0 for trace in judged.judges.traces(run.executions[0].id)]
    assert sum(costs) == pytest.approx(run.executions[0].usage.cost)
    again, _ = score(judged, None, judge())
    assert (again.executions[0].usage.cached, provider.asked()) == (7, [])


def test_wrong_settings_send_no_batch(judged, provider):
    provider.script = in_turn(Refuses(401, "Wrong key"))
    run = finish(judged, start(judged, 9))
    assert (run.status, len(provider.calls), provider.batches) == ("failed", 1, [])


@both
def test_batches_are_split_at_the_limits(judged, provider, monkeypatch):
    for api in OpenAiBatches, AnthropicBatches:
        monkeypatch.setattr(api, "MOST_CALLS", 4)
        monkeypatch.setattr(api, "MOST_BYTES", 20_000)
    rows = texts(7) + [{"id": str(n), "text": f"row {n} " + "x" * size} for n, size in [(7, 15_000), (8, 15_000)]]
    provider.script = in_turn(Says(verdict("pass").text, counted=False))
    run, results = score(judged, [*rows, {"id": "9", "text": "x" * 30_000}], judge(), spending=BATCH)
    assert (provider.sizes, run.executions[0].usage.calls) == ([4, 3, 1], 9)
    assert "do not fit in a batch" in results[9]["error"]


@both
def test_only_what_expired_or_failed_for_a_while_is_sent_again(judged, provider):
    good = verdict("pass")
    scripts = [good], [good], [UNMADE, good], [Refuses(500), good], [Refuses(400, "Bad row"), good], [Says("?"), good]
    answers = [in_turn(*each) for each in (*scripts, [Refuses(500, "Down")])]
    provider.script = lambda call: answers[int(call.text.split()[1])](call)
    provider.on_create = lambda batch: provider.keep(batch) or provider.end(batch, "expired")
    run, results = score(judged, texts(7), judge(), spending=BATCH)
    assert [batch.texts for batch in provider.batches[1:]] == [["row 2", "row 3", "row 6"], ["row 6"]]
    assert (column(results, "label"), spent(run)) == (["pass"] * 4 + [None] * 3, paid(5))
    run = resumed(judged, run, retry_errors=True)
    assert (provider.batches[3].texts, spent(run)) == (["row 4", "row 5", "row 6"], paid(7))


@pytest.mark.parametrize(("status", "told"), [("expired", "expired before"), ("cancelled", "cancelled at the")])
def test_a_batch_that_came_to_nothing_stops_the_step_until_it_is_resumed(judged, provider, status, told):
    provider.on_create = lambda batch: provider.keep(batch) or provider.end(batch, status, 0)
    run = finish(judged, start(judged, 4))
    assert (told in run.reason, provider.sizes) == (True, [3])
    provider.on_create = provider.complete
    assert spent(resumed(judged, run)) == paid(4)


def test_a_batch_too_large_for_the_accounts_queue_is_halved(judged, provider):
    def limited(batch):
        provider.complete(batch)
        if len(batch.requests) > 2:
            batch.status, batch.rejection = "failed", {"code": "token_limit_exceeded", "message": "Enqueued limit"}

    provider.on_create = limited
    assert (spent(finish(judged, start(judged, 5))), provider.sizes) == (paid(5), [4, 2, 2])


def test_a_provider_without_batches_is_named_and_costs_one_call(judged, provider):
    provider.on_create = lambda batch: Refuses(404, "Not found")
    run = finish(judged, start(judged, 4))
    assert ("batch API was not found" in run.reason, spent(run)) == (True, ("failed", 1, CALL_COST))


@both
def test_a_cancel_reaches_the_provider_and_a_resume_keeps_what_was_made(judged, provider):
    run, provider.made_before_cancel = sent(judged, provider, 6), 2
    assert judged.runs.cancel(run.id).executions[0].usage.batched in (5, 0)
    assert provider.batches[0].status == "cancelled"
    assert (spent(resumed(judged, run)), provider.sizes) == (paid(6), [5, 3])


def test_nothing_does_away_with_a_run_whose_batch_goes_on(url, provider, monkeypatch):
    with Service.open(url) as service:
        service.judges.set_connection(Connection("mock", provider.protocol, provider.url, **PRICES))
        run = sent(service, provider, 3)
        for remove in (
            lambda: service.datasets.delete("data", force=True),
            lambda: service.links.detach([run.executions[0].link_id]),
        ):
            with pytest.raises(Conflict, match="Run 1 has batches at a provider"):
                remove()
        service.judges.delete_connection("mock")
        with pytest.raises(Conflict, match="goes on at the provider"):
            service.runs.cancel(run.id)
        assert service.upkeep.prune(keep=0, dry_run=True).runs == []
        with monkeypatch.context() as later:
            later.setattr(courier.batches, "now", lambda: now() + timedelta(days=2))
            assert service.upkeep.prune(keep=0, dry_run=True).runs == [run.id]
        service.judges.set_connection(Connection("mock", provider.protocol, provider.url, **PRICES))
        service.runs.cancel(run.id)
        service.datasets.delete("data", force=True)
        assert (provider.batches[0].status, service.datasets.list()) == ("cancelled", [])


def test_the_sdk_sends_batches_and_their_outputs_can_be_scored_again(provider):
    with marksheet.connect("sdk.db"):
        provider.script = in_turn(Says("Yes"))
        marksheet.set_connection("mock", provider.url, **PRICES)
        length, options = "length text=@output", {"task": marksheet.generate("mock/m", "{text}"), "batch": True}
        Path("gated.toml").write_text('[[evaluator]]\nuse = "length"\n[[gate]]\nevaluator = "length"\nmin = 1')
        with pytest.raises(InvalidInput, match="a batch is paid for at once"):
            marksheet.run(texts(3), "gated.toml", until_decided=True, **options)
        run = marksheet.run(texts(3), length, dataset="data", trials=2, **options)
        assert (len(provider.calls), provider.sizes) == (1, [5])
        assert marksheet.run(run, length).summary().iloc[0]["scored"] == 6
    with Service.open("sdk.db") as service:
        made = [version.source for version in service.datasets.versions("data")]
    assert made[1:] == ["2 trials of version 1", "version 2 with the outputs of run 1"]


def test_another_process_collects_what_one_has_sent_even_without_the_cache(url, provider):
    with Service.open(url) as first:
        first.judges.set_connection(Connection("mock", provider.protocol, provider.url, **PRICES))
        run = sent(first, provider, 5, Spending(cache=False, batch=True))
    provider.end(provider.batches[0])
    with Service.open(url) as second:
        assert (spent(resumed(second, run)), provider.sizes, len(provider.calls)) == (paid(5), [4], 1)


def test_a_second_run_is_not_held_up_by_the_first_and_shares_its_batch(judged, provider, monkeypatch):
    monkeypatch.setattr(worker, "RUNS_AT_ONCE", 1)
    first = sent(judged, provider, 4)
    assert score(judged, None, builtin("length", text="text"))[0].status == "completed"
    second = start(judged, 4)
    threading.Timer(0.3, provider.end, provider.batches).start()
    assert (spent(finish(judged, first)), spent(finish(judged, second))) == (paid(4), ("completed", 0, 0))
    assert provider.sizes == [3]


@both
def test_a_batch_whose_answer_was_lost_is_found_among_others(judged, provider):
    def accept_silently(batch):
        provider.complete(batch)
        provider.complete(Batch("foreign", {f"other-{n}": body for n, body in enumerate(batch.requests.values())}))
        return DROP

    provider.on_create = accept_silently
    assert (spent(finish(judged, start(judged, 4))), provider.sizes) == (paid(4), [3, 3])


@both
def test_a_batch_that_cannot_be_found_is_not_sent_again_unasked(judged, provider):
    tries = []
    provider.on_create = lambda batch: tries.append(batch) or Refuses(500)
    run = finish(judged, start(judged, 4))
    assert (run.status, "Nothing was sent again" in run.reason, len(tries)) == ("failed", True, 1)
    provider.on_create = provider.complete
    run = resumed(judged, run)
    assert (run.status, provider.sizes, run.executions[0].usage.unanswered) == ("completed", [3], 3)


def test_caps_count_half_prices_and_calls_that_are_away(judged, provider):
    limited = judge(parameters={"max_tokens": 20})
    run, _ = score(judged, texts(40), limited, spending=Spending(batch=True, max_calls=5))
    assert (spent(run), provider.sizes) == (("capped", 5, CALL_COST + 4 * HALF), [4])
    run = resumed(judged, run, max_cost=0.3, drop_caps=True)
    # At the ordinary price, 30 cents would buy ten calls.
    bill = CALL_COST + sum(provider.sizes) * HALF
    assert spent(run) == ("capped", 1 + sum(provider.sizes), bill)
    assert (sum(provider.sizes) > 14, bill <= 0.3 + 1e-9) == (True, True)


def test_generated_rows_have_outputs_without_latency_and_are_judged_in_a_batch(judged, provider):
    answers = {"row 3": in_turn(Refuses(400, "Bad row"), Says("ROW 3"))}
    provider.script = lambda call: (
        verdict("pass") if "ROW" in call.text else answers.get(call.text, lambda _: Says(call.text.upper()))(call)
    )
    task = Application(Generation("mock/m", (Message("user", "{text}"),)), concurrency=1)
    provider.on_create = provider.keep
    request = RunRequest("data", upload(judged, texts(5)).id, (judge("{{output}}"),), task=task, spending=BATCH)
    run = judged.runs.start(request)
    # The ordinary call is stored first, so that the next piece has no latency at all.
    eventually(lambda: provider.batches and judged.runs.get(run.id).task.summary.scored)
    provider.on_create = provider.complete
    provider.end(provider.batches[0])
    run = resumed(judged, finish(judged, run), retry_errors=True)
    rows = stored_rows(judged, version=run.version).objects()
    assert column(rows, "output") == [f"ROW {n}" for n in range(5)]
    assert [(row["cost"], row["latency"]) for row in rows[1:]] == [(HALF, None)] * 4
    assert (run.task.summary.scored, run.task.summary.latency.p95) == (5, pytest.approx(rows[0]["latency"], 0.01))
    assert (provider.sizes, spent(run)) == ([4, 3, 1, 1], paid(5))


def test_variants_share_a_cap_and_a_cancel_and_the_estimate_is_half(judged, provider, capsys):
    variants = {name: Application(Generation("mock/m", (Message("user", name + " {text}"),))) for name in "ab"}
    publish(judged, texts(10))
    request = RunRequest("data", evaluators=(builtin("length", text="output"),), task=variants["a"])
    (full,), (half,) = (judged.judges.estimate(structs.replace(request, spending=each)) for each in (Spending(), BATCH))
    assert half.cost == pytest.approx(full.cost * 5.5 / 10)
    provider.script, provider.on_create = in_turn(Says("Yes")), provider.keep
    request = structs.replace(request, task=None, spending=Spending(batch=True, max_calls=15))
    group = judged.variants.start(request, variants)
    eventually(lambda: len(stored_ids(judged)) == 2)
    ids = [each.id for each in group]
    report(list(map(judged.runs.get, ids)), judged.analysis.standings(ids, must_pair=False), {})
    assert "Calls in batches, whose cost is not yet counted: 13." in capsys.readouterr().out
    judged.variants.cancel(group[0].id)
    assert (sum(provider.sizes), {batch.status for batch in provider.batches}) == (13, {"cancelled"})


def test_a_command_that_is_killed_as_its_batch_is_accepted_loses_nothing(provider):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, texts(4))))
    with Service.open("kept.db") as service:
        service.judges.set_connection(Connection("mock", provider.protocol, provider.url, **PRICES))
    provider.on_create = lambda batch: provider.complete(batch) or command.kill() or (command.wait() and DROP)
    line = ["run", "rows.jsonl", "-e", 'judge model=mock/m labels=pass:1,fail:0 prompt="{text}"', "--batch"]
    command = subprocess.Popen(
        [sys.executable, "-m", "marksheet", *line], env=os.environ | {"MARKSHEET_URL": "kept.db"}
    )
    assert command.wait() < 0
    with Service.open("kept.db") as service:
        run = resumed(service, service.runs.get(1))
        assert (spent(run), provider.sizes, len(records(service, run))) == (paid(4), [3], 4)
