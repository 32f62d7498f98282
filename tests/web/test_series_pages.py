"""Series and metadata, in a browser."""

from judges.provider import providing
from judges.test_claims import CLAIMS, by_the_letter
from playwright.sync_api import expect
from scoring import code, score
from series import BETTER, NOTED, ROWS, SOURCE

from marksheet.model.judges import Connection

expect.set_options(timeout=30_000)


def test_each_series_is_read_compared_labelled_and_previewed(page, admin):
    base, new = (score(admin, rows, code(SOURCE, "quality"), code(NOTED, "noted"))[0] for rows in (ROWS, BETTER))
    page.goto(f"/runs/{base.id}")
    expect(page.get_by_role("article", name="quality.exact")).to_contain_text("33.3%")
    expect(page.get_by_text("no answer")).to_have_count(1)
    page.get_by_role("article", name="quality.length").get_by_role("link", name="Worst rows").click()
    expect(page.locator("[data-row]")).to_have_text(["b", "a", "c", "d"])
    page.locator("[data-row]").first.click()
    expect(page.get_by_role("article", name="quality").get_by_role("heading")).to_have_text(
        ["quality.exact", "quality.length"]
    )
    expect(page.get_by_label("Metadata")).to_contain_text("=rome")
    page.goto(f"/runs/{base.id}/rows/3")
    expect(page.get_by_text("no answer")).to_have_count(1)

    page.goto(f"/compare?base={base.id}&new={new.id}&evaluator=quality.length")
    expect(page.locator(".regression")).to_have_count(1)

    page.goto(f"/runs/{new.id}/label?evaluator=quality.exact")
    page.get_by_role("button", name="Draw a sample").click()
    with page.expect_navigation():
        page.get_by_role("button", name="true").click()
    expect(page.get_by_text("1 of 4 labelled")).to_be_visible()
    assert len(admin.labels.get("data", "quality.exact", run=new.id)) == 1

    page.goto(f"/evaluators/{new.executions[0].link_id}")
    expect(page.get_by_role("row", name=f"Run {base.id}")).to_contain_text("length 6.000")
    page.get_by_role("link", name="Edit").click()
    page.get_by_role("button", name="Run preview").click()
    expect(page.locator(".trial").first).to_contain_text("length")
    expect(page.locator(".trial")).to_have_count(4)


def test_unsupported_claims_are_marked(page, admin):
    rows = [{"output": "A loan is for three weeks. A card is <b>free</b>", "contexts": ["A loan is for three weeks."]}]
    other = code("def evaluate(output): return {'score': 1, 'claims': [{'claim': 'Mine'}, 2]}", "other")
    with providing() as provider:
        provider.script = by_the_letter
        admin.judges.set_connection(Connection("mock", base_url=provider.url))
        run, _ = score(admin, rows, CLAIMS, other)
    page.goto(f"/runs/{run.id}/rows/0")
    expect(page.get_by_role("list", name="Claims").get_by_role("listitem")).to_have_count(2)
    expect(page.locator(".claims mark")).to_have_text(["A card is <b>free</b>"])
    expect(page.get_by_label("Metadata")).to_contain_text("Mine")
