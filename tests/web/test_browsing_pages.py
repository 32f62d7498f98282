"""Finding rows, keeping them as a slice, and downloading them."""

from playwright.sync_api import expect
from scoring import code, publish, score
from support import read_jsonl

ROWS = [
    {"id": f"r{n}", "n": n, "meta": {"topic": ["", "tax", "law"][n % 3]}, "q": "a topic" if n in (4, 9) else "other"}
    for n in range(12)
]


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="JSONL").click()
    return download.value.suggested_filename, read_jsonl(download.value.path())


def test_a_datasets_rows_are_searched_sliced_and_downloaded(page, admin):
    home, shown = f"/datasets/{publish(admin, ROWS, 'my set').id}", page.locator("[data-row]")
    page.goto(home)
    page.get_by_label("Search").fill("topic")
    page.keyboard.press("Enter")
    expect(shown).to_have_text(["r4", "r9"])
    assert downloaded(page) == ("my-set-version-1-search-topic.jsonl", [ROWS[4], ROWS[9]])
    shown.first.click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("h1")).to_have_text("Row r9")

    page.goto(f"{home}/slices")
    page.get_by_label("Call it").fill("hard")
    page.get_by_label("Ids").fill("r1\n r77 \n")
    page.get_by_role("button", name="Create from ids").click()
    expect(page.get_by_role("alert")).to_contain_text("no datapoint 'r77'")
    page.get_by_label("Ids").fill("r1\n r7 \n")
    page.get_by_role("button", name="Create from ids").click()
    page.get_by_role("link", name="hard").click()
    expect(shown).to_have_text(["r1", "r7"])
    page.get_by_label("Slice", exact=False).first.select_option("")
    page.get_by_label("Choose row r5").check()
    page.get_by_label("Put rows in").fill("hard")
    page.get_by_role("button", name="Add ticked rows").click()
    expect(shown).to_have_text(["r1", "r5", "r7"])
    page.get_by_label("Choose row r1").check()
    page.get_by_role("button", name="Take ticked rows out").click()
    expect(shown).to_have_text(["r5", "r7"])


def test_a_runs_counts_lead_to_their_rows_which_export_as_shown(page, admin):
    passes = code("def evaluate(n: int): return int(n % 4 > 0)", "passes")
    size = code("def evaluate(n: int): return {'score': n, 'label': 'big' if n > 8 else 'small'}", "size")
    run, shown = score(admin, ROWS, passes, size, name="night/ly")[0], page.locator("[data-row]")
    page.goto(f"/runs/{run.id}")
    page.get_by_label("Group by a field").select_option("meta.topic")
    page.get_by_role("row", name="(empty)").get_by_role("link").first.click()
    expect(shown).to_have_text(["r0", "r3", "r6", "r9"])

    page.goto(f"/runs/{run.id}")
    page.get_by_role("article", name="size").locator(".bars rect").last.click()
    expect(shown).to_have_text(["r9", "r10", "r11"])
    page.go_back()
    page.get_by_role("article", name="passes").get_by_role("link", name="0", exact=True).click()
    expect(shown).to_have_text(["r0", "r4", "r8"])
    page.get_by_label("Put rows in").fill("failing")
    page.get_by_role("button", name="Add all 3 that match").click()
    expect(page).to_have_url(f"/datasets/{run.dataset_id}?slice=failing")
    expect(shown).to_have_text(["r0", "r4", "r8"])

    page.goto(f"/runs/{run.id}/rows?evaluator=size&label=big")
    page.get_by_label("Order").select_option("highest")
    expect(shown).to_have_text(["r11", "r10", "r9"])
    records = [ROWS[n] | {"passes": 1, "size": n, "size_label": "big"} for n in (11, 10, 9)]
    assert downloaded(page) == ("night-ly-size-big-highest.jsonl", records)
    page.get_by_label("Evaluator").select_option("passes")
    expect(shown).to_have_count(12)
    expect(page.get_by_label("Label")).to_have_value("")
