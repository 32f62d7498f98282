import json
from pathlib import Path

import pandas as pd
import pytest

import marksheet
from marksheet import Benchmark, BenchmarkExecution, CodeEvaluator, Criteria, Dataset, JobCancelledException


def evaluate(text, limit=10):
    return len(text) > limit


@pytest.fixture
def evaluator(criteria):
    return CodeEvaluator.create(criteria.uid, evaluate, "first", paths={"text": "response"})


def test_a_benchmark_is_found_updated_and_archived(dataset, benchmark):
    assert Benchmark.list(workspace_uid=1) == [Benchmark.get(benchmark.benchmark_uid)] == [benchmark]
    benchmark.update(name="Sales", description="Calls")
    benchmark.archive()
    assert (benchmark.name, benchmark.description, benchmark.archived) == ("Sales", "Calls", True)
    assert benchmark.dataset_uid == dataset.uid and benchmark.created_at.tzinfo
    assert (Benchmark.list(), Benchmark.list(include_archived=True)) == ([], [benchmark])
    benchmark.update(archived=False)
    assert Benchmark.list() == [benchmark]


def test_a_criteria_is_found_updated_and_archived(benchmark):
    made = Criteria.create(benchmark.uid, "Tone", {"rude": -5, "kind": 40}, "Is it kind?", requires_rationale=True)
    assert benchmark.list_criteria() == [Criteria.get(made.criteria_uid)] == [made]
    assert (made.label_map, made.requires_rationale) == ({"rude": -5, "kind": 40}, True)
    made.update(name="Manner")
    made.archive()
    assert (made.name, made.description, made.archived) == ("Manner", "Is it kind?", True)
    assert made.benchmark_uid == benchmark.uid
    assert (benchmark.list_criteria(), benchmark.list_criteria(include_archived=True)) == ([], [made])


def test_refused_calls_store_nothing(benchmark, criteria):
    Path("other.json").write_text('{"rows": []}')
    for call, message in [
        (lambda: Criteria.create(benchmark.uid, "New", {"a": 1, "b": 1}), "label_map"),
        (lambda: Criteria.create(benchmark.uid, "New", {"a": -1, "b": 1}), "label_map"),
        (lambda: Criteria.create(benchmark.uid, "New", {"a": 0.5}), "label_map must be a dict from text to an integer"),
        (lambda: Criteria.create(benchmark.uid, "New", ["a"]), "label_map"),
        (lambda: Criteria.create(999, "New", {"a": 1}), "999"),
        (lambda: Criteria.get(999), "999"),
        (lambda: Benchmark.get(999), "999"),
        (lambda: Benchmark.create("New", 999), "999"),
        (lambda: Benchmark.import_config("other.json", "answers"), "other.json is not a benchmark's exported config"),
        (lambda: Benchmark.import_config("absent.json", "answers"), "absent.json cannot be read"),
        (lambda: BenchmarkExecution.get(benchmark.uid, 999), "benchmark_execution_uid 999"),
        (criteria.get_evaluator, "no evaluator"),
        (benchmark.execute, "nothing to run"),
        (lambda: benchmark.execute(splits="train"), "splits must be a list"),
        (lambda: benchmark.export_latest_execution("out.json"), "no executions"),
        (lambda: benchmark.export_config("no/folder.json"), "folder.json: the folder no does not exist"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert (Benchmark.list(), benchmark.list_criteria(), benchmark.list_executions()) == ([benchmark], [criteria], [])


def test_execute_runs_every_criteria_on_train_and_valid(benchmark, criteria, evaluator):
    exact = Criteria.create(benchmark.uid, "Exact", {"wrong": 2, "right": 5})
    builtin = exact.attach("exact_match actual=@response expected=@reference")
    first = benchmark.execute().wait()
    assert (first.name, first.status, first.benchmark_uid) == ("Run 1", "completed", benchmark.uid)
    assert first.summary()["mean"].to_dict() == {"long_enough": 0.5, "exact": 3.5}
    [execution] = builtin.get_executions()
    assert builtin.get_execution_result(execution["execution_uid"])["doc::1"]["score"] == 5

    second = benchmark.execute(splits=["test"], criteria_uids=[criteria.uid], name="Final").wait()
    assert second.to_pandas()[["id", "evaluator"]].values.tolist() == [["doc::4", "long_enough"]]
    assert benchmark.list_executions() == BenchmarkExecution.list(benchmark.uid) == [first, second]
    assert BenchmarkExecution.get(benchmark.uid, second.benchmark_execution_uid).name == "Final"


def test_an_export_waits_for_the_end(benchmark, evaluator):
    execution = benchmark.execute()
    benchmark.export_latest_execution("latest.json")
    document = json.loads(Path("latest.json").read_text())
    assert (document["status"], document["evaluators"][0]["version"]) == ("completed", "first")
    assert [result["label"] for result in document["results"]] == ["long", "short", "long", "short"]
    execution.export(Path("results.csv"))
    assert pd.read_csv("results.csv")["score"].tolist() == [1, 0, 1, 0]


def test_an_execution_can_be_cancelled(benchmark, criteria, gated):
    CodeEvaluator.create(criteria.uid, gated[0])
    execution = benchmark.execute()
    with pytest.raises(TimeoutError):
        execution.wait(timeout=0.05)
    execution.cancel()
    with pytest.raises(JobCancelledException):
        execution.wait()
    assert execution.status == "cancelled"


def test_a_config_makes_the_same_benchmark_in_another_store(benchmark, evaluator):
    benchmark.export_config("config.json")
    with marksheet.connect("other.db"):
        Dataset.create("new").create_datasource([{"response": "Long enough to pass."}])
        copy = Benchmark.import_config("config.json", "new", name="Copy")
        [criteria] = copy.list_criteria()
        imported = criteria.get_evaluator()
        assert (copy.name, criteria.label_map) == ("Copy", {"short": 0, "long": 1})
        assert imported.get_source("first") == evaluator.get_source()
        assert imported.get_execution_result(imported.execute("train", sync=True)) == {"doc::0": {"score": 1}}


def test_criteria_can_share_an_evaluator_under_their_own_mappings(benchmark, evaluator):
    other = Criteria.create(benchmark.uid, "Long reference", {"no": 0, "yes": 1})
    shared = other.attach({"use": evaluator, "paths": {"text": "reference"}, "literals": {"limit": 4}})
    evaluator.update("second", evaluate)
    assert (type(shared), shared.get_versions()) == (CodeEvaluator, ["first", "second"])
    assert shared.preview("train")["label"].tolist() == ["yes", "no", "no"]
