"""From a marked hour to a regression set, through each interface of a server."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from scoring import code
from support import cli
from traffic_rows import CHECK, begin, hour_of, put

import marksheet
from marksheet.engine.ingest import growing
from marksheet.model.errors import Conflict
from marksheet.server.graphql.nodes import global_id
from marksheet.service import Service
from marksheet.store import traffic


@pytest.fixture(scope="module")
def bad_hour(site):
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    with Service.open(site.url) as service:
        begin(service)
        put(service, [*hour_of(hour - timedelta(hours=3), 80, 2), *hour_of(hour, 40, 20)])
        service.datasets.update(1, 'the "shop"')
    return hour


def test_the_mark_leads_to_the_rows_and_into_a_regression_set(bad_hour, page, admin):
    page.goto("/datasets/1")
    page.get_by_role("link", name="Scores").click()
    expect(page.locator(".periods .notice")).to_contain_text("was clearly worse: 50.0%, against 97.5% before")
    expect(page.locator(".periods svg a.bad")).to_have_count(1)
    page.get_by_role("link", name="See what failed").click()
    expect(page.get_by_role("heading", name="20 rows failed check")).to_be_visible()
    page.get_by_role("link", name=f"{bad_hour:%d%H}-3", exact=True).click()
    expect(page.get_by_text("<b>Question 3</b>")).to_be_visible()
    page.go_back()
    page.get_by_label("Copy rows to").fill("regressions")
    with page.expect_navigation():
        page.get_by_role("button", name="Copy all 20").click()
    assert admin.datasets.get("regressions").version.rows == 20


def test_metrics_graphql_the_sdk_and_the_command_agree(bad_hour, site):
    with site.http() as http:
        lines = http.get("/metrics").text.splitlines()
        query = """{ datasets(first: 5) { edges { node { scores { series { periods { mean worse } } } } } } }"""
        edges = http.post("/graphql", json={"query": query}).json()["data"]["datasets"]["edges"]
    # The hour may have turned meanwhile.
    labels = [rf'{{dataset="the \"shop\"",evaluator="check",period="{each}"}}' for each in ("this_hour", "last_hour")]
    wanted = {"score": 0.5, "score_worse": 1, "score_rows": 40}
    assert any({f"marksheet_{name}{each} {value}" for name, value in wanted.items()} < set(lines) for each in labels)
    [series] = [each for edge in edges for each in edge["node"]["scores"]["series"]]
    assert series["periods"] == [{"mean": 0.975, "worse": False}, {"mean": 0.5, "worse": True}]

    with marksheet.connect(site.address, site.key):
        dataset = marksheet.Dataset.get(1)
        [period] = dataset.scores().query("worse").itertuples()
        assert set(dataset.failures("check", period.start, period.end)["output"]) == {"Sorry"}
        assert dataset.copy_failures("check", "kept", period.start, period.end).added == 20
    assert "Clearly worse than the 97.5% before" in cli("scores", 'the "shop"', "--url", site.url).stdout
    before = "--until", bad_hour.isoformat(), "--url", site.url
    assert "2 rows failed check" in cli("failures", 'the "shop"', "check", *before).stdout
    assert (
        json.loads(cli("failures", 'the "shop"', "check", *before, "--copy-to", "kept", "--json").stdout)["added"] == 2
    )


def test_each_interface_deletes_a_watchs_results_only_when_told_to(site, page, admin):
    with Service.open(site.url) as service:
        with service._context.db.write() as tx:
            dataset_id = traffic.create(tx, "other")
            growing.put(tx, dataset_id, hour_of(datetime.now(UTC), 1, 0))
        in_sdk, in_graphql, on_page = (service.links.attach(dataset_id, code(CHECK, name)).id for name in "abc")
        service.watches.start(dataset_id)
        with service._context.db.write() as tx:
            growing.put(tx, dataset_id, hour_of(datetime.now(UTC) - timedelta(hours=2), 3, 1))
        while any(each.waiting for each in service.watches.catch_up(dataset_id).evaluators):
            time.sleep(0.1)

    with marksheet.connect(site.address, site.key):
        with pytest.raises(Conflict, match=r"3 results from a watch.*`update`.*`force=True`"):
            marksheet.Evaluator.delete(in_sdk)
        marksheet.Evaluator.delete(in_sdk, force=True)
    with site.http() as http:
        query = "mutation($in: DeleteDatasetEvaluatorsInput!) { deleteDatasetEvaluators(input: $in) { __typename } }"
        given = {"datasetEvaluatorIds": [global_id("DatasetEvaluator", in_graphql)]}
        refused, forced = (
            http.post("/graphql", json={"query": query, "variables": {"in": each}}).json()
            for each in (given, given | {"force": True})
        )
    assert "set `force`" in refused["errors"][0]["message"] and "errors" not in forced
    page.goto(f"/datasets/{dataset_id}/settings")
    expect(page.get_by_label("Also delete 3 results from the watch")).to_have_count(1)
    page.goto(f"/evaluators/{on_page}/detach")
    page.get_by_label("Also delete 3 results from the watch").check()
    with page.expect_navigation():
        page.get_by_role("button", name="Detach").click()
    assert admin.links.list(dataset_id) == []
