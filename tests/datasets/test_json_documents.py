"""Rows under a key of a JSON document, and objects that span lines."""

import json

import pytest

from marksheet.model import limits

SQUAD = {
    "version": "2",
    "data": [
        {
            "title": "T",
            "paragraphs": [
                {"context": "c1", "id": 7, "qas": [{"id": "a", "answers": [{"text": "x"}]}, {"answers": []}]},
                {"context": "c2", "id": 8, "qas": [{"id": "c", "answers": []}]},
            ],
        }
    ],
}


@pytest.mark.parametrize("path", ["results.results", "$.results.results[*]", "['results'].results"])
@pytest.mark.parametrize("size", [1, 4096])
def test_rows_are_read_at_a_path(read, monkeypatch, path, size):
    monkeypatch.setattr(limits, "BLOCK_BYTES", size)
    text = '{"id": 1,\n"results": {"version": 3, "results": [{"a": 1.0}, {"a": NaN}, {}]}}'
    assert repr(read("a.json", text, rows_at=path).objects) == repr([{"a": 1.0}, {"a": None}, {}])


def test_rows_inside_other_arrays_get_the_fields_around_them(read):
    assert read("a.json", json.dumps(SQUAD), rows_at="data[*].paragraphs[*].qas").objects == [
        {"id": "a", "answers": [{"text": "x"}], "title": "T", "context": "c1", "paragraphs.id": 7},
        {"answers": [], "title": "T", "context": "c1", "paragraphs.id": 7},
        {"id": "c", "answers": [], "title": "T", "context": "c2", "paragraphs.id": 8},
    ]
    assert len(read("a.json", json.dumps(SQUAD), rows_at="data[0].paragraphs[-1].qas").objects) == 1


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (None, "is not one array of objects"),
        ("dta", "Did you mean 'data'?"),
        ("version", "which is not an array"),
        ("version.x", "which is not an object"),
        ("data[3]", "item 3"),
        ("data[?x]", "is not a path"),
    ],
)
def test_a_refusal_lists_the_arrays(refused, path, cause):
    message = refused("a.json", json.dumps(SQUAD), rows_at=path)
    assert cause in message and "data (1), data[*].paragraphs (2), data[*].paragraphs[*].qas (3)" in message


def test_a_bad_document_is_refused(refused, monkeypatch):
    assert refused("a.json", '{"a":\n[{"b": 1},\n]}', rows_at="a").startswith("a.json, line ")
    assert "for json files only" in refused("a.csv", "a\n1\n", rows_at="a")
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 5)
    assert "Write its rows as JSONL" in refused("a.json", '{"a": [{}]}', rows_at="a")


@pytest.mark.parametrize("size", [9, 20, 4096])
@pytest.mark.parametrize(
    "lines", ['{"a":\n1}\n{"a":2}{"a":3}', '{"a":\r1}', '{"a":[\n{"b":1}\n]}{"a":2} {"a":3}', '{"a":2}{"a":3}\n']
)
def test_jsonl_has_one_object_on_each_line_wherever_the_chunks_end(refused, monkeypatch, lines, size):
    monkeypatch.setattr(limits, "BLOCK_BYTES", size)
    assert refused("a.jsonl", f'{{"a":0}}\n{lines}\n').startswith("a.jsonl, line 2: not valid JSON")
