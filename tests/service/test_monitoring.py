"""A watch's scores by period, and the way from a bad period to a regression set."""

from datetime import UTC, datetime, timedelta

import pytest
from scoring import code, finish, stored_rows
from traffic_rows import CHECK, begin, hour_of, put

from marksheet.model.datasets import RowChange
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.evaluators import Code
from marksheet.model.links import LinkChange
from marksheet.model.output_configs import OutputConfig
from marksheet.model.periods import FailureQuery
from marksheet.model.runs import Application, Result, RunRequest
from marksheet.store import watches

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def test_a_bad_hour_is_marked_and_its_failures_become_a_regression_set(service):
    begin(service)
    # Rows arrive in any order, and count where they began.
    put(service, [*hour_of(NOON, 40, 20), *hour_of(NOON - 13 * HOUR, 60, 1), *hour_of(NOON - HOUR, 50, 2)])
    [series] = service.monitoring.scores("shop", at=NOON).series
    assert [(each.start, each.rows, each.mean, each.worse) for each in series.periods] == [
        (NOON - 13 * HOUR, 60, 59 / 60, False),
        (NOON - HOUR, 50, 48 / 50, False),
        (NOON, 40, 0.5, True),
    ]
    assert (series.pass_rate, series.periods[-1].before) == (True, 107 / 110)
    # What is shown has no part in the mark.
    assert service.monitoring.scores("shop", last=1, at=NOON).series[0].periods == series.periods[-1:]
    days = service.monitoring.scores("shop", "day", at=NOON).series[0].periods
    assert [(each.start.day, each.rows, each.mean) for each in days] == [(1, 60, 59 / 60), (2, 90, 68 / 90)]

    query = FailureQuery("check", NOON, NOON + HOUR)
    before = service.datasets.get("shop").version.number
    without = service.datasets.remove("shop", ["0212-0"]).version.number
    noon = service.monitoring.scores("shop", at=NOON).series[0].periods[-1]
    assert (noon.rows, noon.scored, noon.mean) == (39, 39, 20 / 39)
    found = service.monitoring.failures("shop", query, limit=2)
    assert (found.total, found.only_failures) == (19, True)
    assert [(each.id, each.data.get("output")) for each in found.rows] == [("0212-1", "Sorry"), ("0212-2", "Sorry")]
    assert service.catalog.datapoints(1, found.rows[0].position, 1).items[0].id == "0212-1"
    copies = [service.monitoring.copy_failures("regressions", "shop", query) for _ in range(2)]
    assert [(each.added, each.repeats) for each in copies] == [(19, 0), (0, 19)]
    assert len(stored_rows(service, "regressions")) == 19

    # The row counts again when it is back.
    service.datasets.restore("shop", before)
    service.watches.catch_up("shop")
    assert service.monitoring.scores("shop", at=NOON).series[0].periods == series.periods
    service.datasets.restore("shop", without)
    assert service.monitoring.scores("shop", at=NOON).series[0].periods[-1] == noon


def outputs(service, name):
    return {row["id"]: row["output"] for row in stored_rows(service, name).objects()}


def test_a_replay_stays_with_its_run_and_out_of_production_figures(service):
    begin(service)
    put(service, hour_of(NOON, 4, 2))
    task = Application(Code("def evaluate(input): return 'Fixed'"), output_field="output")
    replay = finish(service, service.runs.start(RunRequest("shop", task=task)))
    assert replay.executions[0].summary.mean == 1
    with pytest.raises(InvalidInput, match="holds a task's outputs"):
        service.datasets.restore("shop", service.datasets.versions("shop")[-1].number)
    put(service, hour_of(NOON + HOUR, 5, 2))
    assert "Fixed" not in outputs(service, "shop").values()
    assert finish(service, service.runs.start(RunRequest("shop"))).executions[0].summary.mean == 0.6


def test_a_replay_does_not_point_a_watched_evaluator_at_its_own_field(local):
    link = begin(local)
    put(local, hour_of(NOON, 4, 2))
    task = Application(Code("def evaluate(input): return 'Fixed'"), output_field="fixed")
    changed = code("def evaluate(fixed: str): return fixed == 'Fixed'", name="check")
    with pytest.raises(InvalidInput, match="'check' is watched, and would then read 'fixed'"):
        local.runs.start(RunRequest("shop", evaluators=(changed,), task=task))
    assert local.links.get(link.id) == link


