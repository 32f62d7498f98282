import pandas as pd
import pytest

import marksheet
from marksheet import Dataset, Slice

ROWS = [{"id": f"r{n}", "n": n, "topic": ("<b>", "plain")[n % 2]} for n in range(40)]


def answer(n, right):
    if n == 39:
        raise RuntimeError("the model is down")
    return "yes" if n < right else "no"


def correct(output: str):
    return output == "yes"


def attempt(right, name=None):
    return marksheet.run(ROWS, correct, task={"use": answer, "literals": {"right": right}}, name=name, dataset="quiz")


def test_a_change_is_run_compared_and_gated(store):
    base, new = attempt(35, "main"), attempt(15)
    assert new.calls()["error"].notna().tolist() == [False] * 39 + [True]
    percentiles = new.calls()["latency"].quantile([0.5, 0.95]).tolist()
    assert [new.latency.median, new.latency.p95] == pytest.approx(percentiles, rel=0.005, abs=1e-6)
    assert "the model is down" in new.errors()["message"][0]
    Slice.create("quiz", "early", where="n < 10")
    assert Slice.get("quiz", "early").where == "n < 10"
    assert new.report().loc[("correct", "slice", "early"), ["rows", "mean"]].tolist() == [10, 1]

    comparison = new.compare(base, by="topic")
    assert comparison.summary().loc["correct", ["paired", "regressed", "verdict"]].tolist() == [39, 20, "worse"]
    assert comparison.regressions()["id"].tolist() == [f"r{n}" for n in range(15, 35)]
    assert comparison.groups().loc[("correct", "slice", "early"), "difference"] == 0
    assert "**worse**" in comparison.to_markdown()
    assert "worse" in comparison._repr_html_()

    base.assert_passes(min=0.8, max_errors=1)
    assert new.check("correct", min=0.8, max_errors=1)["passed"].sum() == 1
    with pytest.raises(AssertionError, match=r"failed 2 of 2 checks on quiz:\n  FAIL  correct"):
        new.assert_passes("correct", min=0.8, baseline=base, tolerance=0.02)
    for wrong, message in [({}, "Give a condition"), ({"minn": 1}, "'min'"), ({"min": float("nan")}, "finite")]:
        with pytest.raises(ValueError, match=message):
            new.assert_passes(**wrong)


def test_a_comparison_and_a_gate_are_told_how_rows_correspond(store):
    rows = [{"ask": f"Is it {n}?", "expected": "yes", "actual": "yes"} for n in range(20)]
    later = [rows[0] | {"actual": None}, rows[1] | {"expected": "no"}, *rows[2:]][::-1]
    base, new = (marksheet.run(each, "exact_match", dataset="keyed") for each in (rows, later))
    with pytest.raises(ValueError, match="reordered"):
        new.compare(base)
    comparison = new.compare(base, pair_by="ask")
    assert comparison.summary().loc["exact_match", ["paired", "regressed", "changed"]].tolist() == [19, 1, 1]
    assert comparison.regressions()["new"].isna().tolist() == [True]
    assert comparison.changes()["fields"].tolist() == [["expected"]]
    new.assert_passes(baseline=base, tolerance=0.5, pair_by=["ask"])


def test_a_labelled_sample_measures_the_evaluator(store):
    run = attempt(30)
    sheet = run.sample("correct", 39)
    assert sheet["label"].isna().all()
    assert run.add_labels("correct", sheet.assign(label=sheet["n"] < 25)) == 39
    agreement = run.agreement()
    assert agreement.confusion().loc["0", "1"] == 5
    assert sorted(agreement.disputes()["id"]) == [f"r{n}" for n in range(25, 30)]
    assert agreement.summary().loc["correct", "corrected"] == pytest.approx(25 / 39)
    assert "kappa" in repr(agreement)
    with pytest.raises(ValueError, match=f"drawn from run {run.uid}"):
        attempt(10).add_labels("correct", sheet.assign(label=True))
    assert run.adopt_labels("correct") == 0
    assert (len(run.get_labels("correct")), len(Dataset.get("quiz").get_labels("correct"))) == (39, 19)


def test_outputs_are_joined_by_id_and_followed_in_a_trend(dataset, benchmark, criteria):
    rows = dataset.get_dataframe(max_rows=None)
    dataset.join(pd.DataFrame({"output": rows["reference"]}).iloc[::-1])
    assert dataset.get_dataframe()["output"].tolist() == rows["reference"].tolist()
    assert benchmark.trend().empty
    criteria.attach("exact_match actual=@output expected=@reference")
    execution = benchmark.execute().wait()
    assert benchmark.trend()[["run", "mean"]].to_numpy().tolist() == [[execution.uid, 1]]
    name = execution.summary().index[0]
    assert dataset.add_labels(name, {"doc::0": "long", "doc::1": "short", "doc::2": None}) == 2
    assert execution.agreement().summary()["accuracy"].tolist() == [0.5]
    with pytest.raises(ValueError, match="lacks"):
        dataset.add_labels(name, {"doc::0": "huge"})
    benchmark.execute(["train", "valid", "test"]).wait()
    assert benchmark.trend()["partial"].tolist() == ["only train, valid", None]
