"""Which versions a run takes, and what a resume does to its confinement and its caps."""

import pytest
from judges.provider import PRICES, judge, providing, texts
from scoring import code, column, counts, finish, publish, records, score, upload
from servers import ADMIN_KEY
from support import cli_json

import marksheet
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection, Spending
from marksheet.model.links import LinkChange
from marksheet.model.runs import RunRequest

NEEDS_RIGHTS = """
import os
def evaluate(text: str):
    if os.environ["OWNERS"] == "not yet":
        raise ValueError("Not yet.")
    return 1
"""


def times(factor, name):
    return code(f"def evaluate(n: int): return {factor} * n", name)


def two_of_each(service):
    """Version 1 holds n = 1, and version 2 holds 2 and 4. Each evaluator multiplies by 1, and then by 10."""
    publish(service, [{"n": 1}])
    publish(service, [{"n": 2}, {"n": 4}])
    for name in ("a", "b"):
        link = service.links.attach("data", times(1, name))
        service.links.update(link.id, LinkChange(definition=times(10, name).definition))


def test_a_run_takes_the_versions_that_it_names(local):
    two_of_each(local)
    run, results = score(local, None, dataset_version=1, evaluator_versions={"a": "v1"})
    assert (run.version, run.rows, [each.version_name for each in run.executions]) == (1, 1, ["v1", "v2"])
    assert column(results, "score") == [1, 10] and local.datasets.get("data").version.number == 2
    before = counts(local)
    for options, message in [
        ({"dataset_version": 3}, "no version 3"),
        ({"evaluator_versions": {"a": "v3"}}, "no version of 'a'"),
        ({"evaluator_versions": {"c": "v1"}}, "'c', which is not in the run"),
        ({"dataset_version": 1, "upload_id": upload(local, [{"n": 9}]).id}, "New rows make a version"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            local.runs.start(RunRequest("data", **options))
    assert counts(local) == before


def test_the_command_and_the_sdk_name_versions(local):
    two_of_each(local)
    url = local._context.db.url
    cli_json("run", "data", "--dataset-version", "1", "--evaluator-version", "b=v1", "--url", url)
    with marksheet.connect(url):
        marksheet.run("data", dataset_version=1, evaluator_versions={"b": "v1"})
    assert [column(records(local, run), "score") for run in local.runs.list()] == [[10, 1], [10, 1]]


def test_a_server_confines_what_it_resumes_and_the_owner_goes_on_unconfined(service, monkeypatch):
    service.bootstrap(ADMIN_KEY)
    served = service.acting_for(ADMIN_KEY, "api")
    publish(service, texts(1))
    service.links.attach("data", code(NEEDS_RIGHTS, "own"))
    theirs = served.links.attach("data", code(NEEDS_RIGHTS, "theirs"))
    monkeypatch.setenv("OWNERS", "not yet")
    run, _ = score(service, None)
    monkeypatch.setenv("OWNERS", "now")

    def confined_after_resume(by):
        finish(by, by.runs.resume(run.id, retry_errors=True))
        assert by.runs.trusted(run.id) == ["own"]
        return {
            each["evaluator"]: "confined" if "Confined" in (each["error"] or "") else each["score"]
            for each in records(by, run)
        }

    assert confined_after_resume(served) == {"own": "confined", "theirs": "confined"}
    # Its version goes with the link, and the run alone then knows where the code came from.
    service.links.detach([theirs.id])
    assert confined_after_resume(service) == {"own": 1, "theirs": "confined"}


def test_caps_are_kept_replaced_or_dropped(local):
    with providing() as provider:
        local.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
        run, _ = score(local, texts(4), judge(), spending=Spending(max_cost=10_000, max_calls=1))
        run = finish(local, local.runs.resume(run.id, max_calls=2))
        assert (run.status, run.spending) == ("capped", Spending(max_cost=10_000, max_calls=2))
        run = finish(local, local.runs.resume(run.id, max_calls=3, drop_caps=True))
        assert (run.status, run.spending) == ("capped", Spending(max_calls=3))
        cli_json("resume", str(run.id), "--drop-caps", "--url", local._context.db.url)
        run = local.runs.get(run.id)
        assert (run.status, run.spending, len(provider.calls)) == ("completed", Spending(), 4)
