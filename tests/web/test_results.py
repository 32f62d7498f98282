"""Reading, comparing and labelling runs, in a browser."""

import re
from pathlib import Path

import pytest
from judges.provider import judge, providing, verdict
from playwright.sync_api import expect
from scoring import builtin, code, finish, score, upload
from support import cli, eventually, read_jsonl

from marksheet.model.benchmarks import Rule
from marksheet.model.evaluators import Code
from marksheet.model.judges import Connection, Spending
from marksheet.model.output_configs import OutputConfig
from marksheet.model.runs import Application, RunRequest

expect.set_options(timeout=30_000)

CHECK = """
def evaluate(actual: str):
    if actual == "item 7 is wrong":
        raise ValueError("seven is unlucky")
    return {"score": len(actual), "rationale": f"Counted {actual}"}
"""
HOSTILE = [
    "<img src=x onerror='window.hit=1'><b id=planted>bold</b>",
    "</div></pre></style><script>window.hit=1</script>{{ 7 * 7 }}",
    "\u202eمرحبا بالعالم שלום",
    "x" * 100_000,
    "many words\n" * 10_000,
]


def answers(wrong_every):
    return [
        {
            "id": f"r{n}",
            "topic": "early" if n < 20 else "late",
            "expected": f"item {n} is right",
            "actual": f"item {n} is {'right' if n % wrong_every else 'wrong'}",
        }
        for n in range(60)
    ]


@pytest.fixture(scope="module")
def runs(site):
    with site.connect() as service:
        specs = builtin("exact_match"), code(CHECK)
        base, new = (score(service, answers(every), *specs, name=f"every {every}")[0] for every in (30, 7))
        service.slices.create("data", "early", rule=Rule("topic", "==", "early"))
    return base.id, new.id


def start(service, dataset, rows, *specs, **options):
    return service.runs.start(RunRequest(dataset, upload(service, rows).id, specs, **options))


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_a_run_leads_from_its_scores_to_the_rows_that_failed(runs, page):
    page.goto("/runs?dataset=1")
    expect(page.locator(".trend")).to_have_count(2)
    page.locator("table").get_by_role("link", name="every 7").click()
    expect(page.get_by_role("article", name="exact_match")).to_contain_text("85.0% 95% interval 73.9% to 91.9%")
    page.get_by_role("row", name="slice early").get_by_role("link").first.click()
    expect(page.locator("tbody tr")).to_have_count(20)
    page.get_by_label("Label").select_option("false")
    expect(page.locator("[data-row]")).to_have_text(["r0", "r7", "r14"])
    with page.expect_download() as download:
        page.get_by_role("link", name="JSONL").click()
    assert {record["id"] for record in read_jsonl(download.value.path())} == {"r0", "r7", "r14"}
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.locator("ins, del")).to_have_text(["right", "wrong"])
    expect(page.get_by_role("article", name="check")).to_contain_text("Counted item 0 is wrong")
    press(page, "j")
    expect(page.locator("h1")).to_have_text("Row r7")
    expect(page.locator("pre")).to_contain_text(re.compile("seven is unlucky.*line 4", re.S))


def test_a_run_shows_its_tasks_median_and_p95_latency(site, page):
    task = Application(Code("import asyncio\nasync def evaluate(n): await asyncio.sleep(2 if n == 0 else 0.01)"))
    with site.connect() as service:
        run = finish(
            service, start(service, "timed", [{"n": n} for n in range(5)], builtin("length", text="n"), task=task)
        )
    page.goto(f"/runs/{run.id}")
    median, p95 = (page.locator(f"dt:text-is('{name} latency') + dd").inner_text() for name in ("Median", "p95"))
    assert 10 <= float(re.sub("[^0-9.]", "", median)) < 1600 <= float(re.sub("[^0-9.]", "", p95))


def test_rows_are_searched_sorted_and_paged(runs, page):
    page.goto(f"/runs/{runs[1]}/rows")
    press(page, "]")
    expect(page.locator(".pager")).to_contain_text("51–60 of 60")
    page.keyboard.press("/")
    page.keyboard.type("ITEM 2")
    press(page, "Enter")
    page.get_by_label("Order").select_option("lowest")
    expect(page.locator("[data-row]").first).to_have_text("r21")
    page.goto(f"/runs/{runs[1]}/rows?text=absent")
    expect(page.get_by_text("No rows match")).to_be_visible()


def test_a_run_shows_progress_and_is_cancelled_and_resumed(runs, page, admin):
    with providing() as provider:
        admin.judges.set_connection(Connection("mock", "openai", provider.url))
        provider.script = lambda call: provider.hang()
        run = start(admin, "judged", [{"text": "a"}, {"text": "b"}], judge(), spending=Spending(max_calls=50))
        page.goto(f"/runs/{run.id}")
        expect(page.get_by_text("0 of 2 rows")).to_be_visible()
        # A call that arrived after the cancel would be answered, and its verdict cached.
        eventually(lambda: len(provider.calls) == 2)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(".facts")).to_contain_text("cancelled")
        provider.script = lambda call: verdict("pass", "It is a letter.")
        page.get_by_role("button", name="Resume").click()
        page.get_by_label("Cap in calls").fill("60")
        press(page, "Enter")
        expect(page.locator(".facts")).to_contain_text("completed")
    assert admin.runs.get(run.id).spending.max_calls == 60
    page.goto(f"/runs/{run.id}/rows/0")
    page.get_by_text("Judge trace").last.click()
    expect(page.locator("details[open]")).to_contain_text("It is a letter.")


