"""CSV and TSV files."""

import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared

from marksheet.model import limits

CLEAN = [{"q": "one, two", "n": 1}, {"q": "three", "n": 2}]


@given(
    st.lists(st.tuples(*[st.text('a1 ,;\t"\r\n\0é\ufeff', max_size=5)] * 2).filter(any), max_size=8),
    st.integers(1, 40),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_written_cells_read_back_wherever_the_chunks_end(read, rows, size, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("a", "b"), *rows])
    with patch.multiple(limits, BLOCK_BYTES=size, BLOCK_ROWS=2):
        assert read("a.csv", text.getvalue()).rows.objects(as_typed=True) == [{"a": a, "b": b} for a, b in rows]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(["x", '"', '""', "x,", ',"', '"\n', "\n", "\r\n", "x,x\n"]), max_size=9),
    st.integers(1, 20),
)
def test_any_quoting_is_read_or_refused_as_by_the_strict_standard_reader(read, refused, parts, size):
    text = "a,b\n" + "".join(parts)
    try:
        rows = [row for row in csv.reader(io.StringIO(text, newline=""), strict=True) if any(row)]
        expected = [dict(zip("ab", row, strict=True)) for row in rows[1:]]
    except (csv.Error, ValueError):
        expected = None
    with patch.object(limits, "BLOCK_BYTES", size):
        if expected is None:
            assert refused("a.csv", text, header_row=1).startswith("a.csv, line ")
        else:
            assert read("a.csv", text, header_row=1).rows.objects(as_typed=True) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", '\ufeffq,n\n"one, two",1\nthree,2'),
        ("a.csv", "q;n\r\none, two;1\r\nthree;2\r\n"),
        ("a.csv", "q\tn\rone, two\t1\rthree\t2\r"),
        ("a.tsv", "q\tn\none, two\t1\nthree\t2\n"),
        ("a.csv", "sep=:\nq:n\none, two:1\nthree:2\n"),
        ("a.csv", '\n,\nq,n\n\n"one, two",1\n,\n  \n,,,\nthree,2\n\n'),
        ("a.csv", 'Our answers\nq,n\n"one, two",1\nthree,2\n'),
        ("a.csv", "Answers;\n;\nq;n\none, two;1\nthree;2\n"),
        ("a.csv", ',q, n,,\n,"one, two",1,,\n,three,2,,\n'),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name, text):
    assert read(name, text).objects == CLEAN


def test_what_is_skipped_or_renamed_is_said(read):
    assert "the title above it ('Our answers') was skipped" in read("a.csv", "Our answers\nq,n\na,1\n").notes[0]
    assert "'Total' was read as a datapoint" in read("a.csv", "q,n\na,1\nTotal,1\n").notes[0]
    file = read("a.csv", ",q\n0,a\n")
    assert (file.objects, len(file.notes)) == ([{"column_1": 0, "q": "a"}], 1)


@pytest.mark.parametrize(
    ("text", "cause", "remedy", "expected"),
    [
        ("Answers\nq,n\na,1\n", "--header-row", {"header_row": 2}, {"q": "a", "n": 1}),
        ("Answers\nq;n\na;1\n", "--header-row", {"header_row": 2}, {"q": "a", "n": 1}),
        ("Made,today,\nq,n,m\na,1,2\n", "--header-row", {"header_row": 2}, {"q": "a", "n": 1, "m": 2}),
        ("a,b;c\nd,e;f\n", "--delimiter", {"delimiter": ";"}, {"a,b": "d,e", "c": "f"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, refused, text, cause, remedy, expected):
    assert cause in refused("a.csv", text)
    assert read("a.csv", text, **remedy).objects == [expected]


@pytest.mark.parametrize("size", [5, 4096])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2,3\n", "line 2: 3 cells, but the header has 2. Quote cells that contain a comma."),
        ('a,b\r\n"x\r\ny",1\r\n\r\n,,\r\n2\r\n', "line 6: 1 cell, but the header has 2."),
        ("a,a\n1,2\n", "line 1: 2 columns are named 'a'."),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3: the cell '\"open"),
        ('a,b\n1,"open\n2,x\n3,"closed"\n', "line 2: the cell '\"open"),
        ('"a,b\n1,2\n', "line 1: the cell '\"a,b"),
        ("a,b,\n1,2,\n3,4,5\n", "line 3: '5' is in column 3, which has no name"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(refused, monkeypatch, size, text, message):
    monkeypatch.setattr(limits, "BLOCK_BYTES", size)
    assert refused("a.csv", text).startswith(f"a.csv, {message}")


@pytest.mark.parametrize("cell", ["0042", "NA", "1.50", "-0", "+1", "1e5", "1e999", "NaN", "null", " 1", "1,2", "tRue"])
def test_one_cell_that_would_not_print_back_keeps_its_column_text(read, cell):
    assert read("a.csv", f'a,b\n1234567,x\n"{cell}",x\n').rows.values("a") == ["1234567", cell]


def test_cells_that_print_back_may_be_typed(read):
    file = read("a.csv", f"i,l,h,f,b\n-1,{2**60},{2**70},1e-07,TRUE\n,1,1,2,false\n")
    assert [field.kinds for field in file.fields.values()] == [
        {"int", "gap"},
        {"long"},
        {"huge"},
        {"float", "int"},
        {"bool"},
    ]
    assert file.objects[0] == {"i": -1, "l": 2**60, "h": 2**70, "f": 1e-07, "b": True}


def test_declared_types_convert_or_refuse(read, refused):
    types = {"t": "text", "n": "number", "b": "boolean", "j": "json"}
    text = 't,n,b,j\n1,0042,Yes,"{""a"":\n[NaN]}"\n\n,,,\n2,1.50,,\n'
    assert repr(read("a.csv", text, types=types).objects) == repr(
        [{"t": "1", "n": 42, "b": True, "j": {"a": [None]}}, {"t": "2", "n": 1.5, "b": None, "j": None}]
    )
    for row, cause in (
        ("3,NA,,", "'n', 'NA' is not a number"),
        ("3,,2,", "'b', '2' is not a b"),
        ("3,,,{", "'j', not"),
    ):
        assert refused("a.csv", text + row, types=types).startswith(f"a.csv, line 7: in column {cause}")
    assert "Did you mean 'score'?" in refused("a.csv", "score\n1\n", types={"scor": "number"})


@pytest.mark.parametrize("cell", ["x" * 200_000, "a line\n" * 30_000], ids=["unbroken", "lines"])
def test_a_long_cell_is_whole(read, cell):
    assert read("a.csv", f'a;b\n1;"{cell}"\n').objects == [{"a": 1, "b": cell}]


def test_a_published_file_reads_as_the_standard_library_reads_it(read, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 5_000)
    data = shared("data/hanna/user_study.csv").read_bytes()
    expected = list(csv.DictReader(io.StringIO(data.decode(), newline="")))
    assert read("a.csv", data).rows.objects(as_typed=True) == expected
