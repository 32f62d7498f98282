"""Trying several variants, and opening a run's prompts again."""

import pytest
from judges.provider import Says, providing, texts
from msgspec import structs
from scoring import code, finish, publish

from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Connection
from marksheet.model.runs import Application, RunRequest
from marksheet.server.web.prompt_form import PromptForm, filled

LENGTH = code("def evaluate(answer: str): return len(answer)")


def task(model="mock/m", *before):
    return Application(Generation(model, (*before, Message("user", "Say {text}"))), output_field="answer")


@pytest.fixture
def provider(local):
    with providing() as provider:
        provider.script = lambda call: Says("yes")
        local.judges.set_connection(Connection("mock", base_url=provider.url))
        local.judges.set_connection(Connection("locked", base_url=provider.url, key_variable="MARKSHEET_UNSET"))
        publish(local, texts(100))
        yield provider


def test_a_try_that_is_refused_for_one_variant_or_for_their_sum_makes_no_call(local, provider):
    request = RunRequest("data", evaluators=(LENGTH,))
    with pytest.raises(InvalidInput, match="250 times, not 300"):
        local.playground.try_out(request, {name: task(f"mock/{name}") for name in "abc"})
    with pytest.raises(InvalidInput, match=r"^b: .*MARKSHEET_UNSET"):
        local.playground.try_out(request, {"a": task(), "b": task("locked/m")})
    assert provider.asked() == []


def test_the_form_opens_a_runs_tasks_whole_or_not_at_all(local, provider):
    typed = {"label.1": "plain", "user.1": "Say {text}", "model.1": "mock/m", "output_field": "answer"}
    typed |= {"max_tokens": "50", "parameters": '{"seed": 0}', "timeout": "7.5", "tools": '[{"name": "look"}]'}
    request = RunRequest("data", evaluators=(LENGTH,), selection=Selection(rows=1))
    [run] = local.variants.start(request, variants := PromptForm(typed).variants())
    assert filled(local.playground.of_group(finish(local, run).id)).variants() == variants
    assert [provider.calls[0].body[key] for key in ("seed", "max_tokens")] == [0, 50]

    shots = task("mock/m", Message("user", "Say a"), Message("assistant", "a"))
    warmer = structs.replace(task(), code=structs.replace(task("mock/n").code, parameters={"temperature": 1}))
    assert filled({"shots": shots}) is None
    assert filled({"p@mock/m": task(), "p@mock/n": warmer}) is None
