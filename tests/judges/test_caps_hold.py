"""A cap holds through a kill, a prune and replies that grow, by the provider's own bill."""

import subprocess
import sys
import time

import pytest
from judges.provider import CALL_COST, PRICES, Refuses, Says, Sends, in_turn, judge, texts, verdict
from scoring import builtin, finish, publish, score
from support import cli, eventually, write_jsonl

from marksheet.client.tasks import applications, parse_task
from marksheet.model.judges import Connection, Spending
from marksheet.model.runs import RunRequest

JUDGE = "judge model=mock/m prompt={{text}} labels=pass:1,fail:0 max_tokens=20"
VARIANTS = ["--task", "generate model=mock/a model=mock/b prompt={text} max_tokens=20", "-e", "length text=@output"]


@pytest.mark.parametrize(
    "arguments", [["-e", JUDGE, "--max-calls", "60"], [*VARIANTS, "--max-cost", str(60 * CALL_COST)]]
)
def test_a_cap_holds_through_a_kill_and_a_resume(judged, provider, arguments):
    def script(call):
        if len(provider.calls) >= 20:
            process.kill()
        return verdict("pass")

    provider.script = script
    write_jsonl("rows.jsonl", texts(100))
    command = [sys.executable, "-m", "marksheet", "run", "rows.jsonl", "--url", "local.db", *arguments]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        assert process.wait(60) == -9
    provider.script = in_turn(verdict("pass"))
    eventually(lambda: judged.runs.get(1).status == "unknown")
    shown = cli("resume", 1, "--url", "local.db", status=3)
    assert len(provider.calls) <= 60
    said = " ".join((shown.stdout + shown.stderr).split())
    assert "may have been sent" in said
    assert "that a killed process may have sent. Your provider may have billed less. Resume with a higher" in said
    cli("resume", 1, "--url", "local.db", "--drop-caps")
    usages = [step.usage for run in judged.runs.list() for step in run.everything if step.usage]
    known, possible = sum(each.calls for each in usages), sum(each.unsettled for each in usages)
    assert known < len(provider.calls) <= known + possible


@pytest.mark.parametrize("parameters", [{}, {"max_tokens": 4_000}])
def test_a_kill_at_any_call_would_forfeit_half_of_what_is_left_at_most(judged, provider, parameters):
    stored = []

    def script(call):
        stored.append(judged.runs.get(1).executions[0].usage)
        return verdict("pass")

    provider.script = script
    run, _ = score(judged, texts(60), judge(parameters=parameters), spending=Spending(max_cost=40))
    assert (run.status, len(stored)) == ("completed", 60)
    assert all(0 < usage.unsettled_cost <= (40 - usage.known_cost) / 2 + 1e-6 for usage in stored)
    assert max(usage.unsettled for usage in stored) >= (2 if parameters else 6)
    assert {call.body["max_tokens"] for call in provider.calls} == ({4_000} if parameters else {8_000, 1_000})


def test_a_pruned_variant_still_counts_against_its_groups_cap(service, provider):
    service.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
    provider.script = in_turn(Says("Yes."))
    publish(service, texts(4))
    variants = applications(parse_task("generate model=mock/a model=mock/b model=mock/c prompt={text}"), None, None)
    request = RunRequest("data", evaluators=(builtin("length", text="output"),), spending=Spending(max_calls=0))
    runs = [finish(service, run) for run in service.variants.start(request, variants)]
    for run in runs[:2]:
        assert finish(service, service.runs.resume(run.id, max_calls=9)).status == "completed"
    for keep in (2, 1):
        assert len(service.upkeep.prune(keep=keep).runs) == 1
    last = finish(service, service.runs.resume(runs[2].id, max_calls=9))
    assert (last.status, len(provider.calls), service.upkeep.metrics().judge_calls) == ("capped", 9, 1)
    assert last.everything[0].usage.unsettled == 0


class Growing:
    """Replies have 20 tokens, and from row `start` on 60,000, unless a token cap cuts them. A token costs $0.001."""

    def __init__(self, start):
        self.start, self.bill = start, []

    def __call__(self, call):
        wanted = 20 if int(call.text.split()[1]) < self.start else 60_000
        written = min(wanted, call.body.get("max_tokens", wanted))
        self.bill.append(written / 1000)
        time.sleep(0.02 if wanted == 20 else 0.1)
        said = verdict("pass") if written == wanted else Says("", "cap")
        return Sends(said.body(False) | {"usage": {"prompt_tokens": 0, "completion_tokens": written}})


def test_replies_that_suddenly_grow_pass_the_cap_by_one_at_most_and_no_row_is_cut(judged, provider):
    provider.script = growing = Growing(60)
    run, results = score(judged, texts(200), judge(), spending=Spending(max_cost=300))
    assert (run.status, run.executions[0].summary.errors) == ("capped", 0)
    assert sum(growing.bill) <= 300 + 60
    assert run.executions[0].usage.cost == pytest.approx(sum(growing.bill))
    assert len(results) >= 60


@pytest.mark.parametrize("refusal", [Refuses(400, "max_tokens is too large"), Refuses(429, "Too many tokens per min")])
def test_a_provider_that_takes_no_token_cap_is_asked_without_one(judged, provider, refusal):
    refusal.headers = {"retry-after-ms": "1"}
    provider.script = lambda call: refusal if "max_tokens" in call.body else verdict("pass")
    run, _ = score(judged, texts(12), judge(), spending=Spending(max_cost=100))
    assert (run.status, run.executions[0].summary.scored) == ("completed", 12)
    assert len(provider.calls) > 12


def test_a_cut_reply_is_asked_again_alone_and_the_cache_knows_nothing_of_token_caps(judged, provider):
    def script(call):
        wanted = 1_500 if call.text == "row 10" else 20
        written = min(wanted, call.body.get("max_tokens", wanted))
        said = verdict("pass") if written == wanted else Says("", "cap")
        return Sends(said.body(False) | {"usage": {"prompt_tokens": 0, "completion_tokens": written}})

    provider.script = script
    run, _ = score(judged, texts(120), judge(), spending=Spending(max_cost=200))
    assert (run.executions[0].summary.scored, len(provider.calls)) == (120, 121)
    assert run.executions[0].usage.cost == pytest.approx((119 * 20 + 1_000 + 1_500) / 1000)
    assert [call.text for call in provider.calls if "max_tokens" not in call.body] == ["row 10"]
    run, _ = score(judged, texts(120), judge())
    assert (run.executions[0].usage.cached, len(provider.calls)) == (120, 121)


def test_a_provider_that_ignores_the_token_cap_is_not_trusted_to_keep_to_it(judged, provider):
    usage = {"usage": {"prompt_tokens": 0, "completion_tokens": 9_000}}
    provider.script = in_turn(Sends(verdict("pass").body(False) | usage))
    score(judged, texts(8), judge(), spending=Spending(max_cost=150))
    assert [call.body.get("max_tokens") for call in provider.calls] == [8_000] + [None] * 7


def test_a_cap_with_room_to_spare_changes_no_request(judged, provider):
    score(judged, texts(100), judge(), spending=Spending(max_cost=1e6))
    assert not any("max_tokens" in call.body for call in provider.calls)
