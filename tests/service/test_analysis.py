import pytest
from scoring import code, finish, publish, score, upload

from marksheet.model.analysis import Gate
from marksheet.model.benchmarks import Rule
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.output_configs import Choice, OutputConfig
from marksheet.model.runs import RunRequest

ECHO = code("def evaluate(s: object):\n    assert s != 'error'\n    return s")


def run_of(service, scores, spec=ECHO, name=None, **fields):
    rows = [{"id": f"r{n}", "s": s, **{key: values[n] for key, values in fields.items()}} for n, s in enumerate(scores)]
    return score(service, rows, spec, name=name)[0].id


def test_a_report_has_splits_slices_and_a_fields_values(service, small_blocks):
    rows = [
        {"s": n % 2, "n": n, "tag": ["a", "b", None][n % 3], "split": "test" if n < 20 else "train"} for n in range(90)
    ]
    publish(service, rows)
    service.slices.create("data", "low", rule=Rule("n", "<", 11))
    service.slices.add(service.slices.create("data", "picked").id, ["1", "3", "88"])
    run, _ = score(service, None, ECHO)
    found = {(g.kind, g.name): (g.rows, g.evaluators[0].mean) for g in service.analysis.report(run.id, by="tag").groups}
    assert found == {
        ("all", "all"): (90, 0.5),
        ("split", "test"): (20, 0.5),
        ("split", "train"): (70, 0.5),
        ("slice", "low"): (11, 5 / 11),
        ("slice", "picked"): (3, 2 / 3),
        **dict.fromkeys([("value", "a"), ("value", "b"), ("value", "(missing)")], (30, 0.5)),
    }
    part, _ = score(service, None, selection=Selection(("train",)))
    assert [(g.name, g.rows) for g in service.analysis.report(part.id).groups] == [
        ("all", 70),
        ("low", 0),
        ("picked", 1),
    ]


def test_a_comparison_pairs_by_id_and_lists_the_worst_first(service):
    base = run_of(service, [5, 5, 5, 5, None, 5])
    rows = [{"id": f"r{n}", "s": s} for n, s in [(5, "error"), (3, 4), (2, 1), (1, 7), (0, 5), (4, 1), (9, 1)]]
    (found,) = service.analysis.compare(base, score(service, rows, ECHO)[0].id).evaluators
    assert (found.paired, found.unpaired, found.new_errors, found.difference) == (4, 3, 1, -0.75)
    assert [(row.id, row.base, row.new) for row in found.regressions] == [("r5", 5, None), ("r2", 5, 1), ("r3", 5, 4)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [row | {"s": 0} for row in rows], None),
        (lambda rows: rows[::-1], "reordered"),
        (lambda rows: rows[:150] + rows[151:], "from row 151"),
        (lambda rows: [{"s": 0} for _ in rows], "no field shows"),
        (lambda rows: [row | {"id": f"x{n}"} for n, row in enumerate(rows)], "share no id"),
    ],
)
def test_row_numbers_pair_only_rows_that_correspond(local, small_blocks, change, message):
    rows = [{"q": f"question {n}", "s": 1} for n in range(20 if message == "reordered" else 200)]
    base, new = (score(local, each, ECHO)[0].id for each in (rows, change(rows)))
    if message is None:
        assert local.analysis.compare(base, new).evaluators[0].regressed == 200
    else:
        with pytest.raises(InvalidInput, match=message):
            local.analysis.compare(base, new)


def test_a_gate_holds_even_if_every_errored_row_had_failed(local):
    run = run_of(local, [1] * 6 + [0] * 2 + ["error"] * 2)
    gates = [
        Gate("check", min=0.6),
        Gate("check", min=0.7),
        Gate("check", min=0.7, errors="ignore"),
        Gate("check", max=0.79),
        Gate("check", max=0.8),
        Gate("check", max_errors=0.2),
        Gate("check", max_errors=1),
    ]
    assert [check.passed for check in local.analysis.gates(run, gates)] == [True, False, True, False, True, True, False]


@pytest.mark.parametrize("condition", [{"min": 0.9}, {"max": 1}, {"baseline": "main", "tolerance": 0.5}])
def test_a_gate_does_not_pass_on_the_few_rows_that_did_not_abstain(local, condition):
    def passes(abstained, **more):
        run = run_of(local, [None] * abstained + [1] * (100 - abstained))
        return all(check.passed for check in local.analysis.gates(run, [Gate("check", **condition, **more)]))

    run_of(local, [1] * 100, name="main")
    assert [passes(50), passes(51)] == [True, False]
    assert [passes(80, max_abstained=0.8), passes(3, max_abstained=2)] == [True, False]


