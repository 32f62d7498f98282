"""JSONL whose first row is nested, which has a reader of its own."""

import io

import pytest
from scoring import builtin, column, publish, score, stored_rows

from marksheet.model.datasets import ImportOptions, ReadOptions
from marksheet.model.errors import InvalidInput


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"m": [{"a": 1, "a": 2}]}', "the key 'a' 2 times"),
        ('{"m": [{"a": 1, "a": 2}], "t": "\\u0022\\u0022"}', "the key 'a' 2 times"),
        ('{"m": [], "m": []}', "the key 'm' 2 times"),
        ('{"m": ' + "[" * 200 + "]" * 200 + "}", "nested more than"),
    ],
)
@pytest.mark.parametrize("padding", [0, 128 * 1024 - 120], ids=["near", "far"])
def test_a_later_line_is_refused_with_its_number(local, line, problem, padding):
    data = io.BytesIO(f'{{"m": ["{"x" * padding}"]}}\n{line}\n{{"m": [2]}}\n'.encode())
    with pytest.raises(InvalidInput, match=f"line 2: .*{problem}"):
        local.datasets.upload(data, ImportOptions(ReadOptions("rows.jsonl")))


def test_other_values_read_back_and_paths_keep_their_rows(local):
    rows = [{"m": [{"t": 'é"'}]}, {"m": None}, {"n": {"a": [1.0]}}, {"m": "[1]"}, {"m": [[]] * 300}, {"m": 3}]
    publish(local, rows)
    assert stored_rows(local).objects() == rows
    rows = [{"m": [{"t": "x" * size}]} for size in range(100)]
    assert column(score(local, rows, builtin("length", text="m[-1].t"))[1], "score") == list(range(100))
