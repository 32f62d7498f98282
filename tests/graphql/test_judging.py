import pytest
from judges.provider import CALL_COST, PRICES, TOKENS_IN, Says, in_turn, providing, verdict

from marksheet.model.errors import TooLarge
from marksheet.model.runs import Preview

ROWS = [{"id": name, "output": name} for name in "xyz"]


@pytest.fixture
def provider(api):
    with providing() as running:
        running.script = in_turn(verdict("good"))
        prices = {"inputPrice": PRICES["input_price"], "outputPrice": PRICES["output_price"]}
        api.mutate("setConnection", "__typename", name="mock", baseUrl=running.url, **prices)
        yield running
    api.mutate("deleteConnection", "name", name="mock")
    api.service.judges.clear_cache()


def prompt(api, text="Is {{output}} right?"):
    return api.prompt(text) | {"connection": "mock"}


def usage(api, run):
    return api.node(api.finish(run), "usage { calls cached inputTokens cost }")["usage"]


def test_a_run_shows_what_its_judge_was_asked_and_what_that_cost(api, provider):
    link = api.attach("Llm", dataset := api.dataset(rows=ROWS), promptVersion=prompt(api))
    run = api.start(dataset)
    cost = pytest.approx(3 * CALL_COST)
    assert usage(api, run) == {"calls": 3, "cached": 0, "inputTokens": 3 * TOKENS_IN, "cost": cost}
    traces = 'traces { calls(datapointId: "y") { datapointId label reply messages { role content } } }'
    found = api.node(api.finish(run), traces)
    (call,) = found["traces"]["calls"]
    assert (call["datapointId"], call["label"]) == ("y", "good")
    assert {"role": "USER", "content": "Is y right?"} in call["messages"]
    assert "Because." in call["reply"]
    through = api.node(link["project"]["id"], f"executions {{ edges {{ node {{ {traces} }} }} }}")
    assert through["executions"]["edges"] == [{"node": found}]

    assert len(provider.asked()) == 3
    again = api.start(dataset)
    assert (usage(api, again)["cached"], provider.asked()) == (3, [])
    cached = api.node(api.finish(again), "traces { calls(first: 1) { reply inputTokens } }")["traces"]
    assert cached["calls"] == [{"reply": None, "inputTokens": None}]
    assert (usage(api, api.start(dataset, spending={"cache": False}))["cached"], len(provider.asked())) == (0, 3)


def test_a_capped_run_resumes_under_a_new_cap_and_retries_its_errors(api, provider):
    provider.script = in_turn(Says("unreadable"), verdict("good"))
    api.attach("Llm", dataset := api.dataset(rows=ROWS), promptVersion=prompt(api))
    run = api.start(dataset, spending={"maxCalls": 1, "maxCost": 5})
    assert usage(api, run)["calls"] == 1
    resumed = api.mutate("resumeRun", "run { spending { maxCalls maxCost } }", runId=run["id"], maxCalls=9)
    assert resumed["run"]["spending"] == {"maxCalls": 9, "maxCost": 5}
    assert api.node(api.finish(run), "summary { scored errors }")["summary"] == {"scored": 2, "errors": 1}
    api.mutate("resumeRun", "__typename", runId=run["id"], retryErrors=True)
    assert api.node(api.finish(run), "summary { scored errors }")["summary"] == {"scored": 3, "errors": 0}
    assert len(provider.calls) == 4


def test_only_a_preview_calls_the_model_before_a_run(api, provider):
    link = api.attach("Llm", dataset := api.dataset(rows=ROWS), promptVersion=prompt(api), repeats=2)
    estimates = api.mutate("estimateExecution", "estimates { name rows calls }", datasetId=dataset)["estimates"]
    assert estimates == [{"name": "check", "rows": 3, "calls": 6}]
    item = {"evaluator": {"datasetEvaluatorId": link["id"]}, "context": {"output": "w"}}
    rendered = api.mutate("renderPrompt", "prompt { messages { content } }", **item)["prompt"]
    assert {"content": "Is w right?"} in rendered["messages"]
    assert (provider.asked(), api("{ runs { totalCount } }")["runs"]["totalCount"]) == ([], 0)
    previewed = api.mutate("evaluatorPreviews", "results { annotation { label score } }", previews=[item])
    assert previewed["results"] == [{"annotation": {"label": "good", "score": 1}}]
    assert provider.asked() == ["Is w right?"] * 2


def test_the_previews_of_one_request_share_a_cap_on_calls(api, provider):
    link = api.attach("Llm", api.dataset(rows=ROWS), promptVersion=prompt(api), repeats=25)
    item = {"evaluator": {"datasetEvaluatorId": link["id"]}, "context": {"output": "w"}}
    *allowed, refused = api.mutate("evaluatorPreviews", "results { error }", previews=[item] * 11)["results"]
    assert (allowed, len(provider.asked())) == ([{"error": None}] * 10, 250)
    assert "250 times at once, not 275" in refused["error"]
    with pytest.raises(TooLarge):
        api.service.runs.preview(Preview(api.number(link["id"]), objects=({"output": "w"},) * 11))
    assert api.mutate("evaluatorPreviews", "results { error }", previews=[item])["results"] == [{"error": None}]
    assert len(provider.asked()) == 25


def test_a_new_prompt_keeps_the_repeats_and_pairwise(api):
    def settings(link):
        return api.node(link["evaluator"]["promptVersion"]["id"], "repeats pairwise")

    dataset, either = api.dataset(rows=[{"a": "x", "b": "y"}]), api.prompt("{{a}} or {{b}}?")
    link = api.attach("Llm", dataset, promptVersion=either, outputConfigs=None, repeats=3, pairwise=True)
    link = api.update("Llm", link, promptVersion=api.prompt("Which: {{a}}, {{b}}?"))
    assert settings(link) == {"repeats": 3, "pairwise": True}
    assert settings(api.update("Llm", link, repeats=1)) == {"repeats": 1, "pairwise": True}
    plain = api.attach("Llm", dataset, "plain", promptVersion=either)
    (config,) = api.update("Llm", plain, pairwise=True)["outputConfigs"]
    assert [each["label"] for each in config["values"]] == ["a", "b", "tie", "inconsistent"]
    with pytest.raises(api.Refused, match="shared definition"):
        api.attach("Llm", dataset, "other", evaluatorId=link["evaluator"]["id"], repeats=2)


def test_a_connection_has_a_reply_format(api, provider):
    fields = {"name": "mock", "baseUrl": provider.url, "replyFormat": "JSON"}
    assert api.mutate("setConnection", "connection { replyFormat }", **fields)["connection"] == {"replyFormat": "JSON"}


def test_a_member_reads_connections_and_cannot_change_them(api, provider):
    member = api.server.key_for("connector", "member")
    listed = api("{ connections { name protocol baseUrl } }", key=member)["connections"]
    assert {"name": "mock", "protocol": "OPENAI", "baseUrl": provider.url} in listed
    for mutation in ("setConnection", "deleteConnection"):
        with pytest.raises(api.Refused, match="FORBIDDEN"):
            api.mutate(mutation, "__typename", key=member, name="mock")
    with pytest.raises(api.Refused, match=r"BAD_REQUEST.*concurrency"):
        api.mutate("setConnection", "__typename", name="mock", baseUrl=provider.url, concurrency=0)
