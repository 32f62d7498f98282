"""From a run's failures to a run on them alone, in a browser."""

from playwright.sync_api import expect
from scoring import code, column, finish, publish, records

from marksheet.model.runs import RunRequest


def test_the_rows_that_filters_leave_are_scored_again(page, admin):
    dataset = publish(admin, [{"n": n} for n in range(1, 7)], "numbers")
    even = code("def evaluate(n: int): return n % 2 == 0", "even")
    run = finish(admin, admin.runs.start(RunRequest(dataset.id, evaluators=(even,))))

    page.goto(f"/runs/{run.id}/rows?failed=even&where=m > 1")
    expect(page.get_by_role("alert")).to_contain_text("No row has 'm'")
    page.get_by_label("Where").fill("n > 1")
    with page.expect_navigation():
        page.get_by_role("button", name="Apply").click()
    expect(page.locator("[data-row]")).to_have_text(["2", "4"])
    page.get_by_role("link", name="Score these").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Start run").click()
    assert column(records(admin, finish(admin, admin.runs.list(1)[0])), "id") == ["2", "4"]