@pytest.mark.parametrize(
    ("new", "outcome"),
    [
        ([1] * 400, "pass"),
        ([0] * 60 + [1] * 340, "fail"),
        (["error"] * 60 + [1] * 340, "fail"),
        ([0] * 18 + [1] * 382, "inconclusive"),
    ],
)
def test_a_gate_against_a_baseline(local, new, outcome):
    run_of(local, [1] * 400, name="main")
    run = run_of(local, new, name="main")
    strict, lenient = local.analysis.gates(
        run, [Gate("check", baseline="main", tolerance=0.05, inconclusive=each) for each in ("fail", "pass")]
    )
    assert (strict.outcome, strict.passed, lenient.passed) == (outcome, outcome == "pass", outcome != "fail")
    assert ("rows would settle it" in strict.message) == (outcome == "inconclusive")


def test_a_baselines_name_means_the_run_on_the_same_dataset(service):
    def run(dataset, s, name):
        rows = [{"id": f"r{n}", "s": s} for n in range(50)]
        return finish(service, service.runs.start(RunRequest(dataset, upload(service, rows).id, (ECHO,), name=name))).id

    def outcome(run_id):
        return service.analysis.gates(run_id, [Gate("check", baseline="main", tolerance=0.2)])[0].outcome

    run("ours", 1, "main")
    run("theirs", 0, "main")
    assert outcome(run("ours", 0, None)) == "fail"
    with pytest.raises(InvalidInput, match="no field shows"):
        outcome(run("renamed", 0, None))


def test_agreement_takes_labels_by_name_or_score_and_refuses_others(local):
    spec = code(
        ECHO.definition.source, output=OutputConfig("categorical", values=(Choice("good", 1), Choice("bad", 0)))
    )
    run = run_of(local, [1, 1, 0, 0, "error", 1], spec, gold=["Good", 0, "bad", True, 1, None], odd=["fine"] * 6)
    (found,) = local.analysis.agreement(run, "gold")
    assert (found.n, found.errors, found.accuracy, found.confusion.counts) == (4, 1, 0.5, [[1, 1], [1, 1]])
    assert [(row.id, row.truth, row.predicted) for row in found.disputes] == [
        ("r1", "bad", "good"),
        ("r3", "good", "bad"),
    ]
    with pytest.raises(InvalidInput, match="true label 'fine', which 'check' lacks"):
        local.analysis.agreement(run, "odd")


def test_kappa_of_one_label_is_undefined(local):
    (found,) = local.analysis.agreement(run_of(local, [0, 0, 0]), "s")
    assert (found.accuracy, found.kappa) == (1, None) and "undefined" in found.notes[0]


def test_a_label_does_not_carry_over_to_a_changed_output(service):
    first = run_of(service, [1, 1, 1], text=["a", "b", "c"])
    service.labels.add("data", "check", {"r0": 1, "r1": 0, "r2": 1})
    second = run_of(service, [1, 1, 1], text=["a", "changed", "c"])
    assert service.labels.get("data", "check") == {"r0": 1, "r2": 1}
    assert [service.analysis.agreement(run)[0].n for run in (first, second)] == [3, 2]


def test_only_a_drawn_sample_corrects_the_rate(service):
    run = run_of(service, [1] * 900 + [0] * 100)
    truth = {f"r{n}": int(n < 600) for n in range(1000)}
    service.labels.add("data", "check", {f"r{n}": 1 for n in range(5)})
    assert service.analysis.agreement(run)[0].corrected is None
    few, drawn = service.analysis.sample(run, "check", 20), service.analysis.sample(run, "check", 300)
    assert drawn[:20] == few and len({row.id for row in drawn}) == 300
    service.labels.add("data", "check", {row.id: truth[row.id] for row in drawn})
    corrected = service.analysis.agreement(run)[0].corrected
    assert (corrected.uncorrected, corrected.labelled) == (0.9, 300)
    assert corrected.ci[0] < corrected.rate < corrected.ci[1] < 0.8 and abs(corrected.rate - 0.6) < 0.15
