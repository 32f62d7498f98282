"""Choosing versions, resuming, and adding a connection, in a browser."""

import pytest
from judges.provider import judge, providing, texts
from playwright.sync_api import expect
from scoring import code, column, finish, publish, records, score

from marksheet.model.datasets import Selection
from marksheet.model.evaluators import Code
from marksheet.model.judges import Connection, Spending
from marksheet.model.links import LinkChange
from marksheet.model.runs import Application, RunRequest
from marksheet.service import Service

expect.set_options(timeout=30_000)


@pytest.fixture
def terminal(site):
    with Service.open(site.url) as service:
        yield service


def press(within, name, role="button"):
    with getattr(within, "page", within).expect_navigation():
        within.get_by_role(role, name=name, exact=True).click()


def test_run_on_a_versions_page_runs_that_version(page, admin):
    first, second = [{"n": 1, "split": "a"}], [{"n": 2, "split": "b"}, {"n": 4, "split": "b"}]
    for rows in (first, second, first):
        dataset = publish(admin, rows, "versions")
    link = admin.links.attach(dataset.id, code("def evaluate(n: int): return n"))
    admin.links.update(link.id, LinkChange(definition=code("def evaluate(n: int): return 10 * n").definition))

    def scores():
        press(page, "Start run")
        return column(records(admin, finish(admin, admin.runs.list(1)[0])), "score")

    page.goto(f"/datasets/{dataset.id}/versions")
    expect(page.locator("tr", has=page.get_by_text("current", exact=True))).to_contain_text("Version 1")
    press(page, "Version 2", "link")
    expect(page.locator(".heading")).to_contain_text("2 rows · 2 fields · version 2, not the current one")
    press(page, "Start a run on version 2", "link")
    assert scores() == [20, 40]

    page.goto(f"/evaluators/{link.id}?version=v1")
    expect(page.get_by_role("heading", level=1)).to_have_text("check · v1")
    press(page, "Run v1", "link")
    expect(page.get_by_label("Version of check")).to_have_value("v1")
    page.get_by_label("Run name").fill("kept ")
    page.get_by_label("Dataset version").select_option("2")
    page.get_by_label("Split").select_option(label="b (2 rows)")
    assert scores() == [2, 4] and admin.runs.list(1)[0].name == "kept"


def test_resume_says_what_it_confines_and_an_emptied_cap_goes(page, terminal, monkeypatch):
    monkeypatch.setenv("OWNERS", "0")
    own = code("import os\ndef evaluate(text: str): return 1 / int(os.environ['OWNERS'])", "own")
    with providing() as provider:
        terminal.judges.set_connection(Connection("mock", base_url=provider.url))
        run, _ = score(terminal, texts(3), own, judge(), spending=Spending(max_calls=1))
        page.goto(f"/runs/{run.id}")
        page.get_by_role("button", name="Retry errors").click()
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("own will be confined")
        dialog.get_by_label("Cap in calls").fill("")
        press(dialog, "Retry errors confined")
        run = finish(terminal, terminal.runs.get(run.id))
    assert (run.spending, run.execution("judge").summary.scored) == (Spending(), 3)
    assert sum("Confined code" in (error or "") for error in column(records(terminal, run), "error")) == 3
    monkeypatch.setenv("OWNERS", "1")
    assert finish(terminal, terminal.runs.resume(run.id, retry_errors=True)).execution("own").summary.scored == 3


def test_adding_a_connection_keeps_the_one_of_its_name_and_editing_replaces_it(page, admin, site):
    page.goto("/admin/connections")
    for name, path in [(" own ", "/first "), ("own", "/second")]:
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_label("Base URL").fill(f" {site.address}{path}")
        press(page, "Save connection")
    expect(page.get_by_role("alert")).to_contain_text("already a connection named 'own'")
    assert admin.judges.connections()[-1] == Connection("own", base_url=f"{site.address}/first")
    press(page.locator("tr", has_text="/first"), "Edit", "link")
    page.get_by_label("Base URL").fill(f"{site.address}/edited")
    press(page, "Save connection")
    assert admin.judges.connections()[-1] == Connection("own", base_url=f"{site.address}/edited")


def test_a_runs_outputs_are_scored_again_on_a_sample(page, admin):
    dataset = publish(admin, [{"n": n} for n in range(9)], "again")
    request = RunRequest(
        dataset.id,
        evaluators=(code("def evaluate(output: int): return output"),),
        task=Application(Code("def evaluate(n): return 5")),
        selection=Selection(rows=6),
    )
    first = finish(admin, admin.runs.start(request))
    page.goto(f"/runs/{first.id}")
    press(page, "Score again", "link")
    page.get_by_label("Random sample").fill("4")
    press(page, "Start run")
    expect(page.locator(".facts")).to_contain_text("Sample of 4")
    expect(page.locator(".facts").get_by_role("link", name=f"Run {first.id}")).to_be_visible()
    assert column(records(admin, finish(admin, admin.runs.list(1)[0])), "score") == [5] * 4


@pytest.fixture
def provider():
    with providing() as running:
        yield running


def test_the_half_price_box_makes_a_run_of_batches(page, admin, provider):
    admin.judges.set_connection(Connection("mock", base_url=provider.url))
    dataset = publish(admin, texts(2), "half")
    finish(admin, admin.runs.start(RunRequest(dataset.id, evaluators=(judge(),), spending=Spending(max_calls=0))))
    page.goto(f"/datasets/{dataset.id}/run")
    page.get_by_label("Half price").check()
    page.get_by_label("Cap in calls").fill("0")
    press(page, "Start run")
    assert finish(admin, admin.runs.list(1)[0]).spending == Spending(max_calls=0, batch=True)


# This comes last, since it revokes the key of the module's server.
def test_an_ended_session_and_a_revoked_key_stay_so(sign_in, page, site, terminal):
    """It revokes the key that the other tests use, so it comes last."""
    terminal.accounts.add_user("ada", "admin")
    key = terminal.accounts.create_key("ada").secret
    with site.http(None) as hers:
        hers.cookies.set("marksheet_session", terminal.sign_in_with_key(key))
        assert hers.get("/runs").status_code == 200
        page.goto("/admin")
        for name in ("Disable", "Enable"):
            press(page.locator("tr", has_text="ada"), name)
        assert hers.get("/runs").status_code == 401
    sign_in(key).goto("/admin/keys")
    page.locator("tr", has_text="MARKSHEET_ADMIN_KEY").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("dialog")).to_contain_text("A restart does not bring it back")
    press(page.get_by_role("dialog"), "Revoke")
    terminal.bootstrap(site.key)
    expect(sign_in(site.key).get_by_role("alert")).to_contain_text("unknown or revoked")
