"""Writing prompts, trying them and starting their runs, in a browser."""

import pytest
from judges.provider import PRICES, Says, providing
from playwright.sync_api import expect
from scoring import code, finish, publish

from marksheet.model.judges import Connection

expect.set_options(timeout=30_000)

CITIES = {"France": "Paris", "Peru": "Lima", "<b>Japan</b>": "Tokyo"}
RIGHT = "def evaluate(output: str, city: str): return output == city"


def answer(call):
    """Only the large model knows, and only when it is told to think."""
    knows = call.body["model"] == "large" and call.body["messages"][0]["content"] == "Think."
    return Says(CITIES[call.text.removeprefix("Capital of ")] if knows else "<i>Rome</i>")


@pytest.fixture
def provider(admin):
    with providing() as provider:
        provider.script = answer
        admin.judges.set_connection(Connection("mock", base_url=provider.url, **PRICES))
        yield provider


def test_prompts_are_tried_estimated_run_and_opened_again(page, admin, provider):
    dataset = publish(admin, [{"country": country, "city": city} for country, city in CITIES.items()], "cities")
    admin.links.attach(dataset.id, code(RIGHT, "right"), "present")
    blind = admin.links.attach(dataset.id, code("def evaluate(city: str): return True", "blind"))
    page.goto(f"/datasets/{dataset.id}")
    page.get_by_role("link", name="Prompts").click()

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    def fill(label, text, within=page):
        within.get_by_label(label, exact=True).fill(text)
        within.get_by_label(label, exact=True).blur()

    first, second = (page.get_by_role("group", name=f"Prompt {n}") for n in (1, 2))
    fill("Model 1", "mock/small")
    fill("User message", "Capital of {contry}")
    expect(page.locator("#outcome")).to_contain_text("contry")
    fill("User message", "Capital of {country}")
    expect(page.locator("#tried")).to_contain_text("Capital of France")
    expect(page.locator("#unaffected")).to_contain_text("not read by blind.")
    page.locator(f"[name=links][value='{blind.id}']").uncheck()
    expect(page.locator("#unaffected")).to_be_hidden()
    press("Add a prompt")
    fill("Name", "careful", second)
    fill("System message", "Think.", second)
    press("Add a model")
    fill("Model 2", "nowhere/large")
    press("Call the models")
    expect(page.get_by_role("alert")).to_contain_text("nowhere")
    fill("Model 2", "mock/large")

    page.reload()
    expect(second.get_by_label("System message")).to_have_value("Think.")
    expect(page.locator("#estimate tr").last.locator(".num").first).to_have_text("12")
    assert provider.asked() == []

    fill("Rows to try", "2")
    press("Call the models")
    expect(page.locator("#tried .given")).to_have_text(["0", "0", "0", "1"] * 2)
    expect(page.locator("#tried td").first).to_contain_text("<i>Rome</i>")
    assert (provider.asked(), admin.runs.list()) == (["Capital of France"] * 4 + ["Capital of Peru"] * 4, [])
    fill("Run name", "1")
    expect(page.locator("#estimate")).to_contain_text("1:careful@mock/large")
    expect(page.locator("#tried .given")).to_have_count(8)
    fill("Run name", "")

    with page.expect_navigation():
        press("Start the runs")
    runs = [finish(admin, run) for run in admin.runs.list()]
    assert {run.name: [step.summary.mean for step in run.executions] for run in runs} == {
        "prompt1@mock/small": [0],
        "prompt1@mock/large": [0],
        "careful@mock/small": [0],
        "careful@mock/large": [1],
    }
    assert len(provider.asked()) == 12

    page.goto(f"/datasets/{dataset.id}/prompts")
    expect(page.locator("#draft")).to_have_count(0)
    expect(page.get_by_label("Model 2")).to_have_value("mock/large")
    expect(page.locator("#estimate tr").last.locator(".num")).to_have_text(["0", "12", "$0.00"])
    first.get_by_role("button", name="Remove").click()
    expect(page.locator("#tried thead th")).to_have_text(["careful@mock/small", "careful@mock/large"])
