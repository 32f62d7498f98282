"""A real `llama-server`, at MARKSHEET_TEST_LLAMA_URL. A small model checks the protocol, not a judge's quality."""

import json
import os
from pathlib import Path

import pytest
from judges.provider import judge
from scoring import builtin, column, score
from support import ROOT, cli, cli_json, write_jsonl

from marksheet.model.judges import Connection

PROMPT = "Is this statement true? Explain in one short sentence. {{text}}"
ROWS = [{"text": "Paris is in France."}, {"text": "Two and two make five."}, {"text": "Ice is cold."}]
TWO_PROMPTS = """
[task]
use = "generate"
models = ["llama/any"]
prompts.capital = "What is the capital of {country}? Answer in one sentence."
prompts.continent = "Which continent is {country} in? Answer with one word."
parameters = { temperature = 0 }
max_tokens = 200

[[evaluator]]
use = "contains"
paths = { text = "output", words = "city" }
"""


@pytest.fixture
def llama(local):
    local.judges.set_connection(Connection("llama", base_url=os.environ["MARKSHEET_TEST_LLAMA_URL"]))
    return local


def asking(max_tokens):
    return judge(PROMPT, ("true", "false"), model="llama/any", parameters={"temperature": 0, "max_tokens": max_tokens})


def test_verdicts_are_read_counted_and_cached(llama):
    for calls in (len(ROWS), 0):
        run, results = score(llama, ROWS, asking(300))
        usage = run.executions[0].usage
        assert column(results, "error") == [None] * len(ROWS)
        assert all(column(results, "rationale"))
        assert (usage.calls, usage.output_tokens > 0) == (calls, calls > 0)


def test_a_cut_reply_and_a_long_prompt_are_errors_of_their_rows(llama):
    _, results = score(llama, [{"id": "cut", **ROWS[0]}, {"id": "long", "text": "word " * 200_000}], asking(3))
    errors = {result["id"]: result["error"] for result in results}
    assert "`max_tokens`" in errors["cut"]
    assert "context" in errors["long"]


def test_two_prompts_are_answered_scored_and_cached():
    cities = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome"}
    write_jsonl("cities.jsonl", [{"country": country, "city": city} for country, city in cities.items()])
    Path("prompts.toml").write_text(TWO_PROMPTS)
    cli("connection", "set", "llama", "--base-url", os.environ["MARKSHEET_TEST_LLAMA_URL"])
    for is_first in (True, False):
        runs = cli_json("run", "cities.jsonl", "-c", "prompts.toml")
        scores = {run["name"]: run["evaluators"][0]["mean"] for run in runs}
        assert scores == {"capital@llama/any": 1, "continent@llama/any": 0}
        usage = runs[0]["task"]["usage"]
        assert (usage["calls"], usage["output_tokens"] > 0) == (len(cities) * is_first, is_first)


def test_claims_are_listed_and_checked(llama):
    settings = {"model": "llama/any", "parameters": {"temperature": 0}, "max_tokens": 400}
    # On many other rows, so small a model lists claims until it meets the token cap.
    rows = [json.loads((ROOT / "examples" / "rag.jsonl").read_text().splitlines()[3])]
    run, (result,) = score(llama, rows, builtin("claims", literals=settings))
    assert (result["error"], run.executions[0].usage.calls) == (None, 2)
    assert result["rationale"].startswith("Supported claims")


def test_a_paraphrase_is_closer_than_another_subject(local):
    local.judges.set_connection(Connection("llama", base_url=os.environ["MARKSHEET_TEST_EMBEDDINGS_URL"]))
    texts = ["A cat sat on the mat.", "A kitten is sitting on a rug.", "Interest rates rose.", "word " * 20_000]
    rows = [{"id": str(n), "expected": texts[0], "actual": text} for n, text in enumerate(texts)]
    _, results = score(local, rows, builtin("similarity", literals={"model": "llama/any"}))
    same, close, far, long = sorted(results, key=lambda result: result["id"])
    assert same["score"] == pytest.approx(1)
    assert close["score"] > 0.5 > far["score"]
    assert "too large" in long["error"]


def test_the_judges_of_rubrics_passages_and_goals_get_replies_that_fit(llama):
    row = {"input": "Where is Paris?", "output": "In France.", "contexts": ["Paris is in France.", "Ice is cold."]}
    row["messages"] = [{"role": "user", "content": row["input"]}, {"role": "assistant", "content": row["output"]}]
    settings = {"model": "llama/any", "max_tokens": 400, "parameters": {"temperature": 0, "repeat_penalty": 1.3}}
    criteria = {"criteria": {"country": "It names a country.", "short": "It is short."}}
    specs = [builtin(use, literals=settings) for use in ("context_relevance", "goal_met")]
    _, results = score(llama, [row], builtin("rubric", literals=settings | criteria), *specs)
    assert column(results, "error") == [None] * 6
    assert None not in column(results, "score")
