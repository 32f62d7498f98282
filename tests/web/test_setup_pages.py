"""Uploading, setting up evaluators and administering, in a browser."""

import re

import pytest
from judges.provider import PRICES, Says, judge, providing, verdict
from playwright.sync_api import expect
from scoring import code, counts, finish, publish, score
from servers import WINDOW
from support import eventually, write_jsonl

from marksheet.model.evaluators import Grants, Module
from marksheet.model.judges import Connection
from marksheet.service import Service

ROWS = [
    {"question": "Capital of France?", "gold": "Paris", "reply": {"text": "Paris"}, "split": "test"},
    {"question": "Capital of Italy?", "gold": "Rome", "reply": {"text": "Milan"}, "split": "test"},
    {"question": "Capital of Spain?", "gold": "Madrid", "reply": {"text": "Madrid"}, "split": "train"},
]
expect.set_options(timeout=30_000)


@pytest.fixture
def dataset(admin, request):
    return publish(admin, ROWS, request.node.name)


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).last.click()


def fill(page, fields):
    for label, text in fields.items():
        box = page.get_by_label(re.compile(rf"^\s*{label}")).first
        box.fill(text)
        box.blur()


def begin(page, dataset, tile):
    page.goto(f"/datasets/{dataset.id}/evaluators")
    press(page, "Attach an evaluator", "link")
    press(page, tile, "heading")


def test_a_file_is_remedied_and_previewed_before_it_is_kept(page, admin, site, dataset, tmp_path):
    (file := tmp_path / "cities.csv").write_bytes("city,n\nZürich,1\nBern,2\n".encode("cp1252"))
    page.goto("/datasets/upload")
    page.get_by_label("File").first.set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("“Encoding”")
    fill(page, {"Encoding": "cp1252"})
    expect(page.locator("#staged")).to_contain_text("Zürich")
    assert "cities" not in [each.name for each in admin.datasets.list()]
    fill(page, {"Dataset name": dataset.name})
    press(page, "Create dataset")
    expect(page.get_by_role("alert")).to_contain_text("already a dataset")
    fill(page, {"Dataset name": "cities"})
    press(page, "Create dataset")
    expect(page.locator("tbody")).to_contain_text("Bern")

    for choice in ("Discard", "Save version"):
        press(page, "Upload a version", "link")
        page.get_by_label("File").first.set_input_files(write_jsonl("more.jsonl", [{"id": "x", "city": "Chur"}]))
        page.get_by_label("The new version has").select_option("append")
        press(page, choice)
    assert [each.rows for each in admin.datasets.versions("cities")] == [2, 3]
    with Service.open(site.url) as store:
        assert counts(store)["datasources"] == counts(store)["dataset_versions"]
    press(page, "Versions", "link")
    press(page, "Version 1", "link")
    expect(page.locator("tbody tr")).to_have_count(2)


def test_rows_under_a_key_are_uploaded(page, tmp_path):
    (file := tmp_path / "log.json").write_text('{"samples": [{"city": "Chur"}]}')
    page.goto("/datasets/upload")
    page.get_by_label("File").first.set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("“Rows at” one of its arrays of objects: samples (1)")
    fill(page, {"Rows at": "samples"})
    expect(page.locator("#staged")).to_contain_text("Chur")
    press(page, "Discard")


def test_a_built_in_is_mapped_previewed_and_run(page, admin, dataset):
    begin(page, dataset, "exact_match")
    expect(page.locator("#paths option[value='reply.text']")).to_have_text("Paris")
    fill(page, {"Field for expected": "gold"})
    press(page, "Attach")
    expect(page.get_by_role("alert")).to_contain_text("'actual' has nothing to read")
    fill(page, {"Field for actual": "reply.text"})
    page.get_by_label("Value of case_sensitive").select_option("false")
    expect(page.locator(".trial .badge")).to_have_text(["true", "false", "true"])
    press(page, "Attach")
    [link] = admin.links.list(dataset.id)
    assert link.mapping.path_mapping == {"expected": "gold", "actual": "reply.text"}
    assert link.mapping.literal_mapping == {"case_sensitive": False}
    press(page, "Run", "link")
    page.get_by_label("Split").select_option("test")
    press(page, "Start run")
    run = finish(admin, admin.runs.list(1, dataset.id)[0])
    assert page.url.endswith(f"/runs/{run.id}")
    assert run.executions[0].summary.mean == 0.5

    page.goto(f"/datasets/{dataset.id}/settings")
    page.get_by_role("button", name="Delete dataset").click()
    page.get_by_label("Also delete 1 run").check()
    press(page, "Delete dataset")
    assert dataset.id not in [each.id for each in admin.datasets.list()]


