import pandas as pd
import pytest

import marksheet

ROWS = [
    {"case": case, "actual": "a", "expected": "a" if case % 3 else "b", "split": "train"}
    for case in range(12)
    for _ in range(5)
]
BY_CASE = pd.Series([case % 3 > 0 for case in range(12)]).sem()


def answer(case):
    return "a"


def test_trials_are_declared_at_the_start_or_afterwards(store, tmp_path):
    (config := tmp_path / "trials.toml").write_text('trial_of = "case"\n')
    for run in (
        marksheet.run(ROWS, "exact_match", trial_of="case"),
        marksheet.run(ROWS, ["exact_match actual=@output", config], task=answer),
        marksheet.run(ROWS, "exact_match").set_trial_of("case"),
    ):
        assert run.trial_of == "case"
        for frame in (run.summary(), run.report()):
            assert frame[["standard_error", "units"]].iloc[0].tolist() == pytest.approx([BY_CASE, 12])


def test_a_benchmarks_run_has_trials(store):
    (dataset := marksheet.Dataset.create("cases")).create_datasource(ROWS)
    benchmark = marksheet.Benchmark.create("Agent", dataset.uid)
    marksheet.Criteria.create(benchmark.uid, "Right", {"wrong": 0, "right": 1}).attach("exact_match")
    assert benchmark.execute(trial_of="case").wait().summary()["standard_error"].iloc[0] == pytest.approx(BY_CASE)
