"""JSONL and JSON files, and what all text files share: compression and encodings."""

import gzip
import json
import subprocess
import sys
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from marksheet.model import limits

TEXT = st.text('ab[]{},"\\\n\r\0é😀', max_size=6)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4)
OBJECTS = st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=6)


@given(OBJECTS, st.integers(1, 80), st.sampled_from(["\n", "\r\n", "\r", "\n\n"]), st.booleans())
def test_objects_read_back_wherever_the_chunks_end(read, objects, size, ending, escaped):
    lines = ending.join(json.dumps(row, ensure_ascii=escaped) for row in objects)
    array = json.dumps(objects, ensure_ascii=escaped, indent=size % 2 or None)
    with patch.multiple(limits, BLOCK_BYTES=size, BLOCK_ROWS=2):
        for file in (read("a.jsonl", lines), read("a.json", array)):
            assert repr(file.objects) == repr(objects)
            assert all(block.rows <= 2 for block in file.blocks)


@pytest.mark.parametrize("size", [7, 40, 4096])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"x": 1e999}', "1e999 is not a finite number"),
        ('{"x": [-Infinity]}', "-Infinity is not a finite number"),
        ('{"x": 1, "x": 2}', "an object has the key 'x' 2 times"),
        (r'{"x": [{"k": "\\", "\u006b": "\u0022\u0022\u0022\u0022"}]}', "an object has the key 'k' 2 times"),
        (r'{"y": "\"", "x": NaN, "x": "a"}', "an object has the key 'x' 2 times"),
        ("[1]", "'[1]' is not an object"),
        ("null", "'null' is not an object"),
        ("{'x': 1}", "not valid JSON near"),
        ('{"x": 1} {"x": 2}', "not valid JSON near"),
        ('{"x": ' + "9" * 5000 + "}", "an integer has thousands of digits"),
        ('{"x": ' + "[" * 200 + "]" * 200 + "}", "values are nested more than 200 deep"),
        ('{"x": ' + "[" * 5000 + "]" * 5000 + "}", "values are nested more than 200 deep"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_row_is_refused_with_its_line(refused, monkeypatch, size, ending, row, cause):
    monkeypatch.setattr(limits, "BLOCK_BYTES", size)
    rows = [*['{"x": 0}'] * 5, row, '{"x": 0}']
    assert refused("a.jsonl", ending.join(rows)).startswith(f"a.jsonl, line 6: {cause}")
    assert refused("a.json", f"[{ending}{f',{ending}'.join(rows)}]").startswith(f"a.json, line 7: {cause}")


@pytest.mark.parametrize(("name", "form"), [("a.jsonl", "%s"), ("a.json", "[%s]")])
def test_what_python_writes_is_mended(read, name, form):
    file = read(name, form % r'{"x": NaN, "y": "cut \ud83d", "z": "a\u0000b \ud83d\ude00 NaN", "n": 1.0}')
    assert repr(file.objects) == repr([{"x": None, "y": "cut \ufffd", "z": "a\0b 😀 NaN", "n": 1.0}])
    assert file.notes == [f"{name}: half a surrogate pair, which is not a character, became U+FFFD."]


@pytest.mark.parametrize(("name", "form"), [("a.jsonl", "%s"), ("a.json", "[%s]")])
def test_nesting_up_to_the_limit_is_kept(read, name, form):
    row = '{"x": ' + "[" * 199 + '"' + "[" * 300 + '"' + "]" * 199 + "}"
    assert read(name, form % row).objects == [json.loads(row)]


def test_a_late_key_and_a_nested_value_are_kept(read):
    objects = read("a.ndjson", '{"a": 1}\n' * 4999 + '{"output": {"a": {"b": [1]}}}').objects
    assert objects[-2:] == [{"a": 1}, {"output": {"a": {"b": [1]}}}]


@pytest.mark.parametrize(
    ("name", "form"), [("a.jsonl", '{"a": 1}\n{"a": "%s"}\n'), ("a.json", '[{},\n{"a": "%s"}]'), ("a.csv", "a\n%s\n")]
)
def test_a_row_over_the_limit_is_refused(read, refused, monkeypatch, name, form):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(limits, "ROW_BYTES", limits.MB)
    assert len(read(name, form % ("x" * (limits.MB - 20))).objects[-1]["a"]) == limits.MB - 20
    assert refused(name, form % ("x" * (limits.MB + 1))).startswith(f"{name}, line 2: the row is over 1 MB.")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"a": 1},\n{"a": 2}', "line 2: the array is never closed"),
        ('[{"a": 1},\n]', "line 2: a comma has no object beside it"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 1: the array ends with"),
        ('{"data": [{"a": 1}]}', "Give --rows-at one of its arrays of objects: data (1)."),
    ],
)
def test_a_json_file_must_be_one_array(refused, text, cause):
    assert cause in refused("a.json", text)


