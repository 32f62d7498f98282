from playwright.sync_api import expect
from scoring import builtin, score

PLANTED = "<b id=planted>a & b</b>"


def test_a_cell_of_the_confusion_matrix_opens_its_rows(page, admin):
    pairs = [("spam", "spam")] * 9 + [(PLANTED, "spam")] * 3 + [(PLANTED, PLANTED)] * 7 + [("spam", "unsure")]
    rows = [{"id": n, "expected": one, "actual": other} for n, (one, other) in enumerate(pairs)]
    base, run = (score(admin, given, builtin("classification"))[0] for given in (rows, None))
    page.goto(f"/runs/{run.id}")
    classes = page.get_by_role("region", name="Classes of classification")
    # The mean of 18/22 and 14/17.
    expect(classes).to_contain_text("Macro F1 0.8209")
    expect(page.locator(".groups")).to_contain_text("classification.macro_f1")
    classes.get_by_role("link", name="3", exact=True).click()
    expect(page.locator("a[data-row]")).to_have_text(["9", "10", "11"])
    expect(page.get_by_label("Expected")).to_have_value(PLANTED)
    page.goto(f"/compare?base={base.id}&new={run.id}&evaluator=classification.macro_f1")
    expect(page.get_by_role("link", name="classification.macro_f1")).to_be_visible()
    assert "Macro F1 <b>0.8209" in page.request.get(f"/runs/{run.id}/export?format=html").text()
