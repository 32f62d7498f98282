"""Forms that edit and share evaluators, and that upload a version, do what they say."""

import html
import re

import pytest
from judges.provider import judge
from playwright.sync_api import expect
from scoring import code, publish, upload
from support import write_jsonl
from web.test_setup_pages import ROWS, begin, fill, press

from marksheet.model.errors import Conflict
from marksheet.model.evaluators import Grants
from marksheet.model.links import InputMapping, LinkChange

SOURCE = "def evaluate(text: str, gold='none'):\n    return len(text) < 6"


def test_two_members_do_not_undo_each_other(server):
    with server.connect() as admin:
        publish(admin, ROWS)
        link = admin.links.attach("data", code(SOURCE, paths={"text": "question"}))
    address = f"/evaluators/{link.id}/edit"

    def hidden(page):
        return {
            name: html.unescape(text) for name, text in re.findall(r'name="(csrf|opened)" value="(.*?)"', page.text)
        }

    with server.http(server.key_for("ann", "member")) as ann, server.http(server.key_for("bo", "member")) as bo:
        hers, his = (hidden(each.get(address)) for each in (ann, bo))
        assert bo.post(address, data=his | {"source": SOURCE.replace("6", "7")}).status_code == 303
        refused = ann.post(address, data=hers | {"source": SOURCE.replace("6", "8")})
        assert refused.status_code == 409
        assert "+     return len(text) &lt; 7</ins>" in refused.text
        assert "len(text) &lt; 8</textarea>" in refused.text
        assert "You both changed the same field" in refused.text
        assert ann.post(address, data=hidden(refused) | {"source": SOURCE.replace("6", "8")}).status_code == 303
    with server.connect() as admin:
        assert [v.definition.source[-1] for v in admin.evaluators.versions(link.evaluator.id)] == ["6", "7", "8"]


def test_code_is_edited_beside_a_colleague_and_another_dataset(page, admin):
    publish(admin, ROWS, "first")
    link = admin.links.attach("first", code(SOURCE, "brief", paths={"text": "question"}))
    page.goto(f"/evaluators/{link.id}/edit")
    page.get_by_text("More settings").click()
    fill(page, {"Timeout in seconds": "5"})
    theirs = code(SOURCE.replace("6", "7")).definition
    admin.links.update(link.id, LinkChange(definition=theirs, mapping=InputMapping({}, {"text": "reply.text"})))
    admin.evaluators.grant(link.evaluator.id, Grants(network=True))
    press(page, "Save")
    expect(page.get_by_role("region", name="Changed meanwhile").locator("ins")).to_contain_text(["< 7", "reply.text"])
    expect(page.get_by_label("Field for text")).to_have_value("reply.text")

    fill(page, {"Field for text": "replies"})
    page.get_by_label("Source of gold").select_option("literal")
    page.get_by_label("Better scores are").select_option(label="Higher")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'reply'?")
    page.get_by_label("Allow fields that").check()
    press(page, "Save")
    link, version = admin.links.get(link.id), admin.evaluators.versions(link.evaluator.id)[-1]
    assert (version.definition.source, version.definition.timeout, version.grants.network) == (theirs.source, 5, True)
    assert link.mapping == InputMapping({}, {"text": "replies"}, ("gold",))
    assert not link.output.follows_results

    begin(page, publish(admin, [{"text": "short"}], "second"), "brief")
    press(page, "Attach")
    page.goto(f"/evaluators/{link.id}/edit")
    expect(page.get_by_label("Source of gold")).to_have_value("literal")
    fill(page, {"Python source": "def evaluate(question: str):\n    return 1"})
    expect(page.get_by_label("Field for question")).to_have_value("question")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("would break 'brief' on the dataset 'second'")
    page.get_by_label("A new version is for").select_option("copy")
    press(page, "Save")
    assert admin.links.get(link.id).evaluator.id != link.evaluator.id


