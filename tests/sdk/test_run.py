import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, cli_json, read_jsonl, write_jsonl

import marksheet
from marksheet import Dataset, JobFailedException, Run

ROWS = [{"id": "a", "response": "Paris", "reference": "Paris"}, {"id": "b", "response": "Lyon", "reference": "Nice"}]
MATCH = "exact_match actual=@response expected=@reference"

pytestmark = pytest.mark.usefixtures("store")


def length(response: str):
    print("measuring")
    return len(response)


def test_data_is_a_frame_a_list_a_path_or_a_stored_dataset():
    path = write_jsonl("cities.jsonl", ROWS)
    for data in [pd.DataFrame(ROWS), ROWS, iter(ROWS), path, str(path), "cities"]:
        results = marksheet.run(data, MATCH).to_pandas()
        assert results[["id", "evaluator", "score"]].values.tolist() == [
            ["a", "exact_match", 1],
            ["b", "exact_match", 0],
        ]
    assert [dataset.name for dataset in Dataset.list()] == ["cities", "dataframe"]
    assert marksheet.run(Dataset.get("cities"), num_rows=1).summary()["scored"].to_dict() == {"exact_match": 1}


def test_a_key_that_a_dict_lacks_stays_absent():
    def given(extra: object = "absent"):
        return str(extra)

    results = marksheet.run([{"extra": np.int64(1)}, {"extra": None}, {"other": 1}], given).to_pandas()
    assert results["label"].tolist() == ["1", "None", "absent"]


def test_evaluators_come_in_every_form(dataset):
    elsewhere = dataset.attach({"use": length, "name": "borrowed", "max": 4})
    evaluators = [
        MATCH,
        length,
        {"use": length, "name": "of_reference", "paths": {"response": "reference"}, "timeout": 5},
        {"use": "contains", "paths": {"text": "response"}, "literals": {"words": "yon"}},
        ROOT / "examples" / "checks.py",
        str(ROOT / "examples" / "marksheet.toml"),
        elsewhere,
    ]
    assert marksheet.run(ROWS, evaluators).summary()["mean"].to_dict() == {
        "exact_match": 0.5,
        "length": 4.5,
        "of_reference": 4.5,
        "contains": 0.5,
        "checks": 0.5,
        "correct": 0.5,
        "mentions_answer": 0.5,
        "concise": 1,
        "borrowed": 4,
    }


def test_a_past_run_is_found_here_and_by_the_command():
    run = marksheet.run(ROWS, length, name="baseline", dataset="cities", id_field="response")
    assert Run.list("cities") == [Run.get("baseline")] == [Run.get(run.uid)] == [run]
    assert (run.status, run.reason, run.dataset_uid) == ("completed", None, Dataset.get("cities").uid)
    assert run.created_at.tzinfo and "measuring" in run.logs()["length"]
    [shown] = cli_json("show", "baseline")["evaluators"]
    assert run.summary().loc["length", ["mean", "ci_low", "ci_high"]].tolist() == [shown["mean"], *shown["ci"]]
    run.export("results.jsonl")
    assert [result["id"] for result in read_jsonl("results.jsonl")] == ["Paris", "Lyon"]


def test_a_run_in_the_background_is_cancelled_and_resumed(gated):
    function, gate = gated
    run = marksheet.run([{"response": "No."}], function, sync=False)
    assert (run.status, run.to_pandas().shape) == ("running", (0, 6))
    run.cancel()
    assert run.status == "cancelled"
    gate.touch()
    assert run.resume(sync=False).wait().to_pandas()["score"].tolist() == [0]


def test_a_failed_run_raises_and_keeps_the_other_results(tmp_path):
    needed = str(tmp_path / "needed")

    def fragile(response: str):
        os.stat(needed)
        return response == "Lyon"

    with pytest.raises(JobFailedException, match="fragile") as raised:
        marksheet.run(ROWS, [MATCH, fragile])
    run = Run.get(raised.value.uid)
    assert run.summary()["status"].to_dict() == {"exact_match": "completed", "fragile": "failed"}
    assert run.errors()[["evaluator", "count"]].values.tolist() == [["fragile", 2]]
    Path(needed).touch()
    assert run.resume(retry_errors=True).summary()["mean"].tolist() == [0.5, 0.5]


def test_a_refused_run_stores_nothing():
    for options, message in [
        ({"data": {"response": "x"}}, "data must be"),
        ({"data": ["x"]}, "data must be .* holds 'x'"),
        ({"data": [{"response": object()}]}, "data, row 1"),
        ({"data": []}, "data"),
        ({"data": "absent"}, "neither a file nor a stored dataset"),
        ({"evaluators": []}, "evaluators is empty"),
        ({"evaluators": None}, "no evaluators"),
        ({"evaluators": [MATCH, 3]}, "evaluators must be .* holds 3"),
        ({"evaluators": "exact_mach"}, "exact_match"),
        ({"evaluators": {"use": length, "path": {}}}, "unknown key 'path'.*paths"),
        ({"evaluators": {"name": "x"}}, "'use' is missing"),
        ({"evaluators": "absent.toml"}, "absent.toml"),
        ({"split": "test"}, "split 'test'.*train"),
        ({"num_rows": -1}, "num_rows"),
        ({"id_field": "key"}, "key"),
        ({"name": 7}, "name must be text"),
    ]:
        with pytest.raises(ValueError, match=message):
            marksheet.run(**{"data": ROWS, "evaluators": MATCH, **options})
    assert Dataset.list() == Run.list() == []
