import json
from collections import Counter

import pytest
from support import cli, cli_json, shared, write_jsonl


def test_pandalm_gives_its_published_figures():
    def read(name):
        return json.loads(shared(f"data/pandalm/{name}testset-v1.json").read_text(encoding="utf-8"))

    gold = {row["idx"]: Counter(row[f"annotator{n}"] for n in (1, 2, 3)).most_common(1)[0][0] for row in read("")}
    judges = [
        ("gpt", "gpt-3.5-turbo-", "gpt_result", (71.07, 58.79, 57.36, 57.55)),
        ("panda", "pandalm-7b-", "pandalm_result", (66.77, 57.38, 57.50, 57.43)),
    ]
    for name, file, field, published in judges:
        said = {row["idx"]: 0 if row[field] in ("Tie", "garbage") else row[field] for row in read(file)}
        write_jsonl("pairs.jsonl", [{"id": id_, "expected": gold[id_], "actual": said[id_]} for id_ in gold])
        run = cli_json("run", "pairs.jsonl", "-e", "classification", "--name", name)
        (found,) = run["classes"]
        figures = run["evaluators"][0]["mean"], found["macro_precision"], found["macro_recall"], found["macro_f1"]
        assert [100 * each for each in figures] == pytest.approx(published, abs=0.005)
        if name == "gpt":
            assert found["confusion"]["counts"] == [[18, 42, 45], [19, 332, 71], [26, 86, 360]]
    assert "classification.macro_f1  0.5755" in cli("show", "gpt").stdout
    assert "Expected \\ Predicted" in cli("report", "gpt").stdout
    accuracy, macro = cli_json("compare", "gpt", "panda")["evaluators"]
    assert (accuracy["verdict"], macro["verdict"]) == ("worse", "inconclusive")
    assert (macro["base"], macro["new"]) == pytest.approx((0.5755, 0.5743), abs=5e-5)
    assert "Macro F1 is 0.5743" in cli("gate", "panda", "-e", "classification.macro_f1", "--min", 0.6, status=1).stdout
