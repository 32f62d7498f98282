"""Parquet, Arrow, workbooks and DataFrames."""

import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from marksheet.datasets.readers.frames import to_stream
from marksheet.model import limits
from marksheet.model.errors import InvalidInput


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.fixture
def through(read):
    def objects(frame):
        stream, options = to_stream(frame)
        return read(options.filename, stream.read(), format=options.format).objects

    return objects


@pytest.mark.parametrize(
    ("type_", "given", "expected"),
    [
        (pa.string(), "a\0é", "a\0é"),
        (pa.int8(), -3, -3),
        (pa.uint64(), 2**64 - 1, 2**64 - 1),
        (pa.float32(), 0.5, 0.5),
        (pa.float64(), float("nan"), None),
        (pa.bool_(), False, False),
        (pa.dictionary(pa.int32(), pa.string()), "a", "a"),
        (pa.decimal128(20, 9), Decimal("0.00000001"), "0.000000010"),
        (pa.date32(), date(2024, 2, 1), "2024-02-01"),
        (pa.time64("us"), time(9, 30), "09:30:00"),
        (pa.timestamp("ns"), 10**18 + 1, "2001-09-09T01:46:40.000000001"),
        (pa.timestamp("ms", "+05:30"), 0, "1970-01-01T05:30:00+05:30"),
        (pa.duration("ms"), 90_500, "PT90.5S"),
        (pa.uuid(), UUID(int=1).bytes, "00000000-0000-0000-0000-000000000001"),
        (pa.json_(), '{"a": 1}', {"a": 1}),
        (pa.list_(pa.float64()), [1.0, float("nan")], [1.0, None]),
        (pa.list_(pa.struct({"d": pa.date32()})), [{"d": 0}, None], [{"d": "1970-01-01"}, None]),
        (pa.map_(pa.string(), pa.int64()), [("a", 1)], {"a": 1}),
        (pa.map_(pa.int64(), pa.int64()), [(1, 2)], [{"key": 1, "value": 2}]),
    ],
    ids=str,
)
def test_parquet_values_keep_their_meaning(read, monkeypatch, type_, given, expected):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 2)
    file = read("a.parquet", parquet(x=pa.array([given, None, None, given, None], type_)))
    assert repr(file.rows.values("x")) == repr([expected, None, None, expected, None])
    assert [block.rows for block in file.blocks] == [2, 2, 1]


def test_parquet_values_without_a_json_form_are_refused_by_name(refused):
    assert "in column 'image', the type binary has no JSON form" in refused("a.parquet", parquet(image=[b"\xff"]))
    assert "row 1: in column 'x', inf is not" in refused("a.parquet", parquet(x=[[1.0, 2.0], [np.inf]]))


def test_wide_rows_make_more_blocks(read, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 10_000)
    assert [block.rows for block in read("a.parquet", parquet(x=["x" * 992] * 30)).blocks] == [10, 10, 10]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.xlsx"])
def test_another_format_is_refused(refused, name):
    assert refused(name, "a,b\n1,2\n").startswith(f"{name}: this is not ")


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_is_validated(read, refused, writer):
    table, file = pa.table({"x": ["abc", "defg"], "y": pa.array(["v", None], pa.string_view())}), io.BytesIO()
    with writer(file, table.schema) as opened:
        opened.write_table(table)
    data = file.getvalue()
    assert read("a.arrow", data).objects == [{"x": "abc", "y": "v"}, {"x": "defg", "y": None}]
    offsets, wild = (np.array([0, middle, 7], np.int32).tobytes() for middle in (3, 10**9))
    for damaged in (data.replace(offsets, wild), data.replace(b"abc", b"\xffbc"), data[: data.index(b"defg")]):
        assert "this is not readable Arrow data" in refused("a.arrow", damaged)


