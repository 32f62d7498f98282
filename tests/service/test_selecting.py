"""Samples, trials, an earlier run's outputs, and which version is current afterwards."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from judges.provider import PRICES, Says, providing
from scoring import builtin, code, column, counts, finish, publish, records, score, stored_rows, upload

from marksheet.datasets.selection import packed
from marksheet.model.analysis import Gate
from marksheet.model.datasets import SOURCE_ROW, Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Message
from marksheet.model.generation import Generation
from marksheet.model.judges import Connection
from marksheet.model.runs import Application, RunRequest

ROWS = [
    {"question": f"What is twice {n}?", "n": n, "expected": str(2 * n), "split": "test" if n % 2 else "train"}
    for n in range(40)
]
NAMED = [{"id": f"q{row['n']}", **row} for row in ROWS]
MATCH = builtin("exact_match", actual="output")
SAME = builtin("exact_match", actual="expected")
DOUBLE = Application(
    Code("""
import os
def evaluate(n):
    print(n, file=open("calls", "a"))
    assert n != 7 or not os.path.exists("broken")
    return str(2 * n if n % 4 else -1)
""")
)


def ids(service, rows, **selection):
    return column(score(service, rows, SAME, selection=Selection(**selection))[1], "id")


def test_a_sample_depends_on_its_seed_and_the_ids_alone(local, small_blocks):
    ten = ids(local, NAMED, sample=10)
    assert len(set(ten)) == 10 and ten != [row["id"] for row in NAMED[:10]]
    assert set(ten) < set(ids(local, None, sample=20)) and ten != ids(local, None, sample=10, seed=1)
    assert ids(local, NAMED[::-1], sample=10) == ten[::-1]
    assert [int(id_[1:]) % 2 for id_ in ids(local, None, sample=5, splits=("test",))] == [1] * 5
    run, _ = score(local, None, SAME, selection=Selection(sample=10))
    assert run.partial(run.series[0]) == "sample of 10 rows"
    run, _ = score(local, None, SAME, selection=Selection(sample=99))
    assert (run.rows, run.partial(run.series[0])) == (40, None)


def test_a_sample_of_trials_takes_whole_cases(local, small_blocks):
    rows = [row | {"case": row["n"] % 10} for row in ROWS]
    _, results = score(local, rows, SAME, selection=Selection(sample=3), trial_of="case")
    assert list(Counter(int(id_) % 10 for id_ in column(results, "id")).values()) == [4, 4, 4]


def test_any_set_of_rows_is_scored_and_pairs_on_those_that_are_shared(local, small_blocks):
    first, results = score(local, ROWS, SAME, selection=Selection(numbers=packed(np.array([39, 0, 17, 18]))))
    assert column(results, "id") == ["0", "17", "18", "39"]
    second, _ = score(local, None, SAME, selection=Selection(numbers=packed(np.array([1, 17, 18, 20, 39]))))
    (found,) = local.analysis.compare(first.id, second.id).evaluators
    assert (found.paired, found.unpaired) == (3, 3)


def test_only_outputs_for_every_row_become_the_current_version(local):
    publish(local, ROWS)
    for options in [{"selection": Selection(rows=5)}, {"selection": Selection(("test",))}, {"trials": 2}]:
        run, _ = score(local, None, MATCH, task=DOUBLE, **options)
        assert run.status == "completed" and local.datasets.get("data").version.number == 1
    whole, _ = score(local, None, MATCH, task=DOUBLE)
    score(local, None, MATCH, task=DOUBLE, selection=Selection(sample=5))
    assert local.datasets.get("data").version.number == whole.version
    assert score(local, None, MATCH)[0].executions[0].summary.scored == 40


def test_outputs_are_scored_again_without_a_call_and_a_failed_call_is_still_an_error(service, small_blocks):
    Path("broken").touch()
    first, results = score(service, ROWS, MATCH, task=DOUBLE, selection=Selection(("test",), 10))
    Path("calls").unlink()
    publish(service, ROWS[:3])
    lenient = code("def evaluate(df): return df.output.isna()", "lenient")
    again, found = score(service, None, MATCH, lenient, selection=Selection(outputs_of=first.id))
    assert (again.version, again.rows, again.task, Path("calls").exists()) == (first.version, 10, None, False)
    assert column(found[:10], "score") == column(results, "score")
    assert [(each["id"], f"run {first.id}" in each["error"]) for each in found if each["error"]] == [("7", True)] * 2

    _, found = score(service, None, lenient, selection=Selection(rows=4, outputs_of=again.id))
    assert [(each["id"], each["score"]) for each in found] == [("1", 0), ("3", 0), ("5", 0), ("7", None)]
    assert len(stored_rows(service)) == 3


@pytest.mark.parametrize("rows", [ROWS, NAMED])
def test_each_trial_is_a_call_and_intervals_count_rows(local, small_blocks, rows):
    plain, _ = score(local, rows, MATCH, task=DOUBLE)
    own = stored_rows(local).ids
    local.slices.create("data", "few", ids=own[:3])
    Path("calls").unlink()
    run, results = score(local, None, MATCH, task=DOUBLE, trials=3)
    assert Counter(Path("calls").read_text().split()) == {str(n): 3 for n in range(40)}
    assert column(results, "id") == [id_ + suffix for suffix in ("", "#2", "#3") for id_ in own]
    # Trials that always agree say no more than one does: 30 of 40 pass.
    summary = run.executions[0].summary
    assert (run.trial_of, summary.units) == (SOURCE_ROW, 40)
    assert summary.standard_error == pytest.approx((0.75 * 0.25 / 39) ** 0.5)
    assert [group.rows for group in local.analysis.report(run.id).groups if group.name == "few"] == [9]

    (found,) = local.analysis.compare(plain.id, run.id).evaluators
    assert (found.paired, found.unpaired, found.difference) == (120, 0, 0)
    assert all(
        check.passed for check in local.analysis.gates(run.id, [Gate("exact_match", baseline=plain.id, tolerance=0.2)])
    )

    again, found = score(local, None, MATCH, selection=Selection(sample=2, outputs_of=run.id))
    assert (again.rows, again.executions[0].summary.units) == (6, 2)


def test_trials_of_some_rows_can_be_retried(service, small_blocks):
    Path("broken").touch()
    run, results = score(service, ROWS, MATCH, task=DOUBLE, trials=2, selection=Selection(("test",), 4))
    assert column(results, "id") == ["1", "3", "5", "7", "1#2", "3#2", "5#2", "7#2"]
    Path("broken").unlink()
    Path("calls").unlink()
    run = finish(service, service.runs.resume(run.id, retry_errors=True))
    assert (Path("calls").read_text().split(), column(records(service, run), "score")) == (["7", "7"], [1] * 8)


def test_each_trial_of_a_prompt_is_paid_for_once_and_no_variant_becomes_current(local):
    def prompt(text):
        return Application(Generation("mock/m", (Message("user", text),)))

    with providing("openai") as provider:
        local.judges.set_connection(Connection("mock", "openai", provider.url, **PRICES))
        provider.script = lambda call: Says("0")
        publish(local, ROWS[:3])
        task = prompt("{question}")
        for trials, calls in [(2, 6), (2, 0), (3, 3)]:
            request = RunRequest("data", evaluators=(MATCH,), task=task, trials=trials)
            assert local.judges.estimate(request)[0].calls == calls
            run = finish(local, local.runs.start(request))
            assert (len(provider.asked()), run.executions[0].summary.scored) == (calls, 3 * trials)
        variants = local.variants.start(RunRequest("data"), {"a": prompt("A {question}"), "b": prompt("B {question}")})
        assert [finish(local, run).status for run in variants] == ["completed"] * 2
    assert local.datasets.get("data").version.number == 1
    one, other = (score(local, None, SAME, selection=Selection(outputs_of=run.id))[0] for run in variants)
    assert local.analysis.compare(one.id, other.id).evaluators[0].paired == 3


def test_what_cannot_work_is_refused_and_stores_nothing(local):
    first, _ = score(local, [*NAMED, NAMED[0] | {"id": "q1#3"}], MATCH, task=DOUBLE, selection=Selection(("test",), 2))
    failed, _ = score(local, None, MATCH, task=Application(Code("import absent\ndef evaluate(n): pass")))
    repeated, _ = score(local, None, MATCH, task=DOUBLE, trials=2, selection=Selection(rows=1))
    before = counts(local)
    for options, message in [
        ({"selection": Selection(sample=0)}, "1 row or more"),
        ({"selection": Selection(rows=2, sample=2)}, "not both"),
        ({"selection": Selection(("tset",), sample=2)}, "no split 'tset'"),
        ({"selection": Selection(numbers="?")}, "cannot be read"),
        ({"selection": Selection(numbers=packed(np.array([41])))}, "version's 41 rows"),
        ({"selection": Selection(outputs_of=failed.id)}, "has not completed"),
        ({"selection": Selection(("train",), outputs_of=first.id)}, "took none of the rows"),
        ({"selection": Selection(outputs_of=first.id), "task": DOUBLE}, "cannot take a task"),
        ({"trials": 2}, "this run has none"),
        ({"trials": 0, "task": DOUBLE}, "must be 1 to 1,000"),
        ({"trials": 2, "task": DOUBLE, "trial_of": "none"}, "not independent"),
        ({"trials": 3, "task": DOUBLE}, "would have the id 'q1#3'"),
        ({"trials": 2, "task": DOUBLE, "dataset_version": repeated.version}, "holds trials already"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            local.runs.start(RunRequest("data", evaluators=(MATCH,), **options))
    with pytest.raises(InvalidInput, match="cannot take new rows"):
        local.runs.start(RunRequest("data", upload(local, ROWS).id, selection=Selection(outputs_of=first.id)))
    assert counts(local) == before
