"""What is plain from a whole column or from the top of a file."""

import io

import openpyxl
import pytest

from marksheet.datasets.numerals import written_number
from marksheet.model import limits


def column(cells, delimiter=";"):
    return "".join(f'"{cell}"{delimiter}x\n' for cell in ["n", *cells])


@pytest.fixture(params=[1, 100], autouse=True)
def block_rows(request, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_ROWS", request.param)


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", ["4", "3,5", "", "-0,25", "+2,50"], [4, 3.5, None, -0.25, 2.5]),
        (";", ["1.200", "1,200", "3,5"], [1200, 1.2, 3.5]),
        (";", ["1 200,5", "2\u202f000", "1,5E-03"], [1200.5, 2000, 0.0015]),
        (",", ["1.200,25", "3,5"], [1200.25, 3.5]),
        (",", ["7", "3.50", "1,200", "1,200.25"], [7, 3.5, 1200, 1200.25]),
        (",", ["1,200", "0.5"], [1200, 0.5]),
        (",", ["1,200", "12,345,678"], [1200, 12345678]),
        (";", ["1'200.25", "1,23,456.5"], [1200.25, 123456.5]),
        (",", ["1.234", "2"], [1.234, 2]),
        (";", [" 3,5", " +1 "], [3.5, 1]),
    ],
)
def test_a_notation_that_the_whole_column_shows_is_read(read, delimiter, cells, expected):
    file = read("a.csv", column(cells, delimiter))
    assert repr(file.rows.values("n")) == repr(expected)
    assert file.rows.values("n", as_typed=True) == cells
    assert ("float" in file.fields["n"].kinds) == (float in map(type, expected))


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [
        (";", ["1,200", "950"]),
        (";", ["1.234", "950"]),
        (";", ["3,5", "1,5e999"]),
        (";", ["3,5", "3.5"]),
        (";", ["3,5", "n/a"]),
        (";", ["3,5", "1,2,3"]),
        (";", ["3,5", "007"]),
        (";", ["3,5", "true"]),
        (";", ["3,5", "1\n2"]),
        (";", ["192.168.100.200"]),
        (";", ["612 345 678"]),
        (",", ["8,20", "3"]),
        ("\t", ["8,20", "3"]),
    ],
)
def test_a_column_that_could_be_something_else_stays_text(read, delimiter, cells):
    assert read("a.csv", column(cells, delimiter)).rows.values("n") == cells


def test_an_ambiguous_column_is_settled_by_the_decimal_mark(read, refused):
    text = column(["1,200", "950"])
    assert "--decimal" in read("a.csv", text).notes[0]
    assert "line 2: in column 'n', '1,200' may have a decimal comma" in refused("a.csv", text, types={"n": "number"})
    for types in ({}, {" N": "number"}):
        assert read("a.csv", text, decimal="point", types=types).rows.values("n") == [1200, 950]
        assert read("a.csv", text, decimal="comma", types=types).rows.values("n") == [1.2, 950]


def test_a_point_beside_decimal_commas_is_not_taken_for_a_fraction(read):
    text = "a;b;c\n3,5;1.234;0.5\n1;12;1.234\n"
    assert read("a.csv", text).objects[0] == {"a": 3.5, "b": "1.234", "c": 0.5}
    assert read("a.csv", text, decimal="comma").rows.values("b") == [1234, 12]


def test_one_text_is_a_number_only_if_it_has_one_reading():
    texts = {"3,5": 3.5, "1,200.25": 1200.25, "1.200,25": 1200.25, "0,125": 0.125, "1,200": None, "1,2,3": None}
    assert {text: written_number(text) for text in texts} == texts


@pytest.mark.parametrize(
    "top",
    [
        "Bericht, Q3;\nq;n",
        "Bericht, Q3\nq;n",
        "Bericht, Q3;\n;\nq;n",
        ";Bericht\nq;n",
        ";Bericht, Q3\n;Stand Mai\nq;n",
        ";Bericht\n;\nq;n",
    ],
)
def test_a_title_is_skipped(read, top):
    assert read("a.csv", f"{top}\na;3,5\nb;4,5\nc;1,5\n").objects == [
        {"q": "a", "n": 3.5},
        {"q": "b", "n": 4.5},
        {"q": "c", "n": 1.5},
    ]


@pytest.mark.parametrize("width", [2, 3])
def test_a_title_in_b1_of_a_sheet_is_skipped(read, width):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in ([None, "Report"], ["q", "n", "m"], ["a", 1, "x"], ["b", 2, "y"]):
        book.active.append(row[:width])
    book.save(data)
    assert read("a.xlsx", data.getvalue()).rows.values("n") == [1, 2]


@pytest.mark.parametrize("text", [",Report\nq,a\nx,y\n", "Report,May\n\nq,a\nx,1\ny,2\n"])
def test_a_first_row_that_may_be_a_title_or_the_header_is_refused(read, refused, text):
    assert "Give --header-row 1 or --header-row" in refused("a.csv", text)
    assert read("a.csv", text, header_row=1).objects