def test_failures_keep_the_values_that_were_scored_through_edits_and_pruning(service):
    begin(service)
    start, query = datetime.now(UTC) - 3 * HOUR, FailureQuery("check")
    for hour in range(3):
        put(service, rows := hour_of(start + hour * HOUR, 3, 2))
        # Only the first hour's failures are corrected. The other edits just close a version.
        service.datasets.edit("shop", [RowChange(rows[hour and 2]["id"], {"output": "Corrected"})])
    for name in ("before", "after"):
        found = service.monitoring.failures("shop", query).rows
        assert [each.data["output"] for each in found] == ["Sorry"] * 6
        assert service.monitoring.copy_failures(name, "shop", query, [found[0].id]).added == 1
        copied = service.monitoring.copy_failures(name, "shop", query)
        assert (copied.before, copied.added, copied.repeats) == (1, 5, 1)
        assert outputs(service, name) == {each.id: "Sorry" for each in found}
        service.upkeep.prune(keep=0, versions=True, traffic_days=1)
    assert outputs(service, "shop")[found[0].id] == "Corrected"
    with pytest.raises(NotFound, match="not among the failures"):
        service.monitoring.copy_failures("after", "shop", query, [rows[2]["id"]])
    # A version goes once no result needs it.
    service.datasets.remove("shop", [id_ for id_, output in outputs(service, "shop").items() if output == "Corrected"])
    service.upkeep.prune(traffic_days=1)
    assert len(service.datasets.versions("shop")) == 1
    assert [each.data["output"] for each in service.monitoring.failures("shop", query).rows] == ["Sorry"] * 5


def test_a_stricter_evaluator_is_no_drop_and_only_its_own_periods_are_compared(local):
    link = begin(local)
    put(local, [*hour_of(NOON - HOUR, 60, 0), *hour_of(NOON, 30, 0)])
    local.links.update(link.id, LinkChange(definition=code(CHECK.replace('!= "Sorry"', '== "Perfect"')).definition))
    put(local, hour_of(NOON, 60, 0)[30:])
    periods = local.monitoring.scores("shop", at=NOON).series[0].periods
    assert [(each.scored, each.mean, each.before, each.current, each.worse) for each in periods] == [
        (60, 1, None, False, False),
        (30, 1, 1, False, False),
        (30, 0, None, True, False),
    ]


def test_each_series_goes_its_own_way_and_a_plain_number_needs_a_pass_mark(local):
    source = "def evaluate(output: str):\n    return {'wait': 9.5 if output == 'Sorry' else 1.5, 'size': len(output)}"
    lower = OutputConfig(series={"wait": OutputConfig(direction="MINIMIZE")})
    begin(local, code(source, output=lower))
    put(local, [*hour_of(NOON - HOUR, 60, 2), *hour_of(NOON, 60, 40)])
    found = {each.evaluator: each.periods[-1] for each in local.monitoring.scores("shop", at=NOON).series}
    assert {name: each.worse for name, each in found.items()} == {"check.size": False, "check.wait": True}
    hour = NOON, NOON + HOUR
    listed = local.monitoring.failures("shop", FailureQuery("check.wait", *hour))
    assert (listed.total, listed.only_failures, listed.rows[0].score) == (60, False, 9.5)
    assert local.monitoring.copy_failures("slow", "shop", FailureQuery("check.wait", *hour, 5)).added == 40
    for query, error, words in [
        (FailureQuery("check.wait", *hour), InvalidInput, "Nothing says which"),
        (FailureQuery("check", *hour), NotFound, "check.size"),
        (FailureQuery("chek"), NotFound, "check"),
        (FailureQuery("check.wait", *hour[::-1]), InvalidInput, "after the end"),
        (FailureQuery("check.wait", datetime.min), InvalidInput, "out of range"),
    ]:
        with pytest.raises(error, match=words):
            local.monitoring.copy_failures("slow", "shop", query)


def test_a_day_counts_each_hour_by_its_traffic_where_only_some_rows_are_scored(local):
    link = begin(local)
    quiet, busy = hour_of(NOON - HOUR, 10, 0), hour_of(NOON, 90, 90)
    put(local, quiet + busy, score=False)
    results = {row["id"]: [Result(row["id"], float(row in quiet), None, None, None)] for row in quiet + busy[:10]}
    with local._context.db.write() as tx:
        watches.record(tx, link.id, dict.fromkeys(results, 0), watches.Outcome("judge", OutputConfig(), results, {}, 1))
    [day] = local.monitoring.scores("shop", "day", at=NOON).series[0].periods
    assert (day.rows, day.scored, day.waiting, day.mean) == (100, 20, 80, pytest.approx(0.1))
    # Quiet hours that the sample missed still count.
    put(local, [row for back in range(2, 10) for row in hour_of(NOON - back * HOUR, 10, 0)], score=False)
    [day] = local.monitoring.scores("shop", "day", at=NOON).series[0].periods
    assert (day.rows, day.scored, day.mean) == (180, 20, pytest.approx(0.5))
