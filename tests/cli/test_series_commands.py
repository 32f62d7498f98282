"""Each series works wherever a command takes or shows an evaluator's name."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pyarrow import parquet
from series import BETTER, NOTED, ROWS, SOURCE
from support import cli, cli_json, read_jsonl, write_jsonl

COLUMNS = ["id", "evaluator", "score", "label", "rationale", "error"]
GATES = """
[[evaluator]]
name = "quality"
use = "quality.py"
[[gate]]
evaluator = "quality.exact"
min = 0.9
[[gate]]
evaluator = "quality.lenght"
max = 9
"""


def test_each_series_is_shown_exported_compared_and_gated():
    Path("quality.py").write_text(SOURCE)
    write_jsonl("answers.jsonl", ROWS)
    shown = cli("run", "answers.jsonl", "-e", "quality.py", "-o", "out.jsonl").stdout
    assert "quality.exact  33.3%" in shown
    assert "quality.length  mean 6.000" in shown
    assert shown.count("no answer") == 1
    records = read_jsonl("out.jsonl")
    assert [list(each) for each in records] == [COLUMNS] * 8
    assert [each["score"] for each in records if each["evaluator"] == "quality.length"] == [5, 4, 9, None]

    exact, length = cli_json("show", "1", "--logs")["evaluators"]
    assert (exact["name"], length["name"], length["mean"], length["errors"]) == (
        "quality.exact",
        "quality.length",
        6,
        1,
    )
    assert (len(exact["common_errors"]), length["common_errors"]) == (1, [])
    assert (exact["logs"].count("saw"), length["logs"]) == (4, "")
    assert "quality.length" in cli("report", "1").stdout
    cli("export", "1", "report.html")
    report = Path("report.html").read_text()
    assert (report.count("Errors of quality"), report.count("Lowest scores of quality.")) == (1, 2)

    write_jsonl("answers.jsonl", BETTER)
    Path("gates.toml").write_text(GATES)
    checks = cli_json("run", "answers.jsonl", "-c", "gates.toml", "--junit", "junit.xml", status=1)["gates"]
    assert [(each["evaluator"], each["passed"]) for each in checks] == [
        ("quality.exact", True),
        ("quality.lenght", False),
    ]
    assert "quality.length" in checks[1]["message"]
    cases = ElementTree.parse("junit.xml").iter("testcase")
    assert [each.get("classname") for each in cases] == ["answers.quality.exact", "answers.quality.lenght"]
    compared = {each["name"]: each["difference"] for each in cli_json("compare", "1", "2")["evaluators"]}
    assert compared == pytest.approx({"quality.exact": 2 / 3, "quality.length": -5 / 3})
    checks = cli_json("gate", "2", "--max-errors", "0")["gates"]
    assert [each["evaluator"] for each in checks] == ["quality.exact", "quality.length"]
    baseline = ["--baseline", "1", "--tolerance", "50", "--min-coverage", "0.5"]
    (check,) = cli_json("gate", "2", "-e", "quality.length", *baseline)["gates"]
    assert "The difference is -1.667" in check["message"]


def test_metadata_is_a_seventh_column_of_each_export():
    Path("noted.py").write_text(NOTED)
    write_jsonl("answers.jsonl", [ROWS[2] | {"id": "=c"}])
    cli("run", "answers.jsonl", "-e", "exact_match actual=@output", "-e", "noted.py", "-o", "out.jsonl")
    expected = [None, {"words": ["Oslo,", "yes"], "note": "=Oslo, yes"}]
    assert [each["metadata"] for each in read_jsonl("out.jsonl")] == expected
    for name in ("out.csv", "out.parquet"):
        cli("export", "1", name)
    with open("out.csv", newline="") as file:
        for rows in (list(csv.DictReader(file)), parquet.read_table("out.parquet").to_pylist()):
            assert list(rows[0]) == [*COLUMNS, "metadata"]
            assert [json.loads(row["metadata"] or "null") for row in rows] == expected
    cli("run", "out.csv", "-e", "exact_match actual=@id expected==c", "-o", "again.jsonl")
    assert [each["score"] for each in read_jsonl("again.jsonl")] == [1, 1]
