"""Members correct a dataset in the browser."""

from playwright.sync_api import expect
from scoring import builtin, publish, score, stored_rows

from marksheet.model.datasets import RowChange

ROWS = [{"id": "a", "text": "\nTwo\nlines ", "raw": "x\r\ny", "want": "Rome", "n": 1}, {"id": "b", "text": "Bern"}]


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_two_members_who_edit_one_row_lose_nothing(page, admin):
    home = f"/datasets/{publish(admin, ROWS, 'both').id}"
    page.goto(f"{home}/rows/0")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("want", exact=True).fill("Paris")
    admin.datasets.edit("both", [RowChange("a", {"n": 2})])
    press(page, "Save")
    assert stored_rows(admin, "both").objects() == [ROWS[0] | {"want": "Paris", "n": 2}, ROWS[1]]
    expect(page.locator("ins", has_text="Paris")).to_be_visible()

    page.goto(f"{home}/row?row=a")
    page.get_by_label("want", exact=True).fill("Mine")
    admin.datasets.edit("both", [RowChange("a", {"want": "Theirs", "n": 3})])
    press(page, "Save")
    expect(page.locator(".entry .notice")).to_contain_text("Theirs")
    expect(page.get_by_label("want", exact=True)).to_have_value("Mine")
    assert stored_rows(admin, "both").objects()[0]["want"] == "Theirs"
    page.get_by_label("Kind of field 3").select_option("none")
    press(page, "Save")
    assert stored_rows(admin, "both").objects()[0] == {"id": "a", "text": ROWS[0]["text"], "want": "Mine", "n": 3}


def test_rows_are_added_removed_and_brought_back(page, admin):
    home = f"/datasets/{publish(admin, [{'text': 'one', 'n': 1}, {'text': 'two', 'n': 2}], 'numbered').id}"
    page.goto(home)
    page.get_by_label("Choose row 1").check()
    press(page, "Remove ticked rows from the dataset")
    expect(page.locator(".counts")).to_contain_text("0 changed, 0 added, 1 removed")
    page.goto(f"{home}/row")
    page.get_by_label("text", exact=True).fill("three")
    page.get_by_label("n", exact=True).fill("3,")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("is not JSON")
    page.get_by_label("n", exact=True).fill("3")
    press(page, "Save")
    rows = stored_rows(admin, "numbered")
    assert (rows.ids, rows.objects()[1]) == (["0", "2"], {"text": "three", "n": 3})
    page.goto(f"{home}/versions")
    with page.expect_navigation():
        page.get_by_role("button", name="Make current").last.click()
    assert stored_rows(admin, "numbered").values("text") == ["one", "two"]


def test_a_filter_and_one_row_of_a_run_are_copied(page, admin):
    rows = [{"id": want, "got": "a", "want": want} for want in "abc"]
    run, _ = score(admin, rows, builtin("exact_match", "correct", actual="got", expected="want"))
    page.goto(f"/runs/{run.id}/rows/1")
    page.get_by_label("Copy this row to").fill("hard")
    press(page, "Copy")
    page.goto(f"/runs/{run.id}/rows?failed=correct")
    page.get_by_label("Copy rows to").fill("hard")
    press(page, "Copy all 2")
    expect(page.get_by_role("status")).to_contain_text("1 chosen row was here already")
    assert stored_rows(admin, "hard").ids == ["b", "c"]
