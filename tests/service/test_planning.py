import sqlite3
from contextlib import closing

import pytest
from scoring import builtin, column, counts, score
from sqlalchemy import Engine, event

from marksheet.model.errors import InvalidInput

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
    assert free.count(False) <= 1 < free.count(True)
    assert counts(local) == {}
