"""Rows found by their values, and exported as they are shown."""

import csv
import json

import pytest
from pyarrow import parquet
from scoring import code, publish, score

from marksheet.datasets.writers import write_tabulated
from marksheet.model.benchmarks import Rule
from marksheet.model.browsing import DatapointQuery, RowQuery, short_name
from marksheet.model.datasets import Selection
from marksheet.model.errors import InvalidInput

NESTED = [
    {"role": "user", "text": "two\nlines"},
    {"a": [{"b": 'the ROLE "x": is'}], "k7": None},
    {"n": 1.75, 'x": is': True},
    "role",
    ["Éa\\n", "\x1f"],
]
SEARCHES = {
    "role": "bd",
    "text": "",
    '"x": is': "b",
    "two\nl": "a",
    "nlines": "",
    "\\n": "e",
    "7": "c",
    "TRUE": "c",
    "éA": "e",
    "001f": "",
    "{": "",
    ",": "",
    "zq": "",
}


def test_search_matches_values_and_not_the_names_of_keys(service):
    run, _ = score(
        service, [{"id": id_, "zq": v} for id_, v in zip("abcde", NESTED)], code("def evaluate(id: str): return 1")
    )
    for text, ids in SEARCHES.items():
        assert service.browsing.ids(run.id, RowQuery(text=text)) == list(ids), text
        assert service.browsing.datapoint_ids("data", DatapointQuery(text=text)) == list(ids), text


def written(tables, path):
    write_tabulated(tables, path)
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    with path.open(newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def test_an_export_has_the_rows_shown_in_order_with_fields_and_scores(service, small_blocks, tmp_path):
    rows = [{"id": "same", "n": n, "check": f"own {n}", "o": {"pad": "x" * 200}} for n in range(400)]
    check = code("def evaluate(n: int):\n    assert n != 8, 'eight'\n    return n * 37 % 101")
    word = code("def evaluate(n: int): return 'odd' if n % 2 else 'even'", "word")
    run, _ = score(service, rows, check, word)
    order = sorted((n for n in range(400) if n != 8 and n * 37 % 101 >= 10), key=lambda n: -(n * 37 % 101))
    expected = [
        {"row_id": str(n), **rows[n], "check_score": n * 37 % 101, "check_error": None, "word": ("even", "odd")[n % 2]}
        for n in order
    ]

    def exported(format_, query=RowQuery(min_score=10, sort="highest")):
        return written(service.browsing.export(run.id, query, format_), tmp_path / f"out.{format_}")

    assert exported("jsonl") == expected
    assert [each | {"o": json.loads(each["o"])} for each in exported("parquet")] == expected
    cells = exported("csv")
    assert list(cells[0]) == list(expected[0])
    assert [(each["check"], each["check_score"]) for each in cells] == [(f"own {n}", str(n * 37 % 101)) for n in order]
    (failed,) = exported("jsonl", RowQuery(outcome="error"))
    assert (failed["n"], failed["check_score"], "eight" in failed["check_error"]) == (8, None, True)
    assert [exported(each, RowQuery(label="none")) for each in ("jsonl", "parquet", "csv")] == [[], [], []]
    assert (tmp_path / "out.csv").read_text().startswith('"row_id","id","n"')


def test_an_export_of_some_splits_keeps_keyed_series_and_metadata(service, small_blocks, tmp_path):
    publish(service, [{"id": f"r{n}", "n": n, "split": "ab"[n % 2]} for n in range(200)])
    check = code("def evaluate(n: int): return {'score': -n, 'metadata': {'n': n}}")
    run, _ = score(
        service, None, check, code("def evaluate(n: int): return {'p': n}", "pr"), selection=Selection(("b",), 70)
    )
    for format_ in ("jsonl", "csv"):
        found = written(service.browsing.export(run.id, RowQuery(sort="lowest"), format_), tmp_path / f"a.{format_}")
        first = {"id": "r139", "n": 139, "split": "b", "check": -139, "check_metadata": {"n": 139}, "pr.p": 139}
        assert [each["id"] for each in found] == [f"r{n}" for n in range(139, 0, -2)]
        assert found[0] == (
            first if format_ == "jsonl" else {k: str(v) for k, v in first.items()} | {"check_metadata": '{"n":139}'}
        )


def test_a_datasets_rows_are_filtered_exported_and_kept_as_a_slice(service, small_blocks, tmp_path):
    rows = [{"n": n, "q": f"question {n}.", "split": "ab"[n % 2]} for n in range(200)]
    publish(service, rows)
    service.slices.create("data", "high", rule=Rule("n", ">=", 100))
    query = DatapointQuery(split="b", slice="high", text="7.")
    found = service.browsing.datapoints("data", query, 8, 5)
    assert (found.total, found.more, [each.data for each in found.items]) == (10, False, [rows[187], rows[197]])
    assert written(service.browsing.export_datapoints("data", query, "jsonl"), tmp_path / "a.jsonl") == rows[107::10]
    publish(service, rows[::-1])
    for id_ in ("3", "5", "3"):
        service.slices.include("data", "picked", [id_], version=1)
    assert [each.data["n"] for each in service.browsing.datapoints("data", DatapointQuery(slice="picked")).items] == [
        5,
        3,
    ]
    for name, ids, message in [
        ("high", ["3"], "has a rule"),
        ("new", [], "No row"),
        ("new", ["x"], "no datapoint 'x'"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            service.slices.include("data", name, ids)
    assert [each.name for each in service.slices.list("data")] == ["high", "picked"]


def test_every_bar_and_group_opens_as_many_rows_as_it_counts(service):
    values = ["", " ", None, "(empty)", "(missing)", "a\r\nb", " a", "a", "y" * 900, "y" * 901]
    rows = [{"n": n, "m": {"v": values[n % 10], "list": [1], "in": {"x": 1}}} for n in range(1500)]
    sources = ["n % 3 == 0", "n % 2", "n % 3 / 3", "n / 1499", "{'score': 1, 'label': f'l{n % 30}' if n % 7 else None}"]
    run, _ = score(service, rows, *(code(f"def evaluate(n: int): return {s}", f"e{i}") for i, s in enumerate(sources)))
    for series in run.series:
        bars = series.summary.distribution
        found = [service.browsing.ids(run.id, RowQuery(series.name, bar=bar.label)) for bar in bars]
        assert list(map(len, found)) == [bar.count for bar in bars] and len({i for ids in found for i in ids}) == 1500
    assert service.browsing.ids(run.id, RowQuery("e3", bar="0.1 to <0.2")) == [str(n) for n in range(150, 300)]
    assert service.browsing.groupings(run.id) == ["n", "m", "m.v", "m.in.x"]
    groups = service.analysis.report(run.id, "m.v").groups[1:]
    assert {"(empty)", '" "', "(missing)", '"(empty)"', '"(missing)"'} < {each.name for each in groups}
    found = [service.browsing.ids(run.id, RowQuery(field="m.v", value=short_name(each.name))) for each in groups]
    assert sorted(found) == [[str(n) for n in range(first, 1500, 10)] for first in range(10)]
    assert service.browsing.ids(run.id, RowQuery(field="m.v", value=""))[:2] == ["0", "10"]
