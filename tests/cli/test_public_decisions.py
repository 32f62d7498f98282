"""Comparisons and agreement on public data, against figures that were worked out apart from Marksheet."""

import json
import random
from pathlib import Path
from statistics import mode

import pytest
from support import cli, cli_json, read_jsonl, shared, write_jsonl

MATCH = "numeric_match actual=@solution expected=@ground_truth"


def solutions(model):
    rows = read_jsonl(shared("data/gsm8k/example_model_solutions.jsonl"))
    return [
        {"question": row["question"], "ground_truth": row["ground_truth"], "solution": row[model]["solution"]}
        for row in rows
    ]


def loaded(path):
    return json.loads(shared(path).read_bytes())


@pytest.mark.parametrize("shuffled", [False, True])
def test_gsm8k_models_are_told_apart_by_pairing(shuffled):
    base, new = solutions("175b_finetuning"), solutions("6b_verification")
    if shuffled:
        base, new = ([{"id": f"p{n}", **row} for n, row in enumerate(rows)] for rows in (base, new))
        random.Random(0).shuffle(new)
    cli("run", write_jsonl("base.jsonl", base), "-e", MATCH)
    cli("run", write_jsonl("new.jsonl", new), "-e", MATCH)
    [found] = cli_json("compare", 1, 2)["evaluators"]
    assert [found[key] for key in ("paired", "unpaired", "improved", "regressed")] == [1319, 0, 209, 152]
    assert (round(found["difference"], 4), round(found["p"], 5), found["verdict"]) == (0.0432, 0.00315, "better")


def test_gsm8k_shuffled_without_ids_is_refused():
    new = solutions("6b_verification")
    random.Random(0).shuffle(new)
    cli("run", write_jsonl("base.jsonl", solutions("175b_finetuning")), "-e", MATCH)
    cli("run", write_jsonl("new.jsonl", new), "-e", MATCH)
    assert "--id" in cli("compare", 1, 2, status=2).stderr


def test_pandalm_unreadable_replies_are_errors():
    rows = [
        {**row, "gold": mode(row[f"annotator{n}"] for n in (1, 2, 3))} for row in loaded("data/pandalm/testset-v1.json")
    ]
    Path("verdict.py").write_text(
        "def evaluate(gpt_result: str):\n    return {'1': '1', '2': '2', 'Tie': '0'}[gpt_result]\n"
    )
    cli("dataset", "import", write_jsonl("panda.jsonl", rows), "--id", "idx")
    cli("dataset", "join", "panda", shared("data/pandalm/gpt-3.5-turbo-testset-v1.json"), "--id", "idx")
    cli("run", "panda", "-e", "verdict.py")
    [found] = cli_json("agreement", 1, "--truth", "gold")["evaluators"]
    assert (found["agreed"], found["n"], found["errors"]) == (697, 974, 25)
    assert (round(found["macro_f1"], 4), round(found["kappa"], 6)) == (0.5331, 0.492865)
    shown = cli("agreement", 1, "--truth", "gold").stdout
    assert "697 of 974" in shown
    assert "25 errors" in shown


def test_llmbar_kappa_from_a_field_and_from_stored_labels():
    Path("winner.py").write_text("def evaluate(results: list):\n    return results[-1]['swap = False']['winner']\n")
    cli("run", shared("data/llmbar/evaluators/GPT-4/Vanilla/result.json"), "-e", "winner.py")
    assert cli_json("label", "import", 1, "winner", "--field", "label")["labels"] == 100
    for truth in (["--truth", "label"], []):
        [found] = cli_json("agreement", 1, *truth)["evaluators"]
        assert (found["accuracy"], round(found["kappa"], 4), len(found["disputes"])) == (0.95, 0.8977, 5)
