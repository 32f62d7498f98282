"""CSV and TSV. Cells are kept as typed."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv
from msgspec.structs import replace

from marksheet.datasets import arrays
from marksheet.datasets.readers import cells, dialect, header
from marksheet.datasets.readers.chunk import Chunk, Parsed, refusal
from marksheet.datasets.readers.quotes import Quotes
from marksheet.datasets.readers.source import Source, Text, decoded, line_breaks, line_end
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import shown
from marksheet.model.remedies import remedy


def chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    text = Text(source, options)
    # No more than the csv module takes in one cell, since its limit can only be raised for the whole process.
    head = text.peek(size := min(csv.field_size_limit(), 1 << 17))
    more = len(head) == size
    head = head[: line_end(head)] if more else head
    decoded(head, options, 1)
    lines = head.splitlines(keepends=True)
    delimiter, rows = dialect.sniff([line.decode() for line in lines], options.header_row or 1, options)
    header.check_found(rows, options)
    if not rows:
        _check_quotes(Quotes(head, delimiter), head, options, 1)
        if more:
            raise refusal(options, 1, f"there is no header in the first {size:,} bytes. Start the file with one.")
        return
    row, names, notes, escaped = header.read(rows, options)
    text.read(sum(map(len, lines[: row.last])))
    options = replace(options, delimiter=delimiter)
    for data, line in text.pieces(lambda data: Quotes(data, delimiter).last_row_end(), row.last + 1):
        yield Chunk("csv", options, data, line, names, notes, escaped=escaped)
        notes = ()


def _check_quotes(quotes: Quotes, data: bytes, options: ReadOptions, line: int) -> None:
    """Arrow accepts a quote that is left open, and takes the rows after it for part of the cell."""
    if (start := quotes.unclosed()) is not None:
        cell = shown(data[start : start + 40].decode(errors="replace"))
        problem = f"the cell {cell} starts with a quote but does not end with one."
        advice = 'Put the whole cell in quotes, and write each quote inside it as "".'
        raise refusal(options, line + line_breaks(data[:start]), f"{problem} {advice}")


def _ragged(found: int, expected: int, delimiter: str) -> str:
    name = {",": "a comma", ";": "a semicolon", "\t": "a tab"}.get(delimiter, repr(delimiter))
    advice = f"Quote cells that contain {name}."
    if found < expected:
        advice = "Add the missing cells, and quote cells that contain a line break."
    return f"{found} cell{'s' * (found != 1)}, but the header has {expected}. {advice}"


def parse(chunk: Chunk) -> Parsed:
    data, options, delimiter = chunk.data, chunk.options, chunk.options.delimiter or ","
    if not data.isascii():
        decoded(data, options, chunk.start)
    quotes = Quotes(data, delimiter)
    _check_quotes(quotes, data, options, chunk.start)
    blank: set[bytes] = set()
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if any(cell.strip() not in ("", '""') for cell in row.text.split(delimiter)):
            ragged.append(row)
            return "error"
        blank.add(row.text.encode())
        return "skip"

    def line_of(index: int) -> int:
        return next(islice((line for line, row in quotes.rows(chunk.start) if row not in blank), index, None))

    keys = [str(number) for number in range(len(chunk.names))]
    try:
        table = pyarrow.csv.read_csv(
            # After a line break, U+FEFF in the first cell is not taken for a byte-order mark.
            pa.py_buffer(b"\n%b\n" % data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 3, column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        line, _ = next(islice(quotes.rows(chunk.start), ragged[0].number - 1, None))
        problem = _ragged(ragged[0].actual_columns, len(keys), delimiter)
        title = f" If the header is further down, give {remedy('header_row')}." if len(keys) == 1 else ""
        raise refusal(options, line, problem + title) from None
    if not table.num_rows:
        return Parsed([], [])
    return cells.parse(chunk, [arrays.whole(column) for column in table.columns], line_of)
