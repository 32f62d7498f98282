import os
import pickle
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import eventually

import marksheet
from marksheet import CodeEvaluator, Criteria, Evaluator, JobCancelledException, JobFailedException, Run

TRAIN = {"doc::0": {"score": 1}, "doc::1": {"score": 0}, "doc::2": {"score": 1}}


def longer_than(limit):
    def evaluate(df: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"score": df["response"].str.len() > limit})

    return evaluate


def scored(evaluator, split="train", **options):
    return evaluator.get_execution_result(evaluator.execute(split, sync=True, **options))


@pytest.fixture
def evaluator(criteria):
    return CodeEvaluator.create(criteria.uid, longer_than(10))


def test_every_way_to_an_evaluator_gives_the_same_one(benchmark, criteria, evaluator):
    uids = benchmark.uid, criteria.uid, evaluator.uid
    assert (evaluator.benchmark_uid, evaluator.criteria_uid, evaluator.evaluator_uid) == uids
    built = CodeEvaluator(*uids)
    others = [built, CodeEvaluator.get(evaluator_uid=uids[2]), Evaluator.get(uids[2]), criteria.get_evaluator()]
    assert others == [evaluator] * 4
    assert (built.benchmark_uid, built.criteria_uid, built.get_versions()) == (*uids[:2], ["v1"])
    assert "long_enough" in repr(evaluator)


def test_the_function_gets_a_multiindex_and_its_scores_come_back_as_integers(criteria):
    def evaluate(df: pd.DataFrame) -> pd.DataFrame:
        results = pd.DataFrame(index=df.index)
        results["score"] = df["response"].str.len() > 10
        results["rationale"] = [f"{df.index.names[0]} {key}" for key in df.index]
        return results

    results = scored(CodeEvaluator.create(criteria_uid=criteria.uid, evaluate_function=evaluate), "test")
    assert results == {"doc::4": {"score": 1, "rationale": "__DATAPOINT_UID ('doc::4',)"}}
    assert type(results["doc::4"]["score"]) is int


def test_an_abstention_has_no_score_and_a_failure_has_an_error(criteria):
    def evaluate(reference):
        return {"Paris": -1, "No.": 7, "Nile": 1}[reference]

    evaluator = CodeEvaluator.create(criteria.uid, evaluate)
    uid = evaluator.execute("train", sync=True)
    results = evaluator.get_execution_result(uid)
    assert (results["doc::0"], list(results["doc::1"]), results["doc::2"]) == ({}, ["error"], {"score": 1})
    frame = evaluator.get_execution_dataframe(uid)
    assert (frame.index.name, list(frame)) == ("__DATAPOINT_UID", ["score", "label", "rationale", "error"])
    assert (frame["score"].tolist(), frame.loc["doc::2", "label"]) == ([pd.NA, pd.NA, 1], "long")
    assert evaluator.get_execution_summary(uid)[["scored", "abstained", "errors"]].values.tolist() == [[1, 1, 1]]


def test_random_scores_and_rationales_are_accepted(benchmark):
    def evaluate(df):
        scores = np.random.randint(0, 3, size=len(df))
        return pd.DataFrame({"score": scores, "rationale": np.random.choice(["a", "b"], size=len(df))}, df.index)

    criteria = Criteria.create(benchmark.uid, "Grade", {"bad": 0, "fair": 1, "good": 2}, requires_rationale=True)
    results = scored(CodeEvaluator.create(criteria.uid, evaluate)).values()
    assert [result["score"] in (0, 1, 2) and result["rationale"] in "ab" for result in results] == [True] * 3


def test_execute_takes_a_split_and_its_first_rows(evaluator):
    assert scored(evaluator, "validation") == {"doc::3": {"score": 0}}
    assert list(scored(evaluator, num_rows=np.int64(2))) == ["doc::0", "doc::1"]
    assert scored(evaluator, num_rows=100) == TRAIN
    assert len(scored(evaluator, None)) == 5