def test_a_sheet_reads_as_its_table(read):
    rows = [
        ["Our answers"],
        [],
        [None, "n", "code", "when", "other"],
        [None, 1, "42", date(2024, 2, 1), "#N/A"],
        [],
        [None, 2.5, "43", datetime(2024, 2, 1, 9, 30), True],
    ]
    file = read("a.xlsx", workbook(Cover=[["Made"], ["today"]], Answers=rows, Notes=[["x"]]))
    assert repr(file.objects) == repr(
        [
            {"n": 1, "code": "42", "when": "2024-02-01", "other": "#N/A"},
            {"n": 2.5, "code": "43", "when": "2024-02-01T09:30:00", "other": "true"},
        ]
    )
    assert "sheet 'Answers' was read" in file.notes[0]
    assert "row 3 is the header" in file.notes[1]


def test_a_sheet_takes_the_options_of_a_csv(read, refused):
    data = workbook(First=[["x"], [1]], Second=[[], [], ["Title"], ["n"], ["007"], ["seven"]])
    assert read("a.xlsx", data, sheet="Second", header_row=4).objects == [{"n": "007"}, {"n": "seven"}]
    message = refused("a.xlsx", data, sheet="Second", header_row=4, types={"n": "number"})
    assert message.startswith("a.xlsx, row 6: in column 'n', 'seven' is not a number.")
    assert "Did you mean 'Second'?" in refused("a.xlsx", data, sheet="second")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["a", None], ["a", None]),
        (pd.Series(["a", np.nan, pd.NA, pd.NaT], dtype=object), ["a", None, None, None]),
        (pd.Series(["cut \ud83d"], dtype=object), ["cut \ufffd"]),
        ([1.0, np.nan], [1.0, None]),
        (pd.array([2**60 + 1, None], "Int64"), [2**60 + 1, None]),
        (pd.Series([1, 1.0, "1", True, 2**70], dtype=object), [1, 1.0, "1", True, 2**70]),
        ([{"a": 1}, {"b": (np.float32(0.5), np.nan)}], [{"a": 1}, {"b": [0.5, None]}]),
        ([np.array([[1, 2]]), np.bool_(True), np.str_("a")], [[[1, 2]], True, "a"]),
        (pd.Categorical([1, None, "a"]), [1, None, "a"]),
        (pd.Categorical([1, None]), [1, None]),
        (pd.to_datetime(["2024-02-01 09:30", None]), ["2024-02-01T09:30:00", None]),
        ([date(2024, 2, 1), timedelta(minutes=1), Decimal("1.50")], ["2024-02-01", "PT60S", "1.50"]),
    ],
)
def test_a_frame_keeps_its_values(through, column, expected):
    assert repr(through(pd.DataFrame({"x": column}))) == repr([{"x": value} for value in expected])


def test_only_a_named_index_becomes_a_column(through):
    frame = pd.DataFrame({"id": ["a"], 0: [1]}, index=[7])
    for same in (frame, frame.set_index("id"), frame.set_index("id", drop=False)):
        assert repr(through(same)) == repr([{"id": "a", "0": 1}])
    assert through(frame[:0]) == []


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns are named 'a'"),
        (pd.DataFrame({"a": [1, b"x"]}), "row 1: in column 'a', b'x' .bytes. has no JSON form"),
        (pd.DataFrame({"a": [{1: 2}]}), "row 0: in column 'a', the key 1 is not text"),
        (pd.DataFrame({"a": [1.0, np.inf]}), "row 1: in column 'a', inf is not a finite number"),
    ],
)
def test_a_frame_without_a_json_form_is_refused(through, frame, message):
    with pytest.raises(InvalidInput, match=message):
        through(frame)


@pytest.mark.parametrize("days", [1e300, -1e300])
def test_a_duration_past_all_calendars_is_refused(refused, days):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["took"])
    book.active.append([days])
    book.active["A2"].number_format = "[hh]:mm:ss"
    book.save(file)
    assert refused("a.xlsx", file.getvalue()).startswith("a.xlsx, row 2: a date or duration")


def test_a_decimal_of_an_absurd_scale_is_refused(refused):
    column = pa.Array.from_buffers(pa.decimal128(2, 2**30), 1, [None, pa.py_buffer(bytes(16))])
    table, file = pa.table({"price": column}), io.BytesIO()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    assert "has a scale past 76" in refused("a.arrow", file.getvalue())
