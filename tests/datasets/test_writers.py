"""Exported results and datapoints, read back by other libraries."""

import csv
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import read_jsonl

from marksheet.datasets.blocks import from_rows
from marksheet.datasets.rows import Rows
from marksheet.datasets.writers import check_target, write_datapoints, write_results
from marksheet.model.errors import InvalidInput

RESULT = {"id": "-1", "evaluator": "e", "score": -0.5, "label": None, "rationale": 'a, "b"\nc é', "error": None}
SCHEMA = pa.schema((name, pa.float64() if name == "score" else pa.large_string()) for name in RESULT)
OBJECTS = [{"n": 1, "x": {"a": [1.0]}, "t": "a\nb", "b": True}, {"x": "1", "n": None}]
LINES = "\n".join(map(json.dumps, OBJECTS))


def results(*records):
    return [pa.Table.from_pylist([record], SCHEMA) for record in records]


def read_csv(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


@pytest.fixture
def export(read):
    def write(name, text=LINES, source="a.jsonl"):
        file = read(source, text)
        assert write_datapoints([file.rows, file.rows], file.fields, Path(name)) == 2 * len(file.rows)
        return Path(name)

    return write


def test_results_in_each_format(capsysbinary):
    for name in ("r.jsonl", "r.jsonl.gz", "r.csv", "r.parquet", "-"):
        assert write_results(results(RESULT, RESULT), Path(name)) == 2
    assert read_jsonl("r.jsonl") == pq.read_table("r.parquet").to_pylist() == [RESULT] * 2
    assert gzip.decompress(Path("r.jsonl.gz").read_bytes()) == Path("r.jsonl").read_bytes()
    assert capsysbinary.readouterr().out == Path("r.jsonl").read_bytes()
    assert read_csv("r.csv") == [{**RESULT, "score": "-0.5", "label": "", "error": ""}] * 2


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\tx", "\rx", " =1", "=a\n=b"])
def test_text_in_a_csv_of_results_cannot_be_a_formula(text):
    write_results(results(dict.fromkeys(RESULT, text) | {"score": None}), Path("r.csv"))
    assert read_csv("r.csv") == [dict.fromkeys(RESULT, f"'{text}") | {"score": ""}]


def test_no_records_still_make_a_valid_file():
    assert write_results([], Path("r.parquet")) == write_datapoints([], {}, Path("d.json")) == 0
    assert pq.read_table("r.parquet").schema == SCHEMA
    assert json.loads(Path("d.json").read_text()) == []


def test_json_gives_back_the_objects(export):
    assert repr(read_jsonl(export("d.jsonl"))) == repr(json.loads(export("d.json").read_text())) == repr(OBJECTS * 2)


def test_a_csv_gives_back_the_cells(export):
    assert read_csv(export("d.csv"))[0] == {"n": "1", "x": '{"a": [1.0]}', "t": "a\nb", "b": "true"}
    path = export("d.tsv", "a,b,c\n0042,TRUE,=1\n1.50,,\n", "a.csv")
    assert read_csv(path, delimiter="\t")[:2] == [
        {"a": "0042", "b": "TRUE", "c": "'=1", "marksheet_escaped": "yes"},
        {"a": "1.50", "b": "", "c": "", "marksheet_escaped": "yes"},
    ]


def test_parquet_has_typed_columns_and_reads_back(export, read):
    assert read("d.parquet", export("d.parquet.gz").read_bytes()).objects[:2] == [
        OBJECTS[0],
        {"n": None, "x": "1", "t": None, "b": None},
    ]
    table = pq.read_table(export("d.parquet", "a,b\n1,TRUE\n2.5,\n", "a.csv"))
    assert table.to_pydict() == {"a": [1.0, 2.5] * 2, "b": [True, None] * 2}


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv.gz", "r.parquet"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def interrupted():
        yield from results(RESULT)
        raise KeyboardInterrupt

    write_results(results(RESULT, RESULT), Path(name))
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        write_results(interrupted(), Path(name))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "message"), [("r.json", "Did you mean '.jsonl'"), ("r", "Choose from"), ("no/r.csv", "does not exist")]
)
def test_a_bad_target_is_refused_before_any_work(name, message):
    with pytest.raises(InvalidInput, match=message):
        check_target(Path(name), datapoints=False)


def test_a_csv_of_datapoints_has_no_formula_in_its_header_or_cells():
    rows = Rows.of_objects([{"=h": "@SUM(A1)", "n": -1e-07}])
    write_datapoints([rows], from_rows(rows.objects()).fields, Path("d.csv"))
    assert read_csv("d.csv") == [{"'=h": "'@SUM(A1)", "n": "-1e-07", "marksheet_escaped": "yes"}]
