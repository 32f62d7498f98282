"""One sheet of an Excel workbook. Its cells become text, so that it reads as the same table in a CSV does."""

from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import chain, islice
from typing import Any

import msgspec
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from marksheet.datasets import arrays
from marksheet.datasets.readers import cells, header
from marksheet.datasets.readers.arrow_values import duration
from marksheet.datasets.readers.chunk import Chunk, Parsed, refusal
from marksheet.datasets.readers.header import Row
from marksheet.datasets.readers.source import Source
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.remedies import remedy


class _Rows(msgspec.Struct):
    """`texts` are the columns with a cell that the workbook itself calls text, such as '42."""

    numbers: list[int]
    cells: list[list[str]]
    texts: set[int]


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return str(int(cell))
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return duration(cell // timedelta(microseconds=1), 6)
    return cell.value if isinstance(cell, CellError) else str(cell)


def _sheet(book: CalamineWorkbook, options: ReadOptions) -> tuple[CalamineSheet | None, tuple[str, ...]]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if options.sheet is not None:
        if options.sheet not in names:
            problem = f"there is no sheet {shown(options.sheet)}. {choices(options.sheet, names)}"
            raise InvalidInput(f"{options.filename}: {problem}")
        return book.get_sheet_by_name(options.sheet, load_merged_cells=True), ()
    chosen = None
    for name in (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible):
        found = book.get_sheet_by_name(name, load_merged_cells=True)
        # A cover sheet is usually one column of text.
        if found.width > 1 and found.height > 1:
            chosen = found
            break
        if found.height > (chosen.height if chosen else 0):
            chosen = found
    if chosen is None or len(names) == 1:
        return chosen, ()
    others = ", ".join(shown(name) for name in names if name != chosen.name)
    return chosen, (f"sheet {shown(chosen.name)} was read, and not {others}. See {remedy('sheet')}.",)


def _filled(sheet: CalamineSheet, options: ReadOptions) -> Iterator[tuple[Row, list[Any]]]:
    # Calamine starts at the sheet's first row, but at the first column that is in use.
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    number = 0
    try:
        for number, values in enumerate(rows, 1):
            texts = [value if type(value) is str else _text(value) for value in values]
            if number >= (options.header_row or 1) and any(map(str.strip, texts)):
                yield Row(number, number, texts), values
    except BaseException as error:
        # A vast negative time makes Calamine panic, and a panic's class cannot be imported.
        if not isinstance(error, OverflowError) and type(error).__name__ != "PanicException":
            raise
        raise refusal(options, number + 1, "a date or duration is out of range. Format its cell as a number.") from None


def chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    try:
        with source.spooled() as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, notes = _sheet(book, options)
    except CalamineError as error:
        problem = f"this is not a readable workbook ({error}). Save it as .xlsx, without a password."
        raise InvalidInput(f"{options.filename}: {problem}") from None
    if sheet is None or sheet.start is None:
        return
    rest = _filled(sheet, options)
    sample = list(islice(rest, header.SAMPLE_ROWS))
    header.check_found([row for row, _ in sample], options)
    if not sample:
        return
    top, names, header_notes, escaped = header.read([row for row, _ in sample], options)
    if any(end[0] >= top.first for _, end in sheet.merged_cell_ranges):
        notes += ("merged cells have their value in the first cell only, and the others are empty.",)
    for rows in _batches(entry for entry in chain(sample, rest) if entry[0].first > top.first):
        data = msgspec.msgpack.encode(rows)
        yield Chunk("xlsx", options, data, rows.numbers[0], names, notes + header_notes, escaped=escaped)


def _batches(entries: Iterator[tuple[Row, list[Any]]]) -> Iterator[_Rows]:
    rows, size = _Rows([], [], set()), 0
    for row, values in entries:
        rows.numbers.append(row.first)
        rows.cells.append(list(row.cells))
        rows.texts.update(column for column, value in enumerate(values) if type(value) is str and value)
        size += sum(map(len, row.cells))
        if size >= limits.BLOCK_BYTES or len(rows.numbers) == limits.BLOCK_ROWS:
            yield rows
            rows, size = _Rows([], [], set()), 0
    if rows.numbers:
        yield rows


def parse(chunk: Chunk) -> Parsed:
    rows = msgspec.msgpack.decode(chunk.data, type=_Rows)
    columns = [arrays.texts(column) for column in zip(*rows.cells)]
    return cells.parse(chunk, columns, rows.numbers.__getitem__, rows.texts)
