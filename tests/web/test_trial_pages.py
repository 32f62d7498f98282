from playwright.sync_api import expect
from scoring import builtin, score

expect.set_options(timeout=30_000)


def test_trials_are_declared_on_the_start_page_and_changed_on_the_runs(site, page):
    rows = [{"case": n // 4, "actual": "a", "expected": "a"} for n in range(80)]
    with site.connect() as service:
        dataset = score(service, rows, builtin("exact_match"))[0].dataset_id
    page.goto(f"/datasets/{dataset}/run")
    page.get_by_label("Trials of").fill("case")
    page.get_by_role("button", name="Start run").click()
    card = page.get_by_role("article", name="exact_match")
    # Wilson's intervals of 20 in 20, and of 80 in 80.
    expect(card).to_contain_text("83.9% to 100.0%, over 20 cases")
    page.get_by_role("button", name="Trials").click()
    page.get_by_label("Trials of").fill("none")
    page.get_by_role("button", name="Save").click()
    expect(card).to_contain_text("95.4% to 100.0%")