@pytest.mark.parametrize("text", ["[{},{},]\n", "[{},,{}]", "[ ,{},{}]"])
def test_a_stray_comma_is_refused_wherever_the_chunks_end(refused, monkeypatch, text):
    for size in range(1, len(text) + 1):
        monkeypatch.setattr(limits, "BLOCK_BYTES", size)
        assert "line 1: a comma has no object beside it" in refused("a.json", text)


def test_a_json_file_may_really_be_jsonl(read, refused):
    assert read("a.json", '{"a": 1}\n{"a": 2}\n').objects == [{"a": 1}, {"a": 2}]
    assert "belongs in a .json file" in refused("-", '[\n{"a": 1}\n]')


@pytest.mark.parametrize(
    ("name", "text"), [("a.jsonl", "\n \n"), ("a.json", " [ ] "), ("a.json", ""), ("a.csv", "a,b\n\n"), ("a.csv", "")]
)
def test_a_file_without_rows_has_no_blocks(read, name, text):
    assert read(name, text).blocks == []


def test_compression_and_encoding_do_not_change_the_blocks(read):
    text = '{"a": "café"}\n'
    plain = read("a.jsonl", text).blocks
    assert read("A.JSONL.GZ", gzip.compress(text.encode())).blocks == plain
    assert read("-", gzip.compress(text.encode("utf-8-sig"))).blocks == plain
    assert read("upload", text.encode("utf-16"), format="jsonl", encoding="utf-16").blocks == plain
    assert read("a.jsonl", text.encode("cp1252"), encoding="cp1252").blocks == plain


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.jsonl", b'{}\n{"a": "caf\xe9"}', {}, "line 2: byte 0xe9 is not valid utf-8. Name the file's encoding"),
        ("a.json", b'[{},\n{"a": "caf\xe9"}]', {}, "line 2: byte 0xe9"),
        ("a.json", "[]".encode("utf-16"), {}, "--encoding"),
        ("a.csv", b"a\n" + b"x\n" * 70_000 + b"\xe9", {}, "line 70002: byte 0xe9"),
        ("a.csv", b"a\nb\n\x81", {"encoding": "cp1252"}, "line 3: byte 0x81 is not valid cp1252"),
        ("a.csv", b"a", {"encoding": "zlib"}, "'zlib' is not a text encoding"),
        ("a.jsonl.gz", gzip.compress(b"{}")[:-5], {}, "damaged or cut short"),
        ("a.jsnl", b"{}", {}, "Did you mean '.jsonl'?"),
        ("a.jsonl", b"{}", {"sheet": "One"}, "--sheet is for xlsx files only"),
    ],
    ids=range(9),
)
def test_unreadable_bytes_are_refused_with_a_remedy(refused, name, data, options, message):
    assert message in refused(name, data, **options)


def test_a_published_array_reads_as_the_standard_library_reads_it(read, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 50_000)
    data = shared("data/pandalm/testset-v1.json").read_bytes()
    assert read("a.json", data).objects == json.loads(data)


def test_a_text_file_loads_no_other_format_and_no_pandas():
    script = """
import io, sys
from marksheet.datasets.readers import chunks, parse
from marksheet.model.datasets import ReadOptions
for name, data in ("a.jsonl", b'{"a": [1]}'), ("a.csv", b"a,b\\n1,x\\n"):
    [parse(chunk) for chunk in chunks(io.BytesIO(data), ReadOptions(name))]
    print(*sorted({"pandas", "pyarrow.compute", "pyarrow.csv", "pyarrow.parquet", "python_calamine"} & {*sys.modules}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\npyarrow.csv\n"


NUMBERS = st.sampled_from([0, 1, -7, 2**53 + 1, 2**63, 0.0, -0.0, 1.0, -20.0, 0.5, 1e16, 1e22, 5e-324])
CELLS = [TEXT, st.text('":\\ 1.', max_size=4), st.booleans(), st.integers(), NUMBERS, NUMBERS.map(float)]


@st.composite
def nearly_regular(draw):
    """Rows with the same flat fields, one of which may differ in a way that a columnar reader would hide."""
    kinds = draw(st.dictionaries(st.text('ab:"é', max_size=2), st.sampled_from(CELLS), min_size=1, max_size=4))
    rows = draw(st.lists(st.fixed_dictionaries({k: v | v | st.none() for k, v in kinds.items()}), min_size=1))
    items = list((row := draw(st.sampled_from(rows))).items())
    row.clear()
    row.update(draw(st.sampled_from([items, items, items[::-1], items[1:], [*items[1:], ("ba", items[0][1])]])))
    return rows


@given(nearly_regular(), st.sampled_from([(",", ":"), (", ", ": "), (" , ", " :  ")]), st.booleans())
def test_regular_rows_keep_their_key_order_gaps_and_kinds_of_number(read, rows, separators, escaped):
    lines = "\n".join(json.dumps(row, ensure_ascii=escaped, separators=separators) for row in rows)
    file = read("a.jsonl", lines)
    assert repr(file.objects) == repr(rows)
    assert file.blocks == read("a.json", json.dumps(rows)).blocks
