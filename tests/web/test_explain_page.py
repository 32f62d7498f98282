from playwright.sync_api import expect
from scoring import builtin, score

PLANTED = "<b id=planted>a & b</b>"


def test_a_group_opens_its_rows_and_becomes_a_slice(page, admin):
    rows = [
        {"topic": "plain" if n % 4 else PLANTED, "question": f"Why {n}?", "expected": "a", "actual": "ab"[n % 8 == 0]}
        for n in range(400)
    ]
    run, _ = score(admin, [row | {"passed": row["actual"] == "a"} for row in rows], builtin("exact_match"))
    page.goto(f"/runs/{run.id}")
    page.get_by_role("link", name="Explain", exact=True).click()
    group = page.get_by_role("article", name="Group 1")
    expect(group).to_contain_text(f'topic == "{PLANTED}"')
    expect(group).to_contain_text("50 of 100 rows")
    group.get_by_role("link", name="See its 100 rows").click()
    expect(page.locator("a[data-row]").nth(1)).to_have_text("4")
    page.go_back()
    group.get_by_role("textbox").fill("marked")
    group.get_by_role("button", name="Make a slice").click()
    expect(page.locator("a[data-row]").nth(1)).to_have_text("4")
    assert admin.slices.ids(admin.slices.get("data", "marked").id) == [str(n) for n in range(0, 400, 4)]
    page.goto(f"/runs/{run.id}/explain")
    page.get_by_label("Case fields").fill("passed")
    page.get_by_role("button", name="Apply").click()
    expect(group).to_contain_text("passed == false")