def test_versions_are_named_kept_in_order_and_can_each_be_run(criteria):
    evaluator = CodeEvaluator.create(criteria.uid, longer_than(10), version_name="Version 1")
    assert evaluator.update(evaluate_function=longer_than(0)) == "v2"
    assert evaluator.update("a last one", longer_than(999)) == "a last one"
    assert evaluator.get_versions() == ["Version 1", "v2", "a last one"]
    assert scored(evaluator, version_name="Version 1") == TRAIN
    assert scored(evaluator, "test") == {"doc::4": {"score": 0}}
    assert "999" in evaluator.get_source() and "999" not in evaluator.get_source("v2")


def test_an_old_execution_keeps_its_results_and_version_name(dataset, evaluator):
    old = evaluator.execute("train", sync=True)
    evaluator.update("strict", longer_than(999))
    dataset.create_datasource([{"response": "One more row."}])
    assert len(scored(evaluator)) == 4
    marksheet.run([{"response": "All rows replaced."}], evaluator, dataset="answers")

    assert evaluator.poll_execution_result(old) == ("completed", TRAIN)
    executions = evaluator.get_executions()
    assert [each["code_version_name"] for each in executions] == ["v1", "strict", "strict"]
    assert set(executions[0]) == {"execution_uid", "created_at", "code_version_name"}
    assert executions[0]["execution_uid"] == old
    assert executions[0]["created_at"] <= executions[1]["created_at"] <= datetime.now(UTC)


def test_polling_gives_the_results_so_far_and_then_all(criteria, gated):
    function, gate = gated
    evaluator = CodeEvaluator.create(criteria.uid, function)
    uid = evaluator.execute("train")
    eventually(lambda: evaluator.get_execution_result(uid))
    status, partial_results = evaluator.poll_execution_result(uid, sync=False)
    assert status == evaluator.get_execution_status(uid) == "running" and "doc::1" not in partial_results
    gate.touch()
    assert evaluator.poll_execution_result(uid, sync=True) == ("completed", TRAIN)


def test_a_cancelled_execution_keeps_its_results_and_can_be_resumed(criteria, gated):
    function, gate = gated
    evaluator = CodeEvaluator.create(criteria.uid, function)
    uid = evaluator.execute("train")
    kept = eventually(lambda: evaluator.get_execution_result(uid))
    evaluator.cancel(uid)
    with pytest.raises(JobCancelledException) as raised:
        evaluator.poll_execution_result(uid, sync=True)
    status, results = evaluator.poll_execution_result(uid)
    assert (raised.value.uid, status) == (uid, "cancelled") and kept.items() <= results.items()
    gate.touch()
    evaluator.resume(uid, sync=True)
    assert evaluator.poll_execution_result(uid) == ("completed", TRAIN)


def test_waiting_for_a_failure_raises_and_errors_can_be_retried(criteria, tmp_path):
    def evaluate(response, needed):
        os.stat(needed)
        return len(response) > 10

    evaluator = CodeEvaluator.create(criteria.uid, evaluate, literals={"needed": str(tmp_path / "needed")})
    with pytest.raises(JobFailedException, match="No such file") as raised:
        evaluator.execute("train", sync=True)
    uid = pickle.loads(pickle.dumps(raised.value)).execution_uid
    assert evaluator.poll_execution_result(uid)[0] == "failed"
    (tmp_path / "needed").touch()
    evaluator.resume(uid, retry_errors=True, sync=True)
    assert evaluator.poll_execution_result(uid) == ("completed", TRAIN)


def test_inputs_are_mapped_and_previews_store_nothing(criteria):
    def evaluate(text, limit):
        return len(text) > limit

    evaluator = CodeEvaluator.create(criteria.uid, evaluate, paths={"text": "response"}, literals={"limit": 10})
    assert evaluator.preview("train", 2)["score"].to_dict() == {"doc::0": 1, "doc::1": 0}
    assert evaluator.preview(data=[{"response": "x" * 11}])["label"].tolist() == ["long"]
    evaluator.update(evaluate_function=evaluate, literals={"limit": np.int64(2)})
    assert (evaluator.paths, evaluator.literals) == ({"text": "response"}, {"limit": 2})
    evaluator.set_mapping({"text": "reference"}, {"limit": 4})
    assert evaluator.preview("train")["score"].tolist() == [1, 0, 0]
    assert Run.list() == []