def test_code_is_versioned_granted_shared_and_detached(page, admin, dataset):
    begin(page, dataset, "Python code")
    fill(page, {"Name": "brief", "Python source": "def evaluate(text: str):\n    return len(text) < 6"})
    fill(page, {"Field for text": "gold"})
    page.get_by_role("button", name="Run preview").click()
    expect(page.locator(".trial b")).to_have_text(["1", "1", "0"])
    press(page, "Attach")
    press(page, "Edit", "link")
    fill(page, {"Python source": "def evaluate(text: str:"})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("line 1")
    expect(page.get_by_label("Field for text")).to_have_value("gold")
    fill(page, {"Python source": "def evaluate(text: str):\n    return len(text) < 5"})
    press(page, "Save")
    expect(page.locator("del")).to_contain_text("< 6")
    expect(page.locator("ins")).to_contain_text("< 5")
    fill(page, {"Environment variables": "REGION"})
    press(page, "Save grants")
    [link] = admin.links.list(dataset.id)
    assert [v.grants for v in admin.evaluators.versions(link.evaluator.id)] == [Grants(), Grants(variables=("REGION",))]

    begin(page, publish(admin, [{"text": "short"}], "sharer"), "brief")
    press(page, "Attach")
    press(page, "Detach", "link")
    expect(page.get_by_role("region", name="What will stay")).to_contain_text("still in use as brief")
    press(page, "Detach")
    page.goto(f"/evaluators/{link.id}/detach")
    expect(page.get_by_role("region", name="What will go")).to_contain_text("The code brief and its 2 versions")
    press(page, "Detach")
    assert admin.catalog.evaluators([link.evaluator.id]) == []


def test_saving_an_untouched_form_changes_nothing(page, admin, dataset):
    source = "\r\ndef evaluate(a, b: str, c, **more):\r\n    return 1\r\n"
    literals = {"a": "12", "b": "", "c": {"k": [None]}, "extra": "two\nlines"}
    for spec in (
        code(source, literals=literals, paths={"far": "gold"}, modules={"m": Module("m.py", "X = 1")}, timeout=0.25),
        judge(
            "{gold}",
            ("a = b", "c"),
            model="openai/m",
            template_format="F_STRING",
            parameters={"max_tokens": 9, "seed": 0},
        ),
    ):
        before = admin.links.attach(dataset.id, spec)
        page.goto(f"/evaluators/{before.id}/edit")
        press(page, "Save")
        assert page.url.endswith(f"/evaluators/{before.id}")
        after = admin.links.get(before.id)
        assert (after.mapping, after.output, after.description) == (before.mapping, before.output, before.description)
        assert len(admin.evaluators.versions(before.evaluator.id)) == 1


def test_a_judge_shows_its_prompt_and_its_cost_before_any_call(page, admin, dataset):
    with providing("openai") as provider:
        provider.script = lambda call: verdict("correct", "It matches.")
        admin.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
        begin(page, dataset, "correctness")
        fill(page, {"Field for reference": "gold", "Field for response": "reply.text"})
        expect(page.locator(".turn").nth(1)).to_contain_text("Capital of France?")
        page.get_by_text("More settings").click()
        fill(page, {"Model": "mock/m", "Most tokens in a reply": "300"})
        press(page, "Attach")
        press(page, "Run", "link")
        expect(page.locator("#estimate td").nth(1)).to_have_text("3")
        assert provider.calls == []
        fill(page, {"Cap in calls": "2"})
        press(page, "Start run")
        assert finish(admin, admin.runs.list(1, dataset.id)[0]).spending.max_calls == 2
        assert provider.calls[0].body["max_tokens"] == 300
        page.goto(f"/evaluators/{admin.links.list(dataset.id)[0].id}/edit")
        page.get_by_role("button", name="Call the judge").click()
        expect(page.locator(".trial").first).to_contain_text("It matches.")
        expect(page.locator("#preview")).to_contain_text("Cost of this preview: $0.0900.")
        provider.calls, provider.script = [], lambda call: provider.hang()
        page.get_by_role("button", name="Call the judge").click()
        # The page's requests pass the fixture's route, which lets them on only during a call to Playwright.
        eventually(lambda: page.wait_for_timeout(20) or provider.calls)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#preview")).to_have_text("The preview was cancelled.")
    press(page, "Cancel", "link")
    press(page, "Detach", "link")
    page.get_by_label("Also delete the prompt").check()
    press(page, "Detach")
    expect(page.get_by_role("heading", name="No evaluators yet")).to_be_visible()


