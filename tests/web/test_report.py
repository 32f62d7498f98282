"""The trend, the HTML report, and what a run's pages say of how it was scored."""

import html
import re
from pathlib import Path

import pytest
from judges.provider import PRICES, judge, providing, verdict
from playwright.sync_api import expect
from scoring import builtin, code, finish, publish
from support import cli

import marksheet
from marksheet.model.datasets import Selection
from marksheet.model.evaluators import Code
from marksheet.model.judges import Connection, Spending
from marksheet.model.links import LinkChange
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import RunRequest
from marksheet.server.web import report

# Rows 10, 20 and 30 are wrong.
ROWS = [
    {"id": f"r{n}", "n": n, "topic": "ab"[n % 2], "split": "test" if n < 40 else "train", "gold": "yes"}
    | {"actual": "no" if n in (10, 20, 30) else "yes"}
    for n in range(100)
]
HALF = '''
def evaluate(n: int):
    """Even rows have a depth."""
    assert n % 2 == 0
    return min(n, 8) / 8  # secret
'''
FIVE = "def evaluate(n: int): return {key: n >= 5 for key in 'abcde'}"


def ran(service, dataset, *specs, **options):
    return finish(service, service.runs.start(RunRequest(dataset, None, specs, **options)))


def headings(text):
    found = re.findall(r"<h2>((?:Errors|Lowest|Highest).*?)</h2>", text)
    return [html.unescape(re.sub(r"<[^>]*>", "", each)) for each in found]


def test_a_trend_is_headed_by_a_whole_run_and_a_runs_pages_name_what_scored_it(admin, page):
    publish(admin, ROWS, "trend")
    specs = code(FIVE, "five"), builtin("exact_match", expected="gold")
    whole = ran(admin, "trend", *specs, name="nightly")
    ran(admin, "trend", *specs, name="trial", selection=Selection(rows=5))
    ran(admin, "trend", *specs, name="held out", selection=Selection(("test",)))
    with providing() as provider:
        admin.judges.set_connection(Connection("mock", "openai", provider.url, **PRICES))
        capped = ran(admin, "trend", *specs, judge("{{actual}}{{n}}"), name="capped", spending=Spending(max_calls=2))
    assert capped.status == "capped"
    admin.links.update(whole.executions[0].link_id, LinkChange(definition=Code(FIVE + " # edited")))

    page.goto(f"/runs?dataset={whole.dataset_id}")
    expect(page.locator(".trend .headline")).to_have_text(["95.0%"] * 5 + ["97.0%", "–"])
    trend, day = page.get_by_role("figure", name="Trend of exact_match"), whole.created_at
    expect(trend.locator("figcaption")).to_contain_text(f"nightly, {day.day} {day:%b %Y}: 100 rows, dataset version 1")
    expect(trend.locator(".ticks bdi")).to_have_text(["nightly", "trial", "held out", "capped"])
    expect(trend.locator(".key")).to_contain_text("first 5 rows; only test; capped")
    expect(page.get_by_role("row", name="trial")).to_contain_text("5 of 100")

    trend.locator("figcaption a").click()
    version = whole.executions[0].version_name
    expect(page.get_by_role("article", name="five.a")).to_contain_text(f"five, version {version}")
    expect(page.locator(".facts")).to_contain_text(f"Took{whole.seconds_worked:.1f} s")
    for tab in ("rows", "label", "agreement"):
        page.goto(f"/runs/{whole.id}/{tab}?evaluator=exact_match")
        expect(page.locator(".heading")).to_contain_text("trend, version 1 · exact_match: expected ← gold")
    page.get_by_role("link", name="Evaluators").click()
    expect(page.get_by_role("article", name="About exact_match")).to_contain_text("actual ← actual")
    expect(page.get_by_role("article", name="About five").locator("pre")).to_have_text(FIVE)


def test_a_dataset_that_is_only_run_on_one_split_has_that_trend(admin, site):
    publish(admin, ROWS, "split")
    for rows in (None, None, 5):
        run = ran(admin, "split", builtin("exact_match", expected="gold"), selection=Selection(("test",), rows))
    with site.http() as http:
        text = http.get(f"/runs?dataset={run.dataset_id}").text
    assert '"headline">92.5%' in text and "40 rows of test" in text


def test_the_report_is_the_same_from_the_page_the_command_and_python(admin, page, site):
    publish(admin, ROWS, "sent")
    with providing() as provider:
        provider.script = lambda call: verdict("pass")
        admin.judges.set_connection(Connection("mock", "openai", provider.url, **PRICES))
        specs = builtin("exact_match", expected="gold"), code(HALF, "depth"), judge("Is {{actual}} kind?")
        run = ran(admin, "sent", *specs)
    truth = {
        each.id: int(each.position not in (10, 20, 30)) for each in admin.analysis.sample(run.id, "exact_match", 20)
    }
    admin.labels.add("sent", "exact_match", truth, run=run.id)
    (agreement,) = admin.analysis.agreement(run.id, evaluator="exact_match")

    page.goto(f"/runs/{run.id}?by=topic")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download report").click()
    download.value.save_as("page.html")
    cli("export", run.id, "command.html", "--by", "topic", "--url", site.url)
    with marksheet.connect(site.address, site.key):
        marksheet.Run.get(run.id).export("python.html", by="topic")
        with pytest.raises(ValueError, match="`by` groups a report"):
            marksheet.Run.get(run.id).export("results.csv", by="topic")
    text = Path("page.html").read_text()
    assert text == Path("command.html").read_text() == Path("python.html").read_text()
    assert headings(text) == [
        "Lowest scores of exact_match 3 rows that failed",
        "Errors of depth 10 of 50 rows in error",
        "Lowest scores of depth 4 rows below the run's best score, 1",
    ]
    assert "# secret" not in text

    page.goto(Path("page.html").resolve().as_uri())
    expect(page.locator(".example")).to_have_count(17)
    expect(page.locator("section", has_text="By split, slice and topic").locator("tbody tr")).to_have_count(5)
    expect(page.get_by_role("article", name="About depth")).to_contain_text("Even rows have a depth.")
    for part in ("mock/m", "Is {{actual}} kind?"):
        expect(page.get_by_role("article", name="About judge")).to_contain_text(part)
    corrected = page.get_by_role("article", name="Corrected rate of exact_match")
    expect(corrected).to_contain_text(f"{agreement.corrected.rate:.1%}")
    expect(corrected).to_contain_text("The evaluator alone says 97.0%")


def test_no_row_that_passes_is_among_the_worst(local):
    publish(local, ROWS)
    number, flag = "def evaluate(n: int): return n", "def evaluate(n: int): return n < 2"
    run = ran(
        local,
        "data",
        code(number, "floor", OutputConfig("continuous", threshold=7)),
        code(number, "cost", OutputConfig("continuous", "MINIMIZE", lower=0)),
        code(flag, "toxic", OutputConfig(direction="MINIMIZE")),
        code("def evaluate(n: int): return False", "never"),
    )
    report.write(local, run, Path("report.html"))
    assert headings(Path("report.html").read_text()) == [
        "Lowest scores of floor 7 rows below the threshold of 7",
        "Highest scores of cost 25 of 99 rows above the best possible score, 0",
        "Highest scores of toxic 2 rows that failed",
        "Lowest scores of never 25 of 100 rows that failed",
    ]