def test_a_time_limit_outlasts_an_update(criteria, gated):
    evaluator = CodeEvaluator.create(criteria.uid, longer_than(10), timeout=1, memory=2048, scope="whole")
    evaluator.update(evaluate_function=gated[0])
    assert [list(result) for result in scored(evaluator).values()] == [["score"], ["error"], ["score"]]


def test_delete_frees_the_criteria_and_leaves_the_runs(criteria, evaluator):
    evaluator.execute("train", sync=True)
    CodeEvaluator.delete(evaluator.uid)
    for call in (CodeEvaluator.get, CodeEvaluator.delete):
        with pytest.raises(ValueError, match=str(evaluator.uid)):
            call(evaluator.uid)
    assert "unavailable" in repr(evaluator)
    assert Run.list()[0].to_pandas()["score"].tolist() == [1, 0, 1]
    assert CodeEvaluator.create(criteria.uid, longer_than(1)).uid != evaluator.uid


def test_a_refused_create_stores_nothing(dataset, criteria):
    good = longer_than(10)
    for options, message in [
        ({"evaluate_function": "evaluate"}, "evaluate_function must be a function"),
        ({"evaluate_function": longer_than}, "named 'evaluate', not 'longer_than'"),
        ({"evaluate_function": lambda df: df}, "named 'evaluate'"),
        ({"evaluate_function": partial(good)}, "named 'evaluate'"),
        ({"criteria_uid": 999}, "999"),
        ({"criteria_uid": 2**40}, str(2**40)),
        ({"criteria_uid": 2**70}, "criteria_uid is too large"),
        ({"criteria_uid": True}, "criteria_uid must be an integer"),
        ({"version_name": ""}, "version_name"),
        ({"scope": "all"}, "scope must be 'auto', 'rows' or 'whole'"),
        ({"timeout": 0}, "timeout"),
        ({"memory": 1}, "memory"),
        ({"paths": {"text": 1}}, "paths must be a dict from text to text.*holds 1"),
        ({"literals": {"x": object()}}, "literals: .* no JSON form"),
    ]:
        with pytest.raises(ValueError, match=message):
            CodeEvaluator.create(**{"criteria_uid": criteria.uid, "evaluate_function": good, **options})
    assert dataset.list_evaluators() == []


def test_refused_calls_name_the_argument_and_store_nothing(dataset, criteria, evaluator):
    builtin = dataset.attach("length text=@response")
    foreign = builtin.execute("train", sync=True)
    for call, message in [
        (lambda: CodeEvaluator.create(criteria.uid, longer_than(1)), "update"),
        (lambda: CodeEvaluator.get(builtin.uid), "not a CodeEvaluator"),
        (lambda: CodeEvaluator.delete(builtin.uid), "not a CodeEvaluator"),
        (lambda: CodeEvaluator.get("1"), "evaluator_uid must be an integer"),
        (lambda: evaluator.update("v2"), "evaluate_function is required"),
        (lambda: evaluator.update("v2", longer_than), "named 'evaluate'"),
        (lambda: evaluator.update("v1", longer_than(1)), "version_name 'v1' is taken"),
        (lambda: evaluator.execute("trian"), "split 'trian'.*train.*valid"),
        (lambda: evaluator.execute(["train"]), "split must be text"),
        (lambda: evaluator.execute("train", num_rows=0), "num_rows must be 1 or more"),
        (lambda: evaluator.execute("train", num_rows=1.5), "num_rows must be an integer"),
        (lambda: evaluator.execute("train", version_name="v9"), "version_name 'v9'.*v1"),
        (lambda: evaluator.execute("train", sync="yes"), "sync must be True or False"),
        (lambda: evaluator.get_source("v9"), "version_name 'v9'.*v1"),
        (lambda: evaluator.get_execution_result(foreign), f"execution_uid {foreign} is no execution"),
        (lambda: evaluator.poll_execution_result(2**40), "execution_uid"),
        (lambda: evaluator.cancel(foreign), "execution_uid"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert (evaluator.get_versions(), evaluator.get_executions()) == (["v1"], [])
