"""A watch scores each row of traffic once, within a daily budget."""

import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from judges.provider import CALL_COST, PRICES, Refuses, judge, verdict
from scoring import builtin, code, publish
from servers import serving
from support import cli, cli_json, eventually

from marksheet.engine.ingest import growing
from marksheet.engine.steps.calls.watched import allowance
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection, Usage
from marksheet.model.links import InputMapping, LinkChange
from marksheet.model.watches import WatchSettings
from marksheet.service import Service, watching
from marksheet.store import datasets, links, traffic, watches
from marksheet.store.database import Database

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
YES = builtin("contains", "yes", literals={"words": "yes"}, text="text")


def send(service, texts):
    rows = [{"id": str(id_), "text": text, "started_at": NOON.isoformat()} for id_, text in texts.items()]
    with closing(Database(service._context.db.url)) as db, db.write() as tx:
        growing.put(tx, traffic.receivers(tx).get("live") or traffic.create(tx, "live"), rows)


def numbered(first, stop):
    return {n: f"row {n}" for n in range(first, stop)}


def watch(service, *specs, **settings):
    send(service, {"before": "yes"})
    for spec in specs:
        service.links.attach("live", spec)
    service.watches.start("live", WatchSettings(**settings))


def stored(service, name):
    """A link's scores by id, and the sums of its one hour."""
    with service._context.db.read() as tx:
        link = links.named(tx, datasets.get(tx, "live").id, name)
        scores = {row.id: row.results[0].score for row in watches.rows(tx, link.id)}
        return scores, watches.hours(tx, link.id).get(NOON)


def progress(service):
    return {each.name: each for each in service.watches.get("live").evaluators}


@pytest.fixture
def clock(monkeypatch):
    moments = [datetime.now(UTC).replace(hour=23, minute=30)]
    monkeypatch.setattr(watching, "now", lambda: moments[-1])
    return moments


def test_a_row_that_moves_to_another_dataset_stops_counting(local):
    watch(local, YES)
    send(local, {1: "yes", 2: "no"})
    local.watches.catch_up("live")
    with local._context.db.write() as tx:
        growing.remove(tx, traffic.receivers(tx)["live"], ["2"])
    scores, hour = stored(local, "yes")
    assert (scores, hour.states["done"]) == ({"1": 1}, 1)


def test_a_late_span_replaces_a_result_and_an_edit_begins_other_sums(service):
    watch(service, YES)
    send(service, {1: "yes", 2: "no", 3: "no"})
    service.watches.catch_up("live")
    send(service, {2: "yes, after all"})
    scores, hour = stored(service, "yes")
    assert (scores, hour.states) == ({"1": 1, "3": 0}, {"done": 2, "waiting": 1})
    service.watches.catch_up("live")
    service.links.attach("live", code("def evaluate(text: str): return {'size': len(text)}"))
    first = service.links.list("live")[0]
    service.links.update(first.id, LinkChange(mapping=InputMapping({"words": "no"}, {"text": "text"})))
    send(service, {4: "no"})
    service.watches.catch_up("live")
    scores, hour = stored(service, "yes")
    assert scores == {"1": 1, "2": 1, "3": 0, "4": 1}
    assert [(each.rows, each.series[""].sum) for each in hour.scored.values()] == [(3, 2), (1, 1)]
    scores, hour = stored(service, "check")
    assert (scores, [each.series["size"].squares for each in hour.scored.values()]) == ({"4": 2}, [4])
    service.watches.stop("live")
    send(service, {1: "changed", 5: "new"})
    assert stored(service, "yes")[1].states == {"done": 3, "waiting": 1}
    assert service.runs.list() == []


def test_a_row_that_changes_while_it_is_judged_gets_the_result_of_what_it_became(judged, provider, clock):
    def script(call):
        if call.text == "early":
            send(judged, {1: "late"})
        return verdict("pass" if call.text == "late" else "fail")

    provider.script = script
    watch(judged, judge(), daily_calls=100)
    send(judged, {1: "early"})
    judged.watches.catch_up("live")
    assert stored(judged, "judge")[0] == {}
    judged.watches.catch_up("live")
    assert stored(judged, "judge")[0] == {"1": 1}


