"""Several runs in one table, in a browser."""

import pytest
from playwright.sync_api import expect
from scoring import builtin, finish, upload

from marksheet.model.evaluators import Code
from marksheet.model.runs import Application, RunRequest
from marksheet.model.standings import Contender, Standing, Standings
from marksheet.model.totals import Latency
from marksheet.server.web.standings import plot

ROWS = [{"id": f"r{n}", "question": f"What follows {n}?", "n": n, "expected": str(n + 1)} for n in range(40)]
PLANTED = "<b id=planted>no idea</b>"


def test_runs_are_chosen_marked_and_read_side_by_side(page, admin):
    ids = []
    for name, wrong in (("weak", 20), ("strong", 2), ("close", 3)):
        task = Application(Code(f"def evaluate(n):\n    return {PLANTED!r} if n < {wrong} else str(n + 1)"))
        rows = None if ids else upload(admin, ROWS).id
        request = RunRequest("data", rows, (builtin("exact_match", actual="output"),), name=name, task=task)
        ids.append(finish(admin, admin.runs.start(request)).id)

    page.goto("/runs")
    page.get_by_role("link", name="Table").click()
    for name in ("weak", "strong", "close"):
        page.get_by_label(name).check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".standing .badge")).to_have_text(["behind", "best", "tied"])
    expect(page.locator(".standing b")).to_have_text(["50.0%", "95.0%", "92.5%"])
    expect(page.locator(".scatter circle")).to_have_count(3)
    # All three are wrong on the first two rows, so the first that they differ on is the third.
    expect(page.locator("#row")).to_contain_text("1 of 18")
    expect(page.locator("#row header")).to_contain_text("What follows 2?")
    expect(page.locator(".abreast > div")).to_contain_text([PLANTED, "3", PLANTED])
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#row header")).to_contain_text("What follows 3?")
    page.get_by_role("link", name="Show all rows").click()
    expect(page.locator("#row")).to_contain_text("1 of 40")
    assert page.goto("/compare/table?runs=1,x").status == 400


def placed(*costs):
    def run(number, cost):
        score = Standing("check", 10, 0, 0, number / 10, (0.0, 0.4), True)
        return Contender(number, "", "completed", 10, 0, cost and cost * 10, cost, 0, Latency(1, 2), [score])

    return plot(Standings([run(number, cost) for number, cost in enumerate(costs, 1)], [], []), "check")


def test_the_plot_spreads_costs_of_any_range_and_leaves_out_unknown_ones():
    near, far = placed(0.001, None, 0.002), placed(0.0001, 0.001, 0.01)
    assert [(dot.across, dot.x, dot.y) for dot in near.dots] == [("$1.00", 45.45, 75), ("$2.00", 90.91, 25)]
    assert far.across.endswith("(log scale)") and far.dots[1].x == pytest.approx(50)
    assert placed(None, None).across == "Median latency"
