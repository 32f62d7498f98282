"""Judges from the command line and the SDK."""

from pathlib import Path

import pytest
from judges.provider import CALL_COST, in_turn, texts, verdict
from support import cli, cli_json, write_jsonl

import marksheet
from marksheet import Benchmark, Criteria, Dataset, PromptEvaluator

JUDGE = {"use": "judge", "model": "mock/m", "prompt": "{text}", "labels": ["pass", "fail"]}
CONFIG = """
[[evaluator]]
use = "judge"
name = "tone"
model = "mock/m"
system = "Be strict."
prompt = "{{what}} for {{reader}}"
labels = { pass = 1, fail = 0 }
paths = { what = "text" }
literals = { reader = "Ann" }
parameters = { temperature = 0, max_tokens = 50 }
repeats = 2
"""


def test_a_config_file_is_estimated_capped_resumed_and_traced(provider):
    write_jsonl("rows.jsonl", texts(3))
    Path("judges.toml").write_text(CONFIG)
    cli("connection", "set", "mock", "--base-url", provider.url, "--input-price", 100, "--output-price", 1000)
    assert "row 0 for Ann" in cli("run", "rows.jsonl", "--config", "judges.toml", "--estimate").stdout
    assert provider.calls == []
    stopped = cli("run", "rows.jsonl", "--config", "judges.toml", "--max-calls", 2, status=3)
    assert "--max-calls" in stopped.stdout + stopped.stderr
    resumed = cli("resume", 1, "--max-calls", 6).stdout
    assert "Calls: 6" in resumed
    assert "$0.18" in resumed
    assert "disagreed with itself on 0 of 3" in resumed
    body = provider.calls[0].body
    assert (body["temperature"], body["max_tokens"]) == (0, 50)
    assert body["messages"][0]["content"].startswith("Be strict.")
    assert cli("traces", 1, "--id", 2).stdout.count("row 2 for Ann") == 2


def test_variants_are_estimated_one_to_a_line_and_traced_without_a_verdict(provider):
    write_jsonl("rows.jsonl", texts(1))
    cli("connection", "set", "mock", "--base-url", provider.url, "--input-price", 100, "--output-price", 1000)
    long = "mock/" + "m" * 70
    run = ("run", "rows.jsonl", "-e", "exact_match actual=@output expected=@text")
    run += ("--task", f"generate model={long} model=mock/m prompt={{text}}")
    assert f"{long}  task" in cli(*run, "--estimate").stdout
    cli(*run)
    assert cli("traces", 1).stdout.startswith("task, row 0 (")


def test_a_one_line_judge_reads_the_usual_variables_and_can_bypass_the_cache(provider):
    write_jsonl("rows.jsonl", texts(3))
    expression = "judge model=openai/m labels=pass:1,fail:0 prompt='Is {it} good?' it=@text"
    for flags, calls in (([], 3), ([], 0), (["--no-cache"], 3)):
        run = cli_json("run", "rows.jsonl", "-e", expression, *flags, env={"OPENAI_BASE_URL": provider.url})
        [found] = run["evaluators"]
        assert (found["mean"], found["usage"]["calls"], len(provider.asked())) == (1, calls, calls)


def test_the_connection_anthropic_keeps_its_protocol_at_another_url(provider):
    cli("connection", "set", "anthropic", "--base-url", provider.url)
    assert {each["name"]: each["protocol"] for each in cli_json("connection", "list")}["anthropic"] == "anthropic"


def test_a_prompt_evaluator_is_versioned_previewed_and_executed(judged, provider):
    with marksheet.connect("local.db"):
        dataset = Dataset.create("answers")
        dataset.create_datasource([{"response": "Thanks!"}, {"response": "No."}])
        criteria = Criteria.create(Benchmark.create("Support", dataset.uid).uid, "Polite", {"rude": 0, "polite": 1})
        with pytest.raises(ValueError, match="model_name"):
            PromptEvaluator.create(criteria.uid, "Polite? {response}")
        evaluator = PromptEvaluator.create(criteria.uid, "Polite? {response}", "Be fair.", "mock/m", {"seed": 1})
        assert evaluator.render("train")[0]["messages"][-1]["content"] == "Polite? Thanks!"
        assert (evaluator.estimate("train")["calls"], provider.calls) == (2, [])
        provider.script = lambda call: verdict("polite" if "Thanks" in call.text else "rude", "So it reads.")
        assert list(evaluator.preview("train")["cost"]) == pytest.approx([CALL_COST] * 2)
        execution = evaluator.execute("train", sync=True)
        results = evaluator.get_execution_result(execution).values()
        assert sorted((each["score"], each["rationale"]) for each in results) == [(n, "So it reads.") for n in (0, 1)]
        assert sorted(evaluator.get_traces(execution)["label"]) == ["polite", "rude"]

        provider.asked()
        provider.script = in_turn(verdict("rude"))
        assert evaluator.update(user_prompt="Kind? {response}") == "v2"
        latest = evaluator.get_prompt()
        assert (latest.messages[0].content, latest.parameters) == ("Be fair.", {"seed": 1})
        evaluator.execute("train", version_name="v1", sync=True)
        evaluator.execute("train", sync=True)
        assert provider.asked() == ["Kind? No.", "Kind? Thanks!"]


