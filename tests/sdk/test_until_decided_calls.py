"""`until_decided` through the SDK and the command."""

from pathlib import Path

import pytest
from support import cli_json, write_jsonl

import marksheet

ROWS = [{"id": str(n), "n": n, "expected": "yes"} for n in range(200)]
CONFIG = """
[[evaluator]]
use = "exact_match"
paths = { actual = "output", expected = "expected" }

[[gate]]
evaluator = "exact_match"
min = 0.5
"""


def answer(n, expected):
    return expected if n % 10 else "no"


@pytest.mark.parametrize("store", ["sqlite", "server"], indirect=True)
def test_a_decided_run_passes_and_can_be_finished(store):
    Path("gates.toml").write_text(CONFIG, encoding="utf-8")
    run = marksheet.run(ROWS, "gates.toml", task=answer, concurrency=1, until_decided=True, seed=3)
    run.assert_passes(config="gates.toml")
    assert (run.status, run.summary()["scored"].iloc[0] < 50) == ("decided", True)
    run.resume()
    assert (run.status, run.summary()["mean"].iloc[0]) == ("completed", 0.9)


def test_a_gate_that_fails_early_fails_the_command():
    Path("gates.toml").write_text(CONFIG, encoding="utf-8")
    data = write_jsonl("rows.jsonl", [row | {"output": "no"} for row in ROWS])
    found = cli_json("run", data, "-c", "gates.toml", "--until-decided", status=1)
    assert (found["status"], found["saved"]) == ("decided", {"rows": 184, "cost": None})
    assert [check["outcome"] for check in found["gates"]] == ["fail"]
