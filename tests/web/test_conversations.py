"""Conversations and comparisons, in a browser and as HTML."""

import json
import re

import jinja2
import pytest
from judges.provider import judge, providing, verdict
from playwright.sync_api import expect
from scoring import builtin, code, finish, upload

from marksheet.model.judges import Connection
from marksheet.model.runs import RunRequest
from marksheet.server.web import rendering, report
from marksheet.server.web.transcripts import telling

POLICY = {"role": "system", "content": "# Policy\n\n" + "Be kind to everyone. " * 40}
HOSTILE = (
    "<img src=x onerror='window.hit=1'><script>window.hit=1</script> ![a](http://127.0.0.1:1/a.png) "
    "[b](javascript:alert(1))\n\n[c]: /signout\n\n| left | right |\n|:--|--:|\n| 1 | 2 |"
)


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def chat(city):
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    return [
        POLICY,
        user(f"Is it raining in {city}?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": f"12 mm in {city}"},
        assistant("**Yes.**\n\n1. Take a coat\n2. Or stay in"),
        user(HOSTILE),
    ]


def run(service, dataset, rows, *specs):
    return finish(service, service.runs.start(RunRequest(dataset, upload(service, rows).id, specs)))


def html(value):
    """What a page shows of a value before its raw view is opened."""
    page = rendering.render("value.html", value=value).decode()
    return page.partition('<details class="raw">')[0]


@pytest.fixture(autouse=True)
def value_template(monkeypatch):
    own = jinja2.DictLoader({"value.html": '{% import "parts.html" as ui with context %}{{ ui.whole(value) }}'})
    monkeypatch.setattr(rendering._TEMPLATES, "loader", jinja2.ChoiceLoader([own, rendering._TEMPLATES.loader]))


def test_a_row_reads_as_a_conversation_wherever_it_is_shown(page, admin, tmp_path):
    rows = [
        {"a": "1", "b": {"x": [2]}, "c": "3", "chat": chat(city), "reply": assistant("*Done*")}
        for city in ("Oslo", "Lima")
    ]
    done = run(admin, "chats", rows, code("def evaluate(chat: list): return False"))
    for table in (f"/runs/{done.id}/rows", f"/datasets/{done.dataset_id}"):
        page.goto(table)
        expect(page.locator("tbody tr").last).to_contain_text("Is it raining in Lima?")
        expect(page.locator("tbody")).not_to_contain_text("Policy")
    report.write(admin, done, tmp_path / "report.html")
    for address in (
        f"/runs/{done.id}/rows/0",
        f"/datasets/{done.dataset_id}/rows/0",
        (tmp_path / "report.html").as_uri(),
    ):
        page.goto(address)
        if address.startswith("file"):
            page.locator(".example > summary").first.click()
        expect(page.locator(".entries").first.locator("> div > dt")).to_have_text(["a", "c", "chat", "reply", "b.x"])
        shown = page.locator(".conversation").first
        expect(shown.locator(".speaker")).to_have_text(["System", "User", "Assistant", "Assistant", "User"])
        expect(shown.locator(".call")).to_have_text(re.compile(r"weather\s+city\s*Oslo\s+Result\s*12 mm in Oslo"))
        expect(shown.locator(".turn").first).to_have_css("border-radius", "8px")
        expect(shown.locator("strong, li, td")).to_have_text(["Yes.", "Take a coat", "Or stay in", "1", "2"])
        expect(page.locator(".conversation").nth(1).locator("em")).to_have_text("Done")
        expect(shown.locator("img, script, a, [style]")).to_have_count(0)
        expect(shown.locator(".turn").last).to_contain_text(HOSTILE.partition("\n\n|")[0].replace("\n\n", " "))
        shown.get_by_text("Raw", exact=True).click()
        assert json.loads(shown.locator(".raw pre").inner_text()) == chat("Oslo")


