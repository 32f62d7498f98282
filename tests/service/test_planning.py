import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace
from scoring import builtin, code, column, counts, publish, score, stored_rows, upload
from sqlalchemy import Engine, event

from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput, NotFound
from marksheet.model.evaluators import Judge, Message
from marksheet.model.judges import Connection
from marksheet.model.links import LinkSpec
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.runs import RunRequest
from marksheet.service import planning

ROWS = [*({"o": {"early": n}} for n in range(300)), {"o": {"late": "four"}}]

pytestmark = pytest.mark.usefixtures("small_blocks")


def test_a_nested_path_that_only_the_last_row_has_is_found(service):
    run, results = score(service, ROWS, builtin("contains", literals={"words": "four"}, text="o.late"))
    assert (run.executions[0].summary.errors, column(results, "score")[-1]) == (300, 1)
    assert (len(service.runs.list()), len(service.datasets.versions("data"))) == (1, 1)


def test_the_search_for_a_mistyped_path_does_not_hold_up_other_writers(local):
    free = []

    def on_block(connection, cursor, statement, *_):
        if statement.startswith("SELECT blocks.narrow"):
            with closing(sqlite3.connect("local.db", timeout=0)) as other:
                try:
                    free.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    free.append(False)

    event.listen(Engine, "before_cursor_execute", on_block)
    try:
        with pytest.raises(InvalidInput, match=r"length: Input 'text' is mapped to 'o\.ltae', which no row has"):
            score(local, ROWS, builtin("length", text="o.ltae"))
    finally:
        event.remove(Engine, "before_cursor_execute", on_block)
    assert all(free) and len(free) > 1
    assert counts(local) == {}


def asked(service, **options):
    """A request for a judge whose connection is never called."""
    service.judges.set_connection(Connection("mock", base_url="http://127.0.0.1:9/v1"))
    judge = Judge((Message("user", "Is {{o}} good?"),), "mock/model")
    return RunRequest("data", evaluators=(LinkSpec("good", judge, output=PASS_FAIL),), **options)


def test_a_stored_dataset_is_estimated_while_another_holds_the_write_lock(service):
    publish(service, ROWS)
    request, before = asked(service), counts(service)
    with ThreadPoolExecutor(1) as pool, service._context.db.write():
        [found] = pool.submit(service.judges.estimate, request).result(20)
    assert (found.rows, found.calls, counts(service)) == (301, 301, before)


def test_a_file_is_planned_while_another_holds_the_write_lock(service):
    request = asked(service, upload_id=upload(service, ROWS).id, selection=Selection(rows=120))
    before = counts(service)
    with ThreadPoolExecutor(1) as pool, service._context.db.write():
        plan = pool.submit(planning.plan, service._context, request).result(20)
    assert sum(map(len, plan.rows(service._context.db))) == 120
    assert (list(plan.evaluators), counts(service)) == (["good"], before)


def test_a_run_takes_the_rows_that_were_published_while_it_was_planned(service, monkeypatch):
    publish(service, [{"text": "old"}])
    plan, later = planning.plan, [[{"text": "a"}, {"text": "b"}]]

    def overtaken(*arguments):
        planned = plan(*arguments)
        if later:
            publish(service, later.pop())
        return planned

    monkeypatch.setattr(planning, "plan", overtaken)
    run, results = score(service, None, builtin("length", text="text"))
    assert (run.version, len(results)) == (2, 2)
    later.append([{"other": "c"}])
    with pytest.raises(InvalidInput, match="length: Input 'text'"):
        score(service, None, builtin("length", text="text"))


def test_a_run_starts_on_a_dataset_that_never_stops_growing(local, monkeypatch):
    publish(local, [{"text": "first"}])
    plan = planning.plan

    def overtaken(*arguments):
        planned = plan(*arguments)
        publish(local, [{"text": "more"}], append=True)
        return planned

    monkeypatch.setattr(planning, "plan", overtaken)
    run, results = score(local, None, builtin("length", text="text"))
    assert (run.status, len(results)) == ("completed", len(stored_rows(local)))


def test_a_plan_foresees_the_version_that_its_run_uses(local):
    def scored(number, called=None, **options):
        spec = replace(code(f"def evaluate(n: int): return {number}"), version_name=called)
        run, results = score(local, [{"n": 1}], spec, **options)
        return run.executions[0].version_name, results[0]["score"]

    with pytest.raises(NotFound, match="version_name 'v2' is no version of 'check'"):
        scored(1, version_name="v2")
    assert scored(1, version_name="v1") == ("v1", 1)
    assert scored(2, "two", version_name="two") == ("two", 2)
    assert scored(3, version_name="v1") == ("v1", 1)
    assert scored(3) == ("v3", 3)
