"""Comparing versions, and copying rows into a regression set."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from scoring import builtin, finish, publish, score, stored_rows

from marksheet.model.browsing import RowQuery
from marksheet.model.curating import RowDifference
from marksheet.model.datasets import ImportOptions, ReadOptions, RowChange
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.evaluators import Code
from marksheet.model.runs import Application, RunRequest
from marksheet.store import blocks

MATCH = builtin("exact_match", "correct", actual="got", expected="want")
FAILED = RowQuery(failed="correct")
ROWS = [{"id": f"q{n}", "got": "a", "want": want} for n, want in enumerate("abac")]


def counts(found):
    return found.changed, found.added, found.removed, found.kept


def test_a_difference_lists_the_fields_that_changed_and_the_rows_that_came_and_went(local):
    publish(local, [{"id": "a", "n": 1, "x": "-"}, {"id": "b", "n": 2}, {"id": "c", "n": 3}, {"id": "e", "n": None}])
    publish(local, [{"id": "d", "n": 4}, {"n": 2, "id": "b"}, {"id": "a", "n": True, "x": "-"}, {"id": "e", "y": 0}])
    found = local.curating.difference("data")
    assert (counts(found), found.fields_added, found.by_id) == ((2, 1, 1, 1), ["y"], True)
    assert found.rows == [
        RowDifference("a", "changed", {"n": 1}, {"n": True}),
        RowDifference("e", "changed", {"n": None}, {"y": 0}),
        RowDifference("d", "added", {}, {"id": "d", "n": 4}),
        RowDifference("c", "removed", {"id": "c", "n": 3}, {}),
    ]
    assert [local.curating.difference("data", offset=n, limit=2).rows for n in (1, 3)] == [
        found.rows[1:3],
        found.rows[3:],
    ]
    assert counts(local.curating.difference("data", after=1)) == (0, 4, 0, 0)


def test_numbered_rows_of_two_files_are_matched_by_content(local):
    publish(local, [{"t": t} for t in "aaab"])
    publish(local, [{"t": t} for t in "cbaa"])
    found = local.curating.difference("data")
    assert (counts(found), found.by_id) == ((0, 1, 1, 3), False)
    assert [row.after or row.before for row in found.rows] == [{"t": "c"}, {"t": "a"}]


def test_a_difference_reads_only_the_blocks_that_edits_touched(local, small_blocks, monkeypatch):
    publish(local, [{"text": f"the text of row {n}"} for n in range(300)])
    local.datasets.remove("data", ["3"])
    local.datasets.edit("data", [RowChange("200", {"text": "new"})])
    read, load = set(), blocks.load
    monkeypatch.setattr(blocks, "load", lambda tx, span, wide: read.add(span.block_id) or load(tx, span, wide))
    found = local.curating.difference("data", 1)
    assert [(row.id, row.change) for row in found.rows] == [("200", "changed"), ("3", "removed")]
    assert (found.kept, len(read)) == (298, 4)


def test_failures_are_copied_once_whatever_becomes_of_the_copy_or_the_names(service):
    run, _ = score(service, ROWS, MATCH)
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda _: service.curating.copy_from_run("hard", run.id, FAILED), range(3)))
    assert sorted((each.added, each.repeats) for each in done) == [(0, 2), (0, 2), (2, 0)]
    copies = stored_rows(service, "hard").objects()
    origins = [row.pop("copied_from") for row in copies]
    assert copies == [ROWS[1], ROWS[3]]
    assert [(o["dataset"], o["version"], o["run"], o["id"]) for o in origins] == [
        ("data", 1, 1, "q1"),
        ("data", 1, 1, "q3"),
    ]
    service.datasets.edit("hard", [RowChange("q1", {"want": "corrected"})])
    later, _ = score(service, [ROWS[1], ROWS[3] | {"want": "d"}, ROWS[0] | {"got": "z"}], MATCH)
    service.datasets.update("data", name="renamed")
    again = service.curating.copy_from_run("hard", later.id, FAILED)
    assert (again.added, again.repeats, again.outdated) == (1, 2, ["q3"])
    assert stored_rows(service, "hard").values("want") == ["corrected", "c", "a"]


def test_rows_that_only_share_an_id_or_a_number_are_both_kept(local):
    for wants in ("ab", "bc", "cd"):
        run, _ = score(local, [{"got": "z", "want": want} for want in wants], MATCH)
        local.curating.copy_from_run("hard", run.id)
    rows = stored_rows(local, "hard")
    assert (rows.ids, rows.values("want")) == (["0", "1", "data:1", "data:1:2"], list("abcd"))
    publish(local, [{"id": "0", "want": "e"}], "other")
    local.curating.copy_from_dataset("hard", "other")
    assert stored_rows(local, "hard").ids[-1] == "other:0"
    with pytest.raises(NotFound, match="no row 'nope'"):
        local.curating.copy_from_dataset("hard", "other", ids=["nope"])
    with pytest.raises(InvalidInput, match="nothing to make a dataset of"):
        local.curating.copy_from_run("none", run.id, RowQuery(text="absent"))


def test_a_copy_keeps_its_split_and_its_cells_as_they_were_typed(local):
    options = ImportOptions(ReadOptions("prices.csv"), split="test")
    local.datasets.publish(local.datasets.upload(io.BytesIO(b"id,sold\n7,TRUE\n8,FALSE\n"), options).id, "data")
    local.curating.copy_from_dataset("hard", "data", ids=["7"])
    rows = stored_rows(local, "hard")
    assert (rows.ids, rows.splits) == (["7"], ["test"])
    assert (rows.values("sold"), rows.values("sold", as_typed=True)) == ([True], ["TRUE"])


def test_trials_are_copied_as_one_row_on_which_a_task_can_run_again(local):
    def run(dataset, answer, trials=1):
        task = Application(Code(f"def evaluate(want: str): return {answer!r}"))
        check = builtin("exact_match", "correct", actual="output", expected="want")
        return finish(local, local.runs.start(RunRequest(dataset, None, (check,), task=task, trials=trials)))

    publish(local, ROWS)
    first = run("data", "a", 3)
    assert local.curating.row("data", "q1#2", first.version).id == "q1"
    assert local.curating.copy_from_run("hard", first.id, FAILED).added == 2
    assert local.curating.copy_from_run("hard", run("data", "b").id, FAILED).repeats == 1
    assert stored_rows(local, "hard").values("output") == ["a", "a", "b", "b"]
    assert run("hard", "c").series[0].summary.mean == 0.25
    assert local.curating.copy_from_run("hard", first.id, FAILED).added == 0


def test_an_edit_is_compared_with_the_version_that_it_began_from(local):
    publish(local, ROWS)
    local.datasets.remove("data", ["q0"])
    local.datasets.restore("data", 1)
    local.datasets.edit("data", [RowChange("q1", {"want": "z"})])
    found = local.curating.difference("data")
    assert (found.before, found.after, counts(found)) == (1, 3, (1, 0, 0, 3))