@pytest.fixture
def criteria(judged):
    with marksheet.connect("local.db"):
        dataset = Dataset.create("answers")
        dataset.create_datasource([{"response": "Thanks!"}])
        yield Criteria.create(Benchmark.create("Support", dataset.uid).uid, "Polite", {"rude": 0, "polite": 1})


def test_a_system_prompt_that_stands_alone_stays_the_system_prompt(criteria):
    def messages():
        return [(each.role, each.content) for each in evaluator.get_prompt().messages]

    evaluator = PromptEvaluator.create(criteria.uid, system_prompt="Polite? {response}", model_name="mock/m")
    evaluator.update(system_prompt="Kind? {response}")
    assert messages() == [("system", "Kind? {response}"), ("user", "Give your verdict.")]
    evaluator.update(user_prompt="Be fair.")
    assert messages() == [("system", "Kind? {response}"), ("user", "Be fair.")]


@pytest.mark.parametrize("prompt", ["Polite? {{response}}", "Polite?"])
def test_a_prompt_evaluator_that_would_see_no_row_is_refused(criteria, prompt):
    with pytest.raises(ValueError, match="nothing of a row"):
        PromptEvaluator.create(criteria.uid, prompt, model_name="mock/m")


def test_a_capped_run_resumes_under_a_higher_cap(judged, provider):
    with marksheet.connect("local.db"):
        with pytest.raises(marksheet.JobFailedException) as stopped:
            marksheet.run(texts(3), "judge model=mock/m labels=pass:1,fail:0 prompt={text}", max_calls=1)
        assert marksheet.Run.get(stopped.value.uid).resume(max_calls=3).summary()["scored"].tolist() == [3]


def test_the_reply_format_and_the_token_cap_are_set_by_the_command_and_in_a_config(provider):
    write_jsonl("rows.jsonl", texts(1))
    Path("judges.toml").write_text(
        CONFIG.replace("parameters = { temperature = 0, max_tokens = 50 }", "max_tokens = 7")
    )
    cli("connection", "set", "mock", "--base-url", provider.url, "--reply-format", "json")
    cli("run", "rows.jsonl", "--config", "judges.toml")
    body = provider.calls[0].body
    assert (body["response_format"], body["max_tokens"]) == ({"type": "json_object"}, 7)


def test_the_reply_format_and_the_token_cap_are_set_in_python(criteria, provider):
    marksheet.set_connection("plain", provider.url, reply_format="text")
    provider.script = in_turn(verdict("polite"))
    with pytest.raises(ValueError, match="Keep one"):
        PromptEvaluator.create(criteria.uid, "{response}", None, "plain/m", {"max_tokens": 1}, max_tokens=2)
    with pytest.raises(ValueError, match="at least 1"):
        marksheet.run(texts(1), {**JUDGE, "parameters": {"max_tokens": "many"}})
    evaluator = PromptEvaluator.create(criteria.uid, "{response}", None, "plain/m", {"seed": 1}, max_tokens=5)
    evaluator.update(max_tokens=9)
    evaluator.execute("train", sync=True)
    body = provider.calls[0].body
    assert ("response_format" in body, body["max_tokens"], body["seed"]) == (False, 9, 1)


def test_python_and_the_command_give_a_connection_the_same_protocol():
    with marksheet.connect("local.db") as connection:
        for name in ("anthropic", "other"):
            marksheet.set_connection(name, "http://localhost:1/v1")
        protocols = {each.name: each.protocol for each in connection.service.judges.connections()}
    assert protocols == {"anthropic": "anthropic", "openai": "openai", "other": "openai"}


def test_a_judges_threshold_adds_a_pass_rate(judged, provider):
    provider.script = lambda call: verdict(next(word for word in ("poor", "fair", "fine") if f"<{word}>" in call.text))
    graded = JUDGE | {"name": "grade", "labels": {"poor": 1, "fair": 2, "fine": 3}, "threshold": 2}
    with marksheet.connect("local.db"):
        run = marksheet.run([{"text": f"<{word}>"} for word in ("poor", "fair", "fine", "fine")], graded)
        assert run.summary()["mean"].to_dict() == {"grade": 2.25, "grade.passed": 0.75}
