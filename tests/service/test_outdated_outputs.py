"""Edits of rows that hold a task's outputs."""

import pytest
from msgspec import UNSET, structs
from scoring import builtin, column, score, stored_rows, upload

from marksheet.model.datasets import RowChange, Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.runs import Application
from marksheet.store import blocks

ROWS = [{"id": word, "question": word, "expected": word.upper()} for word in "abcd"]
MATCH = builtin("exact_match", actual="output")
SHOUT = Application(Code("def evaluate(question: str): return question.upper()"))


def outputs(service, field="output"):
    return [row.get(field) for row in stored_rows(service).objects()]


def record_no_writings(patch):
    layered = blocks.Span.with_layer

    def as_released(*arguments):
        span = layered(*arguments)
        return span._replace(origin=structs.replace(span.origin, writings=UNSET))

    patch.setattr(blocks.Span, "with_layer", as_released)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_new_question_loses_the_old_answer(local, monkeypatch, is_recorded):
    with monkeypatch.context() as patch:
        if not is_recorded:
            record_no_writings(patch)
        run, _ = score(local, ROWS, MATCH, task=SHOUT)
    changes = {"a": {"question": "x"}, "b": {"expected": "?", "note": 1}, "c": {"question": "y", "output": "C!"}}
    edited = local.datasets.edit("data", [RowChange(*each) for each in changes.items()])
    assert (edited.changed, edited.outdated, outputs(local)) == (3, 1, [None, "B", "C!", "D"])
    assert ["latency" in row for row in stored_rows(local).objects()] == [False, True, False, True]
    results = score(local, None, MATCH)[1]
    assert column(results, "score") == [None, 0, 0, 1] and "output" in results[0]["error"]
    assert column(score(local, None, MATCH, selection=Selection(outputs_of=run.id))[1], "score") == [1] * 4


def test_a_file_that_repeats_the_old_answer_does_not_bring_it_back(local):
    score(local, ROWS, MATCH, task=SHOUT)
    exported = stored_rows(local).objects()[0]
    with pytest.raises(InvalidInput, match="from which a task made 'output'"):
        local.datasets.join(upload(local, [{"id": row["id"], "question": "x"} for row in ROWS]).id, "data")
    for question, changed, output in (("x", 1, None), ("x", 0, None), ("y", 1, None), ("a", 1, "A"), ("z", 1, None)):
        edited = local.datasets.upsert(upload(local, [exported | {"question": question}]).id, "data")
        assert (edited.changed, outputs(local)[0]) == (changed, output)
    local.datasets.edit("data", [RowChange("a", {"output": "A"})])
    assert outputs(local)[0] == "A"


def test_an_answer_that_was_made_from_an_outdated_one_goes_too(local):
    score(local, ROWS, MATCH, task=SHOUT)
    score(
        local, None, MATCH, task=Application(Code("def evaluate(output: str): return output * 2"), output_field="twice")
    )
    local.datasets.edit("data", [RowChange("a", {}, ("question",)), RowChange("b", {"output": "Z"})])
    assert (outputs(local), outputs(local, "twice")) == ([None, "Z", "C", "D"], [None, None, "CC", "DD"])


def test_a_task_that_takes_the_whole_row_was_given_each_field_that_it_had(local):
    score(local, ROWS, MATCH, task=Application(Code("def evaluate(row): return row['expected']")))
    local.datasets.edit("data", [RowChange("a", {"expected": "?"}), RowChange("b", {"note": "new"})])
    assert outputs(local) == [None, "B", "C", "D"]


def run_task(service, body, field=None, given="question: str", **options):
    task = Application(Code(f"def evaluate({given}): return {body}"), output_field=field)
    return score(service, None, MATCH, task=task, **options)[0]