def test_an_edited_judge_is_shared_as_it_is_now(page, admin):
    publish(admin, ROWS, "judged")
    link = admin.links.attach("judged", judge("{{question}}", name="tone", model="openai/m"))
    page.goto(f"/evaluators/{link.id}/edit")
    fill(page, {"User message": "Rude? {{question}}", "Labels": "rude = 1\npolite = 0", "Model": "opneai/m"})
    page.get_by_label("Better scores are").select_option(label="Lower")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'openai'?")
    fill(page, {"Model": "openai/m"})
    press(page, "Save")
    begin(page, publish(admin, ROWS, "sharing"), "tone")
    expect(page.get_by_label(re.compile(r"^\s*Labels"))).to_have_value("rude = 1\npolite = 0")
    press(page, "Attach")
    [shared] = admin.links.list("sharing")
    assert ([each.label for each in shared.output.values], shared.output.direction) == (["rude", "polite"], "MINIMIZE")


@pytest.mark.parametrize("save", ["publish", "join"])
def test_a_version_that_arrives_during_a_save_refuses_it_and_leaves_its_upload(service, monkeypatch, save):
    publish(service, [{"id": "a"}])
    mine = upload(service, [{"id": "a", "n": 1}])
    theirs, write = upload(service, [{"id": "b"}]), service._context.db.write

    def after_a_colleague():
        monkeypatch.undo()
        service.datasets.publish(theirs.id, "data", append=True)
        return write()

    monkeypatch.setattr(service._context.db, "write", after_a_colleague)
    with pytest.raises(Conflict, match="moved on to version 2"):
        getattr(service.datasets, save)(mine.id, "data", based_on=1)
    assert service.datasets.get("data").version.rows == 2
    assert getattr(service.datasets, save)(mine.id, "data", based_on=2).version.number == 3


def test_an_upload_keeps_its_choices_and_says_what_it_will_do(page, admin):
    dataset = publish(admin, [{"id": id_, "n": 1} for id_ in "abc"], "towns")
    rows = [{"id": f"new{n}", **dict.fromkeys("pqrstuvw", n)} for n in range(9)]
    file = write_jsonl("more.jsonl", [*rows, {"id": "last", "rare": 1}])

    def set_split(name):
        page.locator("#options").evaluate("each => each.open = true")
        fill(page, {"Split": name})

    page.goto("/datasets/upload")
    page.get_by_label("File").first.set_input_files(file)
    expect(page.locator("th")).to_have_text(["Id", "Split", *"pqrstuvw", "rare"])
    fill(page, {"Dataset name": " towns "})
    set_split("dev")
    expect(page.locator("#staged .badge").first).to_have_text("dev")
    press(page, "Create dataset")
    press(page, "New version of towns…")
    expect(page.locator("#effect")).to_contain_text("10 rows added, 0 changed, 3 dropped")
    press(page, "Discard")

    page.goto(f"/datasets/upload?dataset={dataset.id}")
    page.get_by_label("File").first.set_input_files(file)
    page.get_by_label("The new version has").select_option("append")
    set_split("test ")
    expect(page.locator("#staged .badge").first).to_have_text("test")
    expect(page.locator("#effect")).to_contain_text("10 rows added, 0 changed, 0 dropped and 3 unchanged")
    publish(admin, [{"id": "d"}], "towns", append=True)
    press(page, "Save version")
    expect(page.locator("#keep")).to_contain_text(re.compile("moved on to version 2.*4 unchanged", re.S))
    press(page, "Save version")
    assert admin.datasets.get("towns").version.splits == {"train": 4, "test": 10}

    page.goto(f"/datasets/upload?dataset={admin.datasets.create('empty').id}")
    page.get_by_label("File").first.set_input_files(file)
    expect(page.locator("#keep")).to_contain_text("this empty dataset")
    publish(admin, [{"id": "theirs"}], "empty")
    press(page, "Save version")
    expect(page.locator("#keep")).to_contain_text(re.compile("moved on to version 1.*1 dropped", re.S))

    page.goto("/datasets/upload")
    page.get_by_label("File").first.set_input_files(file)
    expect(page.locator("#keep")).to_be_visible()
    write_jsonl("more.jsonl", rows)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("more.jsonl has changed or moved")
