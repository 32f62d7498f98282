"""A call on the whole selection that fails costs the rows at fault, and no others."""

import statistics

import pytest
from scoring import code, column, score

from marksheet.model.runs import Preview

LOOP = """
    def evaluate(df):
        scores = []
        for _, row in df.iterrows():
            scores.append(len(row["text"]))
        return pd.Series(scores, df.index)
"""


def texts(count, *nulls):
    return [{"n": n, "text": None if n in nulls else "x" * (n % 7)} for n in range(count)]


def lengths(rows):
    return [None if row["text"] is None else len(row["text"]) for row in rows]


@pytest.mark.parametrize("nulls", [[40], [0, 1, 77, 149], range(105)], ids=["one", "some", "the first hundred"])
def test_null_rows_cost_a_loop_those_rows_alone(local, small_blocks, nulls):
    rows = texts(150, *nulls)
    run, results = score(local, rows, code(LOOP))
    assert (run.status, run.executions[0].batching.scope) == ("completed", "whole")
    assert column(results, "score") == lengths(rows)
    assert all('len(row["text"])' in results[n]["error"] for n in nulls)


def test_a_preview_finds_the_row_too(local):
    results = local.runs.preview(Preview(code(LOOP), objects=tuple(texts(4, 2))))
    assert [each.score for each in results] == [0, 1, None, 3]


@pytest.mark.parametrize("fault", ["raise ValueError('two')", "os._exit(3)"])
def test_the_rest_are_scored_by_one_call_in_a_process_that_has_seen_no_rows(service, fault):
    text = f"""
        import os
        calls = []
        def evaluate(df):
            calls.append(print(len(df)))
            if 2 in set(df.n): {fault}
            return df.n.rank() * len(calls)
    """
    run, results = score(service, texts(6), code(text))
    assert column(results, "score") == [1, 2, None, 3, 4, 5]
    assert service.runs.logs(run.executions[0].id) == "6\n5\n"


def test_rows_that_fail_only_for_lack_of_company_are_scored(local):
    text = """
        import statistics
        def evaluate(df):
            sizes = [len(text) for text in df.text]
            return pd.Series(sizes, df.index) / statistics.stdev(sizes)
    """
    rows = texts(40, 20)
    _, results = score(local, rows, code(text))
    spread = statistics.stdev(size for size in lengths(rows) if size is not None)
    assert column(results, "score") == [size and size / spread for size in lengths(rows)]


UNPINNED = {
    "a_repeated_value": "assert df.twice.is_unique",
    "too_many_rows": "assert len(df) < 30",
    "a_count_that_any_row_would_mend": "df.n.iloc[1]; assert len(df) != 40",
    "pairs_with_a_null": "[len(text) for text in df.text]; assert {n + n % 2 * 2 - 1 for n in df.n} <= {-1, 40, *df.n}",
    "a_missing_parent": "[df.n[df.n == (99 if n == 39 else n // 2)].iloc[0] for n in df.n]",
}


def test_a_fault_of_no_particular_rows_fails_with_its_reason(local):
    rows = [{**row, "twice": row["n"] % 39} for row in texts(40, 20)]
    specs = [code(f"def evaluate(df):\n    {line}\n    return df.n.rank()", name) for name, line in UNPINNED.items()]
    run, results = score(local, rows, *specs)
    assert results == []
    for each in run.executions:
        assert each.status == "failed" and "Error" in each.reason and "no particular rows" in each.reason, each.name


def test_a_function_that_fails_everywhere_is_stopped_early(local):
    text = "def evaluate(df):\n    open('calls', 'a').write('.')\n    return df['typo']"
    run, _ = score(local, texts(20_000), code(text))
    assert run.status == "failed" and "KeyError: 'typo'" in run.reason
    with open("calls") as calls:
        assert len(calls.read()) < 500


def test_a_hang_has_a_limit_that_does_not_grow_with_the_rows(local):
    text = "import time\ndef evaluate(df):\n    time.sleep(600 * (len(df) > 5000))\n    return df.n"
    run, _ = score(local, texts(6000), code(text, timeout=0.5))
    assert run.status == "failed" and "time limit of 2.5 s" in run.reason


def test_a_slow_function_gets_the_time_that_its_batches_take(local):
    text = "import time\ndef evaluate(df):\n    time.sleep(0.02 * len(df))\n    return df.n.rank()"
    run, results = score(local, texts(100), code(text, timeout=0.3))
    assert column(results, "score") == list(range(1, 101))
    run, _ = score(local, texts(30), code(text, timeout=0.3, scope="whole"))
    assert run.status == "failed" and "time limit of 0.3 s" in run.reason