@pytest.mark.parametrize(("given", "question"), [("question: str", "question"), ("row", "row['question']")])
def test_running_a_task_again_takes_what_was_made_from_the_outputs_that_changed(local, given, question):
    score(local, ROWS, MATCH, task=SHOUT)
    run_task(local, "output * 2", "twice", "output: str")
    before = run_task(local, "twice + '!'", "loud", "twice: str")
    exported = stored_rows(local).objects()[0]
    run_task(local, f"{{'a': 'new', 'b': 'B', 'd': 'D'}}[{question}]", given=given)
    assert outputs(local) == ["new", "B", None, "D"]
    assert (outputs(local, "twice"), outputs(local, "loud")) == ([None, "BB", None, "DD"], [None, "BB!", None, "DD!"])
    assert ["latency" in row for row in stored_rows(local).objects()] == [True, True, False, True]
    assert column(score(local, None, builtin("length", text="twice"))[1], "score") == [None, 2, None, 2]
    assert stored_rows(local, version=before.version).objects()[0]["twice"] == "AA"
    local.datasets.upsert(upload(local, [{"id": "a", "twice": exported["twice"]}]).id, "data")
    assert outputs(local, "twice")[0] is None
    run_task(local, "output * 2", "twice", "output: str")
    assert (outputs(local), outputs(local, "twice")) == (["new", "B", None, "D"], ["newnew", "BB", None, "DD"])
    assert outputs(local, "loud") == [None, "BB!", None, "DD!"] and local.upkeep.check().problems == []


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_joined_output_does_not_hold_the_question_that_a_task_read(local, monkeypatch, is_recorded):
    with monkeypatch.context() as patch:
        if not is_recorded:
            record_no_writings(patch)
        score(local, ROWS, MATCH, task=SHOUT)
    for field in ("output", "question"):
        local.datasets.join(upload(local, [{"id": row["id"], field: "x"} for row in ROWS]).id, "data")
    assert outputs(local) == outputs(local, "question") == ["x"] * 4


def update(service, rows):
    edited = service.datasets.upsert(upload(service, rows).id, "data")
    return edited.changed, edited.kept


@pytest.mark.parametrize("left_out", [(), ("latency",)])
def test_an_export_from_before_a_run_does_not_undo_it(local, left_out):
    score(local, ROWS, MATCH, task=SHOUT)
    sheet = [{name: row[name] for name in row if name not in left_out} for row in stored_rows(local).objects()]
    run_task(local, "'D' if question == 'd' else question * 2")
    latencies = outputs(local, "latency")
    sheet[0]["expected"], sheet[1]["output"] = "fixed", "mine"
    assert update(local, sheet) == (2, 2)
    assert (outputs(local), outputs(local, "expected")[0]) == (["aa", "mine", "cc", "D"], "fixed")
    assert outputs(local, "latency")[2:] == latencies[2:]
    assert update(local, sheet) == (0, 2)
    sheet[2]["question"] = "x"
    for _ in range(2):
        update(local, sheet)
        assert outputs(local)[2] is None
    run_task(local, "question * 3")
    update(local, sheet)
    assert outputs(local) == ["aaa", "bbb", "xxx", "ddd"]


def test_a_fresh_export_may_set_an_output_that_an_earlier_run_gave(local):
    score(local, ROWS, MATCH, task=SHOUT)
    run_task(local, "__import__('time').sleep(0.05) or question")
    assert update(local, [stored_rows(local).objects()[0] | {"output": "A"}]) == (1, 0)
    assert outputs(local) == ["A", "b", "c", "d"]


@pytest.mark.parametrize("through", [None, "between"])
def test_a_task_that_rewrites_an_output_answers_its_question_too(local, through):
    score(local, ROWS, MATCH, task=SHOUT)
    if through:
        run_task(local, "output", through, "output: str")
    for _ in range(1 if through else 2):
        run_task(local, f"{through or 'output'} + '!'", given=f"{through or 'output'}: str")
    edited = local.datasets.edit("data", [RowChange("a", {"question": "x"}), RowChange("b", {"expected": "?"})])
    assert (edited.outdated, [bool(each) for each in outputs(local)]) == (1, [False, True, True, True])


def test_an_update_does_not_add_a_field_beside_the_one_that_it_means(local):
    score(local, ROWS, MATCH, task=SHOUT)
    with pytest.raises(InvalidInput, match="has the field 'Expected ' and the dataset has 'expected'"):
        update(local, [{"ID": "a", "Expected ": "x"}])
    assert update(local, [{"ID": "a", "expected": "x"}]) == (1, 0)
