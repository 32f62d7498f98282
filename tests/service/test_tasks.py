import io
from pathlib import Path

import pytest
from scoring import builtin, code, column, counts, finish, publish, records, score, stored_rows, upload
from support import eventually

from marksheet.model.datasets import ImportOptions, ReadOptions, Selection
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.runs import Application, RunRequest

ROWS = [{"n": n, "expected": str(2 * n), "split": "test" if n % 2 else "train"} for n in range(60)]
MATCH = builtin("exact_match", actual="output")
DOUBLE = """
import os, time
{} evaluate(n):
    print(n, file=open("calls", "a"))
    time.sleep(0.02 if n != 9 or os.path.exists("mended") else 60)
    assert n != 7 or os.path.exists("mended")
    return str(2 * n)
"""


def calls():
    return sorted(map(int, Path("calls").read_text().split()))


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_outputs_become_a_version_with_the_same_ids_and_a_failed_call_is_that_rows_error(
    service, small_blocks, keyword
):
    lenient = code("def evaluate(df): return df.output.str.len() > 0", "lenient")
    run, results = score(service, ROWS, MATCH, lenient, task=Application(Code(DOUBLE.format(keyword), timeout=1)))
    assert (run.status, run.version, run.task.summary.errors) == ("completed", 2, 2)
    assert column(results, "score") == [None if n in (7, 9) else 1 for n in range(60)] * 2
    assert "AssertionError" in results[7]["error"] and "time limit" in results[9]["error"]
    rows = stored_rows(service)
    assert rows.ids == [str(n) for n in range(60)] and rows.objects()[7] == ROWS[7]
    assert rows.objects()[3] == ROWS[3] | {"output": "6", "latency": rows.objects()[3]["latency"]}
    assert rows.objects()[3]["latency"] >= 0.02

    Path("calls").unlink()
    Path("mended").touch()
    again = finish(service, service.runs.resume(run.id, retry_errors=True))
    assert (calls(), again.version, set(column(records(service, again), "score"))) == ([7, 9], 3, {1})


def test_a_cancelled_task_resumes_without_repeating_what_was_kept(local):
    Path("mended").touch()
    task = Application(Code(DOUBLE.format("def")), concurrency=1)
    run = local.runs.start(RunRequest("data", upload(local, ROWS).id, (MATCH,), task=task))
    eventually(lambda: local.runs.get(run.id).task.summary.done)
    kept = local.runs.cancel(run.id).task.summary.done
    eventually(lambda: not local._context.dispatcher.worker.wait(run.id, 1))
    Path("calls").unlink()
    assert finish(local, local.runs.resume(run.id)).executions[0].summary.scored == 60
    assert len(calls()) == 60 - kept


def test_a_lone_parameter_gets_the_datapoint_and_a_selection_is_kept(local, small_blocks):
    task = Application(Code("def evaluate(row): return {'text': row['expected']}"), output_field="reply")
    run, results = score(
        local, ROWS, builtin("exact_match", actual="reply.text"), task=task, selection=Selection(("test",), 25)
    )
    assert [(r["id"], r["score"]) for r in results] == [(str(n), 1) for n in range(1, 50, 2)]
    assert sum("reply" in row for row in stored_rows(local, version=run.version).objects()) == 25


def test_a_task_that_cannot_work_fails_its_run_with_the_reason(local):
    run, _ = score(local, ROWS, MATCH, task=Application(Code("def evaluate(n): return object()")))
    assert (run.status, run.version) == ("failed", 1) and "cannot be stored" in run.reason


def test_a_task_does_not_silently_replace_the_datas_own_field(local):
    with pytest.raises(InvalidInput, match="`output_field`"):
        score(
            local,
            [{"n": 1, "output": "gold", "expected": ""}],
            MATCH,
            task=Application(Code("def evaluate(n): return 1")),
        )
    assert counts(local) == {}


def test_outputs_made_elsewhere_join_by_id(service):
    publish(service, [{"id": "a", "q": 1, "out": "old"}, {"id": "b", "q": 2, "out": "old"}, {"id": "c", "q": 3}])
    with pytest.raises(InvalidInput, match="replaces the field 'out', but lacks the row 'b'"):
        service.datasets.join(upload(service, [{"id": "a", "out": "A"}]).id, "data")
    service.datasets.join(upload(service, [{"id": "b", "out": None}, {"id": "a", "out": "A"}]).id, "data")
    assert stored_rows(service).objects() == [
        {"id": "a", "q": 1, "out": "A"},
        {"id": "b", "q": 2, "out": None},
        {"id": "c", "q": 3},
    ]
    before = counts(service)
    with pytest.raises(InvalidInput, match="such as 'z'"):
        service.datasets.join(upload(service, [{"id": "z", "out": "Z"}]).id, "data")
    assert counts(service) == before


def test_a_long_output_is_stored_whole(local):
    score(local, ROWS[:1], MATCH, task=Application(Code("def evaluate(n): return 'é' * 900_000")))
    assert stored_rows(local).objects()[0]["output"] == "é" * 900_000


def test_a_task_keeps_a_csvs_cells_as_they_were_typed(local):
    sheet = local.datasets.upload(io.BytesIO(b"n,expected\n1,True\n,False\n"), ImportOptions(ReadOptions("a.csv")))
    local.datasets.publish(sheet.id, "data")
    _, results = score(local, None, MATCH, task=Application(Code("def evaluate(n): return str(n == 1)")))
    assert column(results, "score") == [1, 1]
    assert [(row["n"], row["expected"]) for row in stored_rows(local).objects()] == [(1, True), (None, False)]


def test_resuming_a_task_does_not_take_the_dataset_back(local):
    run, _ = score(local, ROWS[:3], MATCH, task=Application(Code("def evaluate(n): return 2 // n")))
    newer = publish(local, ROWS[3:5]).version
    finish(local, local.runs.resume(run.id, retry_errors=True))
    assert local.datasets.get("data").version == newer


def test_a_recorded_output_that_is_replaced_by_name_takes_its_latency_with_it(local):
    rows = [{"n": n, "expected": "2", "output": "old", "latency": 850} for n in (1, 0)]
    code = Code("def evaluate(n): return str(2 // n)")
    with pytest.raises(InvalidInput, match="'latency' of its own"):
        score(local, rows, MATCH, task=Application(code, output_field="fixed"))
    _, results = score(local, rows, MATCH, task=Application(code, output_field="output"))
    assert column(results, "score") == [1, None]
    called, failed = stored_rows(local).objects()
    assert (called["output"], called["latency"] < 850) == ("2", True)
    assert not {"output", "latency"} & failed.keys()


def test_a_task_does_not_replace_the_datas_own_latency(local):
    with pytest.raises(InvalidInput, match="'latency' of its own"):
        score(local, [{**ROWS[0], "latency": 850}], MATCH, task=Application(Code("def evaluate(n): return 1")))
