import shlex
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import ROOT, cli, cli_json, write_jsonl

from marksheet.cli.app import app

CALL = {"name": "find", "arguments": {"order": 1}}


def init(*arguments, status=0):
    result = CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def written():
    return {each["use"]: each["paths"] for each in tomllib.loads(Path("marksheet.toml").read_text())["evaluator"]}


@pytest.mark.parametrize(
    ("references", "first"),
    [
        ([3, "1,200.5", "So 2 + 2 = 4.\n#### 4"], "numeric_match"),
        (["007", "012"], "normalized_match"),
        ([*["12"] * 3000, "Paris"], "normalized_match"),
        (["A", None, "C"], "choice"),
        ([["Rome", "Roma"], "Oslo"], "normalized_match"),
        (["Yes", "It opens at ten in the morning on Saturdays."], "token_f1"),
        ([True, False], "classification"),
        ([{"a": 1}, '{"a": 2}'], "json_fields"),
        ([[1, 2]], "json_distance"),
        ([[CALL], []], "tool_calls"),
    ],
)
def test_the_check_fits_every_reference(references, first):
    write_jsonl("rows.jsonl", [{"Response": "x", "Ground truth": each} for each in references])
    init("rows.jsonl")
    assert next(iter(written().items())) == (first, {"actual": "Response", "expected": "Ground truth"})
    assert not Path(".marksheet").exists()


@pytest.mark.parametrize(
    ("example", "used", "judges"),
    [
        ("rag", ["token_f1", "retrieval", "length"], ["correctness", "faithfulness"]),
        ("agent", ["tool_calls"], ["goal_met"]),
    ],
)
def test_judges_are_comments_that_work_once_they_are_switched_on(example, used, judges):
    data, config = str(ROOT / "examples" / f"{example}.jsonl"), Path("marksheet.toml")
    init(data)
    assert list(written()) == used
    config.write_text("\n".join(line.removeprefix("# ") for line in config.read_text().splitlines()))
    assert list(written()) == used + judges
    cli("run", data, "-c", "marksheet.toml", "--estimate")


def test_the_printed_command_runs_whatever_the_names():
    Path("my rows.txt").write_text('"said ""\\ 😀";gold\nIt is 4.;4\nIt is 5.;6\n', encoding="utf-8")
    said = init("my rows.txt", "--format", "csv", "--delimiter", ";", "--output", 'said "\\ 😀').stdout
    run = cli_json(*shlex.split(said.splitlines()[-1])[1:])
    assert [(each["name"], each["mean"]) for each in run["evaluators"]] == [("numeric_match", 0.5)]


def test_rows_without_outputs_get_a_task():
    assert "--task" in init(str(ROOT / "examples" / "questions.jsonl")).stdout
    assert written() == {"numeric_match": {"actual": "output", "expected": "reference"}}


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ({"output": "a", "response": "b"}, [], "could be 'output' or 'response'"),
        ({"question": "a", "answer": "b"}, [], "--output FIELD"),
        ({"model": {"text": "a"}}, ["--output", "model.txt"], "model.text"),
        ({"output": "a", "answers": "['a', 'b']"}, [], "answers=json"),
    ],
)
def test_what_is_unclear_is_refused(row, flags, message):
    write_jsonl("rows.jsonl", [row])
    assert message in init("rows.jsonl", *flags, status=2).stderr
    assert not Path("marksheet.toml").exists()


def test_nothing_is_replaced(answers):
    Path("marksheet.toml").write_text("mine")
    assert "exists" in init("answers.jsonl", status=2).stderr
    assert Path("marksheet.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        (lambda n: {"task": n // 4, "trial": n % 4}, "task"),
        (lambda n: {"question": f"Why {n % 3}?"}, "question"),
        (lambda n: {"question": f"Why {n}?", "metadata": {"task_id": n // 2}}, "metadata.task_id"),
        (lambda n: {"epoch": n % 2}, "FIELD"),
        (lambda n: {"question": f"Why {n % 11}?", "task": "ab"[n % 2], "trial": 0, "prompt": "Be brief."}, None),
    ],
)
def test_repeated_trials_are_pointed_out_but_not_declared(fields, path):
    write_jsonl("rows.jsonl", [{"output": "a", "expected": "b"} | fields(n) for n in range(12)])
    said, text = init("rows.jsonl").stdout, Path("marksheet.toml").read_text()
    assert ("trial_of" in said) == (path is not None) and "trial_of" not in tomllib.loads(text)
    assert tomllib.loads(text.replace("# trial_of", "trial_of")).get("trial_of") == path