def test_a_comparison_says_each_thing_once_and_keeps_its_evaluator(page, admin):
    reference = "It is a long story. " * 40 + "The end."
    fillers = {name: f"about {name}" for name in ("topic", "source", "author", "question")}
    long = "a_check_whose_name_is_much_wider_than_the_screen_of_a_phone"
    specs = [builtin("exact_match", name, actual="output.answer", expected="gold") for name in (long, "second")]
    opening = [user("Hello"), assistant("Hello"), user("Well?")]
    cases = [fillers | {"id": n, "question": f"Is it {n}?", "gold": reference} for n in range(12)]
    rows = [
        [case | {"output": {"answer": answer}, "chat": [*opening, assistant(f"*{word}*")]} for case in cases]
        for answer, word in ((reference, "Gladly"), ("No idea", "Sorry"))
    ]
    base, new = (run(admin, "answers", each, *specs).id for each in rows)
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(f"/compare?base={base}&new={new}&evaluator=second&output_fields=chat")
    first = page.locator(".regression").first
    expect(first.locator("header dd", has_text="The end.")).to_have_text(reference)
    assert first.locator("header dd .clipped").count() == 0
    assert [first.locator(".sides .text").all_inner_texts().count(text) for text in (reference, "No idea")] == [1, 1]
    assert first.locator(".sides h4").all_inner_texts().count("actual") == 2
    assert not {"output", "output.answer"} & set(first.locator("h4").all_inner_texts())
    expect(first.locator(".conversation em")).to_have_text(["Gladly", "Sorry"])
    expect(first.locator(".speaker:visible")).to_have_text(["Assistant", "Assistant"])
    first.get_by_text("3 messages that both runs have").first.click()
    expect(first.locator(".speaker:visible")).to_have_text(["User", "Assistant"] * 2 + ["Assistant"])
    box = page.locator("table .badge", has_text="worse").first.bounding_box()
    assert box["x"] + box["width"] <= 375
    page.get_by_label("Group by a field").fill("topic")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="12 regressions in second")).to_be_visible()


def test_a_judges_prompt_is_shown_as_it_was_sent(page, admin):
    answer = r'Is 2*3*4 **big**? See "C:\\tmp\_a".'
    with providing() as provider:
        provider.script = lambda call: verdict("pass")
        admin.judges.set_connection(Connection("mock", "openai", provider.url))
        done = run(admin, "judged", [{"answer": answer}], judge("# {{answer}}"))
    page.goto(f"/runs/{done.id}/rows/0")
    expect(page.locator(".result .asking .text")).to_have_text(f"# {answer}")


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ([[POLICY, user("2+2"), assistant("4"), user(q)] for q in "ab"], ["a", "b"]),
        ([[POLICY, user("Same"), assistant(a)] for a in "ab"], ["a", "b"]),
        ([[POLICY, user("Alone"), assistant("Yes")], None, 3], ["Alone", None, 3]),
        ([[{"role": "system", "content": s}, user("Same")] for s in "ab"], ["a", "b"]),
        ([{"model": "m", "messages": [POLICY, user(q)]} for q in "ab"], ["a", "b"]),
        ([[user("Read this with care. " * 20 + q)] for q in "ab"], ["… a", "… b"]),
    ],
)
def test_a_cell_has_the_turn_that_tells_rows_apart(column, cells):
    assert telling(column) == cells


@pytest.mark.parametrize(
    "text",
    ["| a |\n|---|\n| b | lost |", "> " * 40 + "lost", "```python lost\nx\n```", "[x]: lost", "<!-- lost -->"],
)
def test_markdown_drops_no_word(text):
    assert "lost" in html([assistant(text)])


def test_a_list_keeps_its_own_numbers():
    assert re.findall(r'value="(\d+)"', html([assistant("3. a\n7. b")])) == ["3", "7"]


def test_the_work_on_a_page_is_bounded():
    long = html([user(f"turn {n}.") for n in range(5_000)])
    assert (long.count('class="speaker"'), "turn 0." in long, "turn 4999." in long) == (500, True, True)
    assert "4,500 more messages" in long
    heavy = html([assistant(f"*{n}* " + "x" * 20_000) for n in range(60)])
    assert (heavy.count("<em>"), heavy.count("x" * 20_000)) == (49, 60)
    assert "<td" not in html([assistant("|a" * 250 + "\n" + "|-" * 250 + "\n" + "b\n" * 250)])
    assert len(html([assistant("[" * 500 + "]" * 500)])) < 2_000