def test_two_servers_pay_for_each_sampled_row_once(service, url, provider, clock):
    service.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
    watch(service, judge(), YES, sample_rate=0.25, daily_calls=1000)
    send(service, numbered(0, 400))
    with Service.open(url) as other:
        threads = [threading.Thread(target=each.watches.catch_up, args=["live"]) for each in (service, other)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    found, asked = progress(service), provider.asked()
    assert 70 < len(asked) == len(set(asked)) == found["judge"].done == 400 - found["judge"].unsampled < 130
    assert (found["yes"].done, found["judge"].calls_today) == (400, len(asked))


@pytest.mark.parametrize("budget", [{"daily_calls": 48}, {"daily_cost": 48 * CALL_COST}])
def test_a_short_budget_is_spread_over_the_day_and_drawn_at_random(judged, provider, clock, budget):
    watch(judged, judge(), **budget)
    # The later rows are all alike, so after one call the cache would score every one of them for nothing.
    send(judged, numbered(0, 100) | dict.fromkeys(range(100, 200), "same"))
    clock.append(clock[0].replace(hour=11, minute=0))
    judged.watches.catch_up("live")
    assert 15 <= len(provider.calls) <= 24
    scored = list(map(int, stored(judged, "judge")[0]))
    assert 0.3 < sum(n >= 100 for n in scored) / len(scored) < 0.7
    assert max(n for n in scored if n < 100) > 50
    assert "budget" in progress(judged)["judge"].problem
    clock.append(clock[0])
    judged.watches.catch_up("live")
    assert 39 <= len(provider.calls) <= 48
    clock.append(clock[0].replace(hour=0) + timedelta(days=3))
    found = judged.watches.catch_up("live").evaluators[0]
    assert (found.waiting, found.done + found.over_budget) == (0, 200)
    assert found.over_budget > 50


def test_judges_that_come_and_go_cannot_pass_the_budget_together():
    spent, late = {1: Usage(calls=80)}, NOON.replace(hour=23)
    left = [allowance(WatchSettings(daily_calls=100), spent, [1, 2, 3], n, late).max_calls for n in (1, 2, 3)]
    assert left == [0, 10, 10]


def test_what_could_not_keep_a_budget_is_refused_or_held_up(judged, provider, clock):
    judged.judges.set_connection(Connection("free", base_url=provider.url))
    watch(judged, YES)
    judged.links.attach("live", judge(model="free/m"))
    send(judged, numbered(0, 3))
    judged.watches.catch_up("live")
    found = progress(judged)
    assert (found["yes"].done, found["judge"].waiting, provider.calls) == (3, 3, [])
    assert "needs a daily budget. Give --daily-cost or --daily-calls" in found["judge"].problem
    for settings, message in [
        (WatchSettings(), "judge: It calls a model"),
        (WatchSettings(daily_cost=5), "price of free/m is unknown"),
        (WatchSettings(float("nan"), daily_calls=5), "sampling rate"),
        (WatchSettings(daily_calls=0), "1 call or more"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            judged.watches.start("live", settings)
    publish(judged, [{"text": "yes"}])
    with pytest.raises(InvalidInput, match="not made by traces"):
        judged.watches.start("data")
    judged.watches.start("live", WatchSettings(daily_calls=10))
    provider.script = lambda call: Refuses(401)
    judged.watches.catch_up("live")
    assert progress(judged)["judge"].waiting == 3
    provider.script = lambda call: verdict("pass")
    judged.watches.catch_up("live")
    found = progress(judged)["judge"]
    assert (found.done, found.errors, found.cost_today, found.problem) == (3, 0, None, None)


def test_built_ins_go_on_while_a_provider_hangs_and_a_killed_server_loses_no_row(judged, provider, tmp_path):
    url, provider.script = judged._context.db.url, lambda call: provider.hang()
    watch(judged, judge(), YES, daily_calls=10_000)
    send(judged, numbered(0, 3))
    with serving(url, tmp_path) as server:
        eventually(lambda: progress(judged)["judge"].calls_today)
        send(judged, numbered(3, 6))
        eventually(lambda: progress(judged)["yes"].done == 6)
        server.process.kill()
        server.process.wait()
    provider.script = lambda call: verdict("pass")
    found = cli_json("watch", "live", "--once", "--url", url)
    assert [(each["done"], each["waiting"]) for each in found["evaluators"]] == [(6, 0), (6, 0)]
    assert found["evaluators"][0]["calls_today"] > 6
    assert "live is not watched" in cli("watch", "live", "--stop", "--url", url).stdout
