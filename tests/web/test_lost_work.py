"""In a browser, neither typed text nor a click is lost."""

import re

from judges.provider import PRICES, judge, providing
from playwright.sync_api import expect
from scoring import builtin, code, publish

from marksheet.model.evaluators import Code
from marksheet.model.judges import Connection
from marksheet.model.links import LinkChange

ROWS = [{"text": "Paris", "gold": "Paris"}, {"text": "Lyon", "gold": "Nice"}]
SAVED = "def evaluate(text: str):\n    return 1\n"
TYPED = "def evaluate(text: str, wanted: str):\n    return text == wanted  # mine\n"
expect.set_options(timeout=30_000)


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


def hold(page, name):
    page.get_by_role("button", name=name, exact=True).hover()
    page.mouse.down()


def test_typed_code_survives_back_and_signing_in_again_and_is_its_authors_alone(page, sign_in, admin, site):
    link = admin.links.attach(publish(admin, ROWS, "drafts").id, code(SAVED))
    edit, source = f"/evaluators/{link.id}/edit", page.get_by_label("Python source")
    wanted = page.get_by_label("Field for wanted")
    page.goto(edit)
    source.fill(TYPED)
    source.blur()
    wanted.fill("gold")
    page.goto("/runs")
    page.go_back()
    expect(source).to_have_value(TYPED)
    expect(wanted).to_have_value("gold")
    expect(page.locator("[data-waiting]")).to_have_count(0)

    [session] = [key for key in admin.accounts.keys("admin") if key.kind == "session"]
    admin.accounts.revoke_key(session.id)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
    assert "mine" not in page.content()
    page.get_by_label("API key").fill(site.key)
    press(page, "Sign in")
    expect(source).to_have_value(TYPED)
    expect(wanted).to_have_value("gold")
    press(page, "Save")
    assert admin.evaluators.versions(link.evaluator.id)[-1].definition.source == TYPED
    page.goto(edit)
    expect(page.locator("#draft")).to_have_count(0)

    # A draft is as stale as the form that it was typed into.
    source.fill(f"{TYPED}# later\n")
    page.goto("/runs")
    admin.links.update(link.id, LinkChange(definition=Code(theirs := TYPED.replace("mine", "theirs"))))
    page.goto(edit)
    press(page, "Save")
    assert admin.evaluators.versions(link.evaluator.id)[-1].definition.source == theirs
    expect(source).to_have_value(f"{TYPED}# later\n")
    page.goto(edit)
    press(page, "Discard it")
    expect(source).to_have_value(theirs)

    source.fill(f"{TYPED}# private\n")
    press(page, "Sign out")
    sign_in(site.key_for("colleague", "member")).goto(edit)
    expect(source).to_have_value(theirs)
    assert "private" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_click_counts_although_the_page_changes_while_the_button_is_down(page, admin):
    dataset = publish(admin, ROWS, "clicks")
    with providing() as provider:
        provider.script = lambda call: provider.hang()
        admin.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
        admin.links.attach(dataset.id, judge())
        page.goto(f"/datasets/{dataset.id}/run")
        expect(page.locator("#estimate table")).to_be_visible()
        held = []
        page.route("**/estimate", lambda route: held.append(route))
        page.get_by_label("Run name").fill(" slow ")
        start = page.get_by_role("button", name="Start run")
        start.hover()
        place = start.bounding_box()
        with page.expect_request("**/estimate"):
            page.mouse.down()
        assert start.bounding_box() == place
        page.mouse.up()
        page.wait_for_url(re.compile(r"/runs/\d+$"))
        [run] = admin.runs.list(dataset=dataset.id)
        assert run.name == "slow"

        hold(page, "Cancel")
        page.wait_for_timeout(1700)
        with page.expect_navigation():
            page.mouse.up()
        assert admin.runs.get(run.id).status == "cancelled"
        expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_a_double_click_whose_first_answer_the_browser_drops_starts_one_run(page, admin):
    dataset = publish(admin, ROWS, "double")
    admin.links.attach(dataset.id, builtin("length"))
    page.goto(f"/datasets/{dataset.id}/run")
    held, answers = [], []

    def slowly(route):
        held.append(route)
        if len(held) == 2:
            answers.extend(each.fetch(max_redirects=0) for each in held)
            route.fulfill(response=answers[1])

    page.route("**/run", slowly)
    page.get_by_role("button", name="Start run").evaluate("b => { b.click(); setTimeout(() => b.click(), 300); }")
    page.locator("#run").wait_for()
    [run] = admin.runs.list(dataset=dataset.id)
    assert [each.headers["location"] for each in answers] == [f"/runs/{run.id}"] * 2
