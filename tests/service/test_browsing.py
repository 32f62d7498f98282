import pytest
from scoring import code, column, publish, score

from marksheet.model.benchmarks import Rule
from marksheet.model.browsing import RowQuery
from marksheet.model.errors import NotFound

ROWS = [{"n": n, "o": {"t": "Needle.*" if n % 40 == 5 else "hay"}, "split": "ab"[n % 2]} for n in range(120)]
CHECK = """
def evaluate(n: int):
    assert n != 8, "a needle.* too"
    return None if n == 9 else {"score": n % 50, "label": "low" if n < 3 else "high"}
"""
FOUND = [
    (RowQuery(outcome="error"), [8]),
    (RowQuery(outcome="abstained"), [9]),
    (RowQuery(label="low"), [0, 1, 2]),
    (RowQuery(min_score=48, sort="highest"), [49, 99, 48, 98]),
    (RowQuery(max_score=1, split="b"), [1, 51, 101]),
    (RowQuery(slice="few", sort="lowest"), [0, 1, 2, 3, 4, 5, 6, 7, 10, 8, 9]),
    (RowQuery(text="NEEDLE.*"), [5, 8, 45, 85]),
    (RowQuery(text="n.edle"), []),
    (RowQuery(field="o.t", value="Needle.*"), [5, 45, 85]),
]


def test_rows_are_filtered_sorted_paged_and_exported(service, small_blocks):
    publish(service, ROWS)
    service.slices.create("data", "few", rule=Rule("n", "<=", 10))
    run, results = score(service, None, code(CHECK))
    for query, expected in FOUND:
        page = service.browsing.page(run.id, query)
        assert (page.total, [row.datapoint for row in page.rows]) == (len(expected), [ROWS[n] for n in expected])
        assert [row.results["check"].score for row in page.rows] == [results[n]["score"] for n in expected]
        exported = [record for table in service.browsing.results(run.id, query) for record in table.to_pylist()]
        assert column(exported, "id") == [str(n) for n in sorted(expected)]
    assert [row.id for row in service.browsing.page(run.id, offset=118).rows] == ["118", "119"]
    pages = [service.browsing.page(run.id, RowQuery(sort="highest"), offset, 7).rows for offset in range(0, 120, 7)]
    assert [row.position for rows in pages for row in rows] == sorted(
        range(120), key=lambda n: (n in (8, 9), n in (8, 9) or -(n % 50))
    )
    with pytest.raises(NotFound):
        service.browsing.at(run.id, [120])