def test_a_slice_is_made_by_a_rule(page, dataset):
    page.goto(f"/datasets/{dataset.id}/slices")
    fill(page, {"Name": "m", "Field": "replies", "Value": "m"})
    page.get_by_label("Comparison").select_option("contains")
    press(page, "Create slice")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'reply'?")
    fill(page, {"Field": "reply.text"})
    press(page, "Create slice")
    expect(page.locator("td").nth(2)).to_have_text("2")


def test_awkward_text_is_plain_and_a_viewer_is_offered_nothing(sign_in, admin, site):
    markup = '"><img src=x onerror=alert(1)><script>alert(1)</script>'
    rows = [
        {"id": markup, markup: "مرحبا \u202e بالعالم", "text": "x" * 100_000, "k" * 500: {markup: 1}, "split": markup}
    ]
    home = f"/datasets/{publish(admin, [*rows, {'id': 'y' * 5000, 'text': markup}]).id}"
    link = score(admin, None, code("def evaluate(text: str): return 1"))[0].executions[0].link_id
    read = [home + tab for tab in ("", "/rows/0", "/rows/1", "/versions", "/slices", "/evaluators", "/runs")]
    read += ["/datasets", f"{home}/settings", f"/evaluators/{link}", f"/evaluators/{link}/detach"]
    written = [f"/evaluators/{link}/edit", f"{home}/run"]
    for key, paths in ((site.key, read + written), (site.key_for("reader", "viewer"), read)):
        page = sign_in(key)
        page.set_viewport_size({"width": 390, "height": 800})
        for path in paths:
            assert page.goto(path).ok
            expect(page.locator("[data-waiting], main img, main script")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
            # Paging, downloading and searching change nothing.
            offers = page.locator("main :is(button, .button):not([rel], [download], form:not([method=post]) > button)")
            assert key == site.key or not offers.count(), path
    assert [page.goto(path).status for path in (*written, "/admin", "/datasets/upload")] == [403] * 4


def test_an_administrator_manages_users_keys_and_connections(page, admin, site):
    page.goto("/admin")
    fill(page, {"Name": "ada"})
    press(page, "Add user")
    page.get_by_label("Role of ada").select_option("viewer")
    press(page, "Change role")
    page.get_by_label("Role of admin").select_option("viewer")
    press(page, "Change role")
    expect(page.get_by_role("alert")).to_contain_text("last administrator")
    press(page, "Make a sign-in link")
    with site.http(None) as http:
        assert http.get(page.get_by_label("The secret").input_value(), headers=WINDOW).status_code == 303
    page.get_by_label("User").select_option(label="ada")
    press(page, "Make key")
    with site.http(secret := page.get_by_label("The secret").input_value()) as http:
        assert http.post("/api/accounts/me", json={}).json()["role"] == "viewer"
        page.reload()
        assert "msk_" not in page.content(), secret
        page.get_by_role("button", name="Revoke").first.click()
        with page.expect_navigation():
            page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        assert http.post("/api/accounts/me", json={}).status_code == 401

    press(page, "Connections", "link")
    fill(page, {"Name": "local", "Base URL": site.address, "Input price": "1"})
    press(page, "Save connection")
    expect(page.get_by_role("alert")).to_contain_text("both the input price")
    fill(page, {"Output price": "2.5"})
    page.get_by_label("Reply format").select_option(label="JSON mode")
    press(page, "Save connection")
    saved = Connection("local", base_url=site.address, input_price=1, output_price=2.5, reply_format="json")
    assert saved in admin.judges.connections()


def test_a_built_in_that_calls_a_model_is_paid_for_only_when_asked(page, admin, dataset):
    with providing() as provider:
        provider.script = lambda call: Says('{"criterion_1": {"explanation": "It is a city.", "verdict": "yes"}}')
        admin.judges.set_connection(Connection("rubrics", base_url=provider.url))
        begin(page, dataset, "rubric")
        fill(page, {"Field for output": "reply.text", "Field for criteria": "gold", "Value of model": "rubrics/m"})
        expect(page.locator(".trial")).to_have_count(3)
        assert provider.calls == []
        page.get_by_role("button", name="Call the model").click()
        expect(page.locator(".trial").first).to_contain_text("Every criterion passed.")
        press(page, "Attach")
        press(page, "Run", "link")
        expect(page.locator("#estimate")).to_contain_text("rubrics/m")
