"""A real `llama-server`, at MARKSHEET_TEST_LLAMA_URL. A small model checks the protocol, not a judge's quality."""

import os

import pytest
from judges.provider import judge
from scoring import column, score

from marksheet.model.judges import Connection

PROMPT = "Is this statement true? Explain in one short sentence. {{text}}"
ROWS = [{"text": "Paris is in France."}, {"text": "Two and two make five."}, {"text": "Ice is cold."}]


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
