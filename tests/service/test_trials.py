import numpy as np
import pytest
from scipy import stats
from scoring import code, finish, score
from statsmodels.stats.proportion import proportion_confint

from marksheet.model.analysis import Gate
from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import OutputConfig

SOURCE = "def evaluate(s: object):\n    assert s != 'error'\n    return s"
ECHO = code(SOURCE)


def by_case(values, cases):
    """The standard error and interval, from leaving out each case in turn, with Kish's count of uneven cases."""
    values, (names, sizes) = np.array(values), np.unique(cases, return_counts=True)
    without = np.array([values[np.array(cases) != name].mean() for name in names])
    error = np.sqrt((len(names) - 1) * np.mean((without - values.mean()) ** 2))
    return error, stats.t.interval(0.95, sizes.sum() ** 2 // (sizes**2).sum() - 2, values.mean(), error)


def figures(service, run, **options):
    """The summary, having checked that a report on all rows says the same."""
    summary = service.runs.get(run.id).executions[0].summary
    (reported,) = service.analysis.report(run.id, **options).groups[0].evaluators
    for name in ("mean", "ci", "standard_error", "units", "note"):
        assert getattr(reported, name) == pytest.approx(getattr(summary, name))
    return summary


def uneven_trials():
    chance = np.random.default_rng(3)
    cases = chance.integers(0, 12, 200)
    return (chance.normal(size=12)[cases] + chance.normal(size=200)).tolist(), cases.tolist()


@pytest.mark.parametrize(
    "written",
    [
        lambda case, n: case,
        lambda case, n: f"task {case}",
        lambda case, n: f"{'A long question. ' * 9}{case}",
        lambda case, n: float(case) if n % 2 and n > 100 else case,
        lambda case, n: {"suite": "a", "number": case},
    ],
    ids=["integers", "texts", "long texts", "1 and 1.0", "objects"],
)
def test_a_summary_and_a_report_count_cases(service, small_blocks, written):
    values, cases = uneven_trials()
    rows = [{"s": s, "task": written(case, n), "half": n % 2} for n, (s, case) in enumerate(zip(values, cases))]
    rows += [{"s": s, "task": written(99, 0), "half": 0} for s in ("error", None)]
    run, _ = score(service, rows, ECHO, trial_of="task")
    summary, (error, ci) = figures(service, run), by_case(values, cases)
    assert (run.trial_of, summary.units) == ("task", 12)
    assert (summary.standard_error, *summary.ci) == pytest.approx((error, *ci))
    (odd,) = service.analysis.report(run.id, by="half").groups[-1].evaluators
    assert odd.ci == pytest.approx(by_case(values[1::2], cases[1::2])[1])


def test_a_unit_can_be_declared_and_changed_after_the_run(service):
    values, cases = uneven_trials()
    run, _ = score(service, [{"s": s, "meta": {"task": case}} for s, case in zip(values, cases)], ECHO)
    plain = stats.ttest_1samp(values, 0).confidence_interval()
    assert figures(service, run).ci == pytest.approx(plain)
    assert service.runs.set_trial_of(run.id, "meta.task").trial_of == "meta.task"
    assert figures(service, run).ci == pytest.approx(by_case(values, cases)[1])
    service.runs.set_trial_of(run.id, "none")
    assert figures(service, run).ci == pytest.approx(plain)


@pytest.mark.parametrize("mended", [True, False])
def test_a_resumed_run_counts_the_earlier_trials_too(service, tmp_path, mended):
    values, cases = uneven_trials()
    flaky = code(
        "import os\ndef evaluate(s: object, late: object):\n    assert not late or os.path.exists('up')\n    return s"
    )
    rows = [{"s": s, "task": case, "late": n >= 150} for n, (s, case) in enumerate(zip(values, cases))]
    run, _ = score(service, rows, flaky, trial_of="task")
    if mended:
        (tmp_path / "up").touch()
    finish(service, service.runs.resume(run.id, retry_errors=True))
    kept = 200 if mended else 150
    assert figures(service, run).ci == pytest.approx(by_case(values[:kept], cases[:kept])[1])


@pytest.mark.parametrize(
    ("trial_of", "last", "message"),
    [
        ("tsak", 1, "no row has it.*'task'"),
        ("task", None, "row 'last' has no value"),
        ("task", "", "row 'last' has no value"),
        ("task.id", 1, "row 'r0' has no value"),
        ("trial", 1, "usually numbers the trials"),
        ("trial_index", 1, r"usually numbers the trials.*write \$.trial_index"),
        ("Trial ID", 1, r"usually numbers the trials.*write \$\['Trial ID'\]"),
        ("meta.epoch", 1, r"usually numbers the trials.*write \$.meta.epoch"),
    ],
)
def test_a_unit_that_some_row_lacks_is_refused_before_anything_is_scored(local, small_blocks, trial_of, last, message):
    rows = [{"id": f"r{n}", "s": 1, "task": str(n // 4), "trial": n % 4} for n in range(200)]
    with pytest.raises(InvalidInput, match=message):
        score(local, [*rows, {"id": "last", "s": 1, "task": last}], ECHO, trial_of=trial_of)
    assert not local.runs.list()


@pytest.mark.parametrize("trial_of", ["$.trial_id", "$['Trial ID']", "trial_name"])
def test_a_path_says_that_a_field_named_like_a_counter_is_meant(local, trial_of):
    rows = [{"s": 1} | dict.fromkeys(["trial_id", "Trial ID", "trial_name"], n // 2) for n in range(6)]
    assert score(local, rows, ECHO, trial_of=trial_of)[0].trial_of == trial_of


@pytest.mark.parametrize("trials", [1, 2, 10])
@pytest.mark.parametrize("fails", [[], [0], list(range(0, 100, 2))], ids=["none", "one", "every other"])
def test_trials_never_look_surer_than_independent_rows(local, trials, fails):
    rows = [{"s": n not in fails, "task": n // trials} for n in range(100)]
    low, high = figures(local, score(local, rows, ECHO, trial_of="task")[0]).ci
    plain = proportion_confint(100 - len(fails), 100, method="wilson")
    assert 0 <= low <= plain[0] + 1e-12 and plain[1] - 1e-12 <= high <= 1
    assert trials > 1 or (low, high) == pytest.approx(plain)
    # A failure cannot raise the lower end above that of cases that all passed.
    assert low <= proportion_confint(100 // trials, 100 // trials, method="wilson")[0] + 1e-12


def test_the_trials_of_one_case_give_no_interval(local):
    summary = figures(local, score(local, [{"s": n % 2 == 0, "task": 1} for n in range(40)], ECHO, trial_of="task")[0])
    assert (summary.mean, summary.ci) == (0.5, None) and "two cases" in summary.note


@pytest.mark.parametrize(
    ("values", "lower", "upper", "expected"),
    [
        # Student's t alone gives -0.36 to 0.70.
        ([0, 0, 0, 2 / 3], 0, 1, (0, 0.6971)),
        ([5, 5, 4], 1, 5, (3.2324, 5)),
        ([0, 0, 30], 0, None, (0, 53.0265)),
        # Wilson's interval of 0 in 5 ends at 0.4345, so that share of rows may have any score.
        ([4] * 5, 1, 5, (4 - 3 * 0.4345, 4.4345)),
        ([0.1] * 7, None, None, None),
    ],
)
def test_an_interval_stays_in_the_bounds_and_has_a_width(local, values, lower, upper, expected):
    spec = code(SOURCE, output=OutputConfig("continuous", "MAXIMIZE", lower=lower, upper=upper))
    summary = figures(local, score(local, [{"s": s} for s in values], spec)[0])
    assert summary.ci == pytest.approx(expected, abs=1e-4)
    assert expected or "Every score is the same" in summary.note


def test_accuracy_and_the_corrected_rate_count_cases(local):
    rows = [{"id": f"r{n}", "task": n // 10, "s": n < 100, "truth": 30 <= n < 100} for n in range(200)]
    run, _ = score(local, rows, ECHO)
    local.analysis.sample(run.id, "check", 200)
    (by_row,) = local.analysis.agreement(run.id, "truth")
    local.runs.set_trial_of(run.id, "task")
    (found,) = local.analysis.agreement(run.id, "truth")
    # The evaluator is right on 17 of the 20 cases, and 7 of them truly pass.
    assert found.ci[0] == pytest.approx(stats.ttest_1samp([1] * 17 + [0] * 3, 0).confidence_interval().low)
    assert found.corrected.ci == pytest.approx(stats.ttest_1samp([1] * 7 + [0] * 13, 0).confidence_interval(), abs=0.01)
    assert by_row.corrected.ci == pytest.approx(proportion_confint(70, 200, method="wilson"), abs=0.01)


def test_two_fields_can_name_a_case(local):
    rows = [{"s": n % 3 == 0, "suite": n % 2, "task": n // 10} for n in range(40)]
    assert figures(local, score(local, rows, ECHO, trial_of="$['suite','task']")[0]).units == 8


def test_a_comparison_its_groups_and_a_gate_count_cases(local):
    chance, cases = np.random.default_rng(5), np.arange(200) // 4
    before, after = chance.normal(size=(2, 50))[:, cases] + chance.normal(size=(2, 200)) / 4
    runs = []
    for values, order in ((before, range(200)), (after, chance.permutation(200).tolist())):
        rows = [{"id": f"r{n}", "task": f"Task {n // 4}", "half": n // 100, "s": float(values[n])} for n in order]
        runs.append(score(local, rows, ECHO, trial_of="task")[0].id)
    by_task = (after - before).reshape(50, 4).mean(1)
    (found,) = local.analysis.compare(*runs, by="half").evaluators
    whole, half = stats.ttest_1samp(by_task, 0), stats.ttest_1samp(by_task[25:], 0)
    assert (found.p, *found.ci) == pytest.approx((whole.pvalue, *whole.confidence_interval()))
    assert found.groups[-1].ci == pytest.approx(half.confidence_interval())
    for room, outcome in ((0.001, "pass"), (-0.001, "inconclusive")):
        gate = Gate("check", baseline=runs[0], tolerance=room - whole.confidence_interval().low)
        assert [check.outcome for check in local.analysis.gates(runs[1], [gate])] == [outcome]


@pytest.mark.parametrize(("rows", "outcome"), [(2, "inconclusive"), (100, "inconclusive"), (400, "pass")])
def test_no_difference_passes_a_gate_only_on_enough_rows(local, rows, outcome):
    spec = code(SOURCE, output=OutputConfig("continuous", "MAXIMIZE", lower=0, upper=1))
    data = [{"id": f"r{n}", "question": f"Question {n}", "s": 0.5 + n % 2 / 100} for n in range(rows)]
    base, new = (score(local, data, spec)[0].id for _ in range(2))
    (check,) = local.analysis.gates(new, [Gate("check", baseline=base, tolerance=0.02)])
    assert check.outcome == outcome
