import pytest
from scoring import builtin, score
from sklearn.metrics import f1_score

from marksheet.model.analysis import Gate
from marksheet.model.browsing import RowQuery
from marksheet.model.errors import InvalidInput
from marksheet.model.runs import Until

MISSING = object()


def classify(service, truth, said, **options):
    rows = [
        {"id": n, "question": f"What is thing {n}?", "case": n // 10, "expected": one}
        | ({} if other is MISSING else {"actual": other})
        for n, (one, other) in enumerate(zip(truth, said))
    ]
    return score(service, rows, builtin("classification"), **options)[0]


def test_every_sort_of_answer_has_a_cell_that_opens_its_rows(service, small_blocks):
    pairs = [(1, "1.0"), (1.0, " 1\n"), (1, "<think>2</think>1"), (True, "True"), ("a", "A"), ("a", None), ("a", "")]
    pairs += [("(no answer)", ""), (None, "a"), (" ", "a"), ("a", MISSING), *(("a", f"x{n}") for n in range(6))]
    run = classify(service, *zip(*pairs))
    summary, (found,) = run.series[0].summary, service.analysis.classes(run.id)
    assert (summary.scored, summary.abstained, summary.errors, summary.mean) == (14, 2, 1, 4 / 14)
    assert {one.name: one.f1 for one in found.classes} == {"1": 1, "true": 1, "a": 0, '"(no answer)"': 0}
    labels = found.confusion.labels
    assert (labels[4], labels[-1], sum(map(sum, found.confusion.counts))) == ("(no answer)", "(other)", 14)
    for expected, counts in zip(labels[:4], found.confusion.counts):
        opened = [service.browsing.ids(run.id, RowQuery(expected=expected, predicted=each)) for each in labels]
        assert list(map(len, opened)) == counts
    (row,) = service.browsing.page(run.id, RowQuery(predicted="A")).rows
    assert row.results[found.evaluator].rationale == "Expected 'a', but got 'A'."


@pytest.mark.parametrize(
    ("reference", "advice"),
    [({"label": "a"}, r"expected\.label"), (["a"], r"expected\[0\]"), (["a", "b"], "one class for each row")],
)
def test_a_reference_that_is_not_one_class_is_refused(local, reference, advice):
    with pytest.raises(InvalidInput, match=advice):
        classify(local, [reference], ["a"])


def test_macro_f1_sees_a_rare_class_that_accuracy_hides(local):
    truth = ["rare"] * 20 + ["common"] * 980
    base, new = classify(local, truth, truth), classify(local, truth, ["common"] * 1000)
    name, wanted = new.series[0].name, f1_score(truth, ["common"] * 1000, average="macro")

    def passes(key, **conditions):
        return [each.passed for each in local.analysis.gates(new.id, [Gate(name + key, **conditions)])]

    assert passes("", min=0.9, baseline=base.id, tolerance=0.05) == [True, True]
    assert passes(".macro_f1", min=0.9, baseline=base.id, tolerance=0.05) == [False, False]
    assert passes(".macro_f1", min=0.49, baseline=base.id, tolerance=0.6) == [True, True]
    with pytest.raises(InvalidInput, match=r"write 0\.8"):
        passes(".macro_f1", max=80)
    macro = local.analysis.compare(base.id, new.id).evaluators[1]
    assert (macro.name, macro.verdict, macro.regressed) == (f"{name}.macro_f1", "worse", 20)
    assert macro.difference == pytest.approx(wanted - 1)
    assert local.analysis.report(new.id).groups[0].evaluators[1].mean == pytest.approx(wanted)


def test_errors_cannot_raise_macro_f1(local):
    truth = ["a", "b"] * 50
    base, new = classify(local, truth, truth), classify(local, truth, [MISSING] * 30 + truth[30:])
    macro = local.analysis.compare(base.id, new.id).evaluators[1]
    assert macro.new == pytest.approx(f1_score(truth, ["-"] * 30 + truth[30:], labels=["a", "b"], average="macro"))
    for errors in ("fail", "ignore"):
        gate = Gate(macro.name, min=0.9, baseline=base.id, tolerance=0.1, errors=errors)
        assert [each.passed for each in local.analysis.gates(new.id, [gate])] == [errors == "ignore"] * 2


def test_a_gate_on_macro_f1_cannot_stop_a_run_early(local):
    with pytest.raises(InvalidInput, match="no mean of rows"):
        classify(local, "ab", "ab", until=Until([Gate("classification.macro_f1", min=0.5)]))


def test_trials_count_as_their_cases(local):
    truth = (["a"] * 10 + ["b"] * 10) * 10
    base, new = classify(local, truth, truth), classify(local, truth, ["b"] * 30 + truth[30:])

    def figures():
        low, high = local.analysis.classes(new.id)[0].ci
        return high - low, local.analysis.compare(base.id, new.id).evaluators[1].verdict

    by_row = figures()
    local.runs.set_trial_of(new.id, "case")
    width, verdict = figures()
    assert (by_row[1], verdict) == ("worse", "inconclusive")
    assert width > 2 * by_row[0]


def test_the_table_of_several_runs_has_macro_f1(local):
    truth = ["rare"] * 5 + ["common"] * 45
    said = [truth, ["common"] * 50, ["rare"] * 10 + ["common"] * 40]
    ids, name = [classify(local, truth, each).id for each in said], "classification.macro_f1"
    found = local.analysis.standings(ids)
    assert [each.name for each in found.evaluators] == ["classification", name]
    scores = [run.score(name) for run in found.runs]
    assert [each.mean for each in scores] == pytest.approx([f1_score(truth, each, average="macro") for each in said])
    assert all(each.ci[0] <= each.mean <= each.ci[1] for each in scores)
    assert local.analysis.side_by_side(ids, 0, name).total == 10