def test_a_comparison_puts_regressions_side_by_side(runs, page):
    page.goto(f"/compare?new={runs[1]}")
    expect(page.get_by_role("row", name="exact_match")).to_contain_text("-11.7 points")
    expect(page.locator(".regression")).to_have_count(8)
    expect(page.locator(".regression").first.locator("ins, del")).to_have_text(["right", "wrong"])
    page.get_by_role("link", name="Swap", exact=True).click()
    expect(page.locator(".regression h3")).to_have_text(["Row r30"])


def test_a_comparison_is_given_a_key_and_shows_crashes_and_changed_cases(page, admin):
    rows = [{"question": f"Is it {n}?", "expected": "yes", "actual": "yes"} for n in range(20)]
    later = [rows[0] | {"actual": None}, rows[1] | {"expected": "no"}, *rows[2:]][::-1]
    base, new = (finish(admin, start(admin, "keyed", each, builtin("exact_match"))).id for each in (rows, later))
    page.goto(f"/compare?base={base}&new={new}&pair_by=question")
    expect(page.get_by_label("Pair by")).to_have_value("question")
    expect(page.locator(".regression")).to_contain_text("must be text, but is null")
    page.get_by_text("1 changed case").click()
    expect(page.get_by_role("row", name="18 expected")).to_be_visible()


def test_labelling_is_by_keyboard_and_blind(runs, page, admin):
    source = "def evaluate(n: int): return {'score': n % 2 == 0, 'rationale': 'a telling reason'}"
    run = finish(admin, start(admin, "labelled", [{"n": n} for n in range(30)], code(source)))
    page.goto(f"/runs/{run.id}/label")
    page.get_by_label("Rows").fill("10")
    press(page, "Enter")
    sources = set()
    for _ in range(10):
        even = int(page.locator(".entries dd").inner_text()) % 2 == 0
        assert "telling" not in page.content()
        sources.add(re.sub(r'name="once" value="\w+"|\d+', "", page.content()))
        press(page, "1" if even else "2")
    # Numbers and each form's random mark apart, the pages differ only in that the first has no way back.
    assert len(sources) == 2
    expect(page.get_by_role("article", name="Accuracy")).to_contain_text("Agrees on 10 of 10 rows")
    expect(page.get_by_role("article", name="Corrected pass rate")).to_contain_text("alone says 50.0%")


def test_agreement_survives_changed_labels_and_measures_amounts(runs, page, admin):
    rows, source = [{"n": n} for n in range(4)], "def evaluate(n: int): return n / 4"
    first = finish(admin, start(admin, "amounts", rows, code(source)))
    admin.labels.add("amounts", "check", {"0": 0, "1": 0.5, "2": 0.5, "3": 1}, run=first.id)
    bounded = code(source, output=OutputConfig("continuous", lower=0, upper=1))
    page.goto(f"/runs/{finish(admin, start(admin, 'amounts', rows, bounded)).id}/agreement")
    page.get_by_role("button", name="Adopt 4 labels").click()
    expect(page.get_by_role("article", name="Mean absolute error")).to_contain_text("0.125")
    expect(page.get_by_role("article", name="Accuracy")).to_have_count(0)
    other = code("def evaluate(n: int): return 1 - n / 4")
    page.goto(f"/runs/{finish(admin, start(admin, 'amounts', rows, other)).id}/agreement")
    page.get_by_role("button", name="It asks a new question").click()
    expect(page.get_by_text("No labels for check yet")).to_be_visible()


def test_a_viewer_is_offered_nothing_that_changes(runs, site, sign_in):
    page = sign_in(site.key_for("reader", "viewer"))
    for path in ("", f"/{runs[1]}", f"/{runs[1]}/rows", f"/{runs[1]}/label", f"/{runs[1]}/agreement"):
        page.goto(f"/runs{path}")
        expect(page.locator(".loading")).to_have_count(0)
        expect(page.locator("main form[method=post], main .primary, [href='/admin']")).to_have_count(0)


def test_hostile_rows_are_plain_text_in_the_app_and_the_report(runs, page, admin, site):
    def rows(suffix):
        return [
            {"id": f"{n}{text[:150]}", "expected": text, "actual": text + suffix, HOSTILE[0]: text}
            for n, text in enumerate(HOSTILE)
        ]

    echo = code("def evaluate(actual: str): return {'score': 1, 'label': actual[:900], 'rationale': actual[:90000]}")
    specs = builtin("exact_match"), echo, code("def evaluate(actual: str): assert '<' not in actual, actual", "raises")
    base, new = (finish(admin, start(admin, "hostile", rows(end), *specs, name=HOSTILE[0])).id for end in ("", "!"))
    admin.analysis.sample(new, "exact_match", 5)
    cli("export", new, "remote.html", "--url", site.address, env={"MARKSHEET_API_KEY": site.key})
    cli("export", new, "embedded.html", "--url", site.url)
    assert Path("remote.html").read_bytes() == Path("embedded.html").read_bytes()
    own = ["?by=actual", "/rows", "/label", *(f"/rows/{n}" for n in range(len(HOSTILE)))]
    report = Path("remote.html").resolve().as_uri()
    for address in ["/runs", *(f"/runs/{new}{end}" for end in own), f"/compare?base={base}&new={new}", report]:
        page.goto(address)
        expect(page.locator(".loading, [role=alert], #planted, main img, main script")).to_have_count(0)
        assert HOSTILE[0] in page.locator("main").text_content()
        page.evaluate("document.querySelector('details')?.setAttribute('open', '')")
        for width in (1280, 380):
            page.set_viewport_size({"width": width, "height": 800})
            size = page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight, window.hit]")
            assert size[0] <= width and size[1] < 12_000 and size[2] is None, (address, width, size)
