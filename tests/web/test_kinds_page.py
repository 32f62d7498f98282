import json

from judges.provider import Says, providing, verdict
from playwright.sync_api import expect
from scoring import builtin, score

from marksheet.model.judges import Connection

PLANTED = "<b id=planted>Says perhaps</b>"


def script(call):
    if "<failure_1>" in call.text:
        return Says(json.dumps({"kinds": [{"name": "hedges", "description": PLANTED}]}))
    return verdict("hedges" if '"perhaps"' in call.text else "other")


def test_failures_are_sorted_on_the_tab_and_a_kind_opens_its_rows(page, admin):
    rows = [{"id": n, "actual": said, "expected": "yes"} for n, said in enumerate(["yes", "perhaps", "no", "perhaps"])]
    run, _ = score(admin, rows, builtin("exact_match"))
    with providing() as provider:
        provider.script = script
        admin.judges.set_connection(Connection("mock", base_url=provider.url))
        page.goto(f"/runs/{run.id}/explain")
        page.get_by_label("Model").fill("m")
        page.get_by_role("button", name="Propose kinds and sort").click()
        expect(page.get_by_role("alert")).to_contain_text("connection/model")
        page.get_by_label("Model").fill("mock/m")
        page.get_by_role("button", name="Propose kinds and sort").click()
        expect(page.locator("#kinds")).to_contain_text(PLANTED)
        admin.runs.get(run.id + 1, wait=20)
    page.reload()
    page.get_by_role("link", name="hedges").click()
    expect(page.locator("a[data-row]")).to_have_text(["1", "3"])
    page.goto(f"/datasets/{run.dataset_id}/run")
    expect(page.get_by_role("checkbox", name="exact_match_kinds")).not_to_be_checked()
    judge = admin.links.list(run.dataset_id)[-1]
    page.goto(f"/evaluators/{judge.id}/edit")
    page.get_by_role("button", name="Save").first.click()
    page.wait_for_url(f"**/evaluators/{judge.id}")
    saved = admin.links.get(judge.id)
    assert (saved.on_request, saved.mapping, saved.output.values) == (True, judge.mapping, judge.output.values)
