"""Tables as an Excel workbook of one sheet, written as they come (ECMA-376, part 1). No cell is ever a formula."""

import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any, BinaryIO

import pyarrow as pa

from marksheet.model.errors import InvalidInput, shown

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
# Excel keeps 15 digits of a number.
_LARGEST_INTEGER = 10**15 - 1
_INSTEAD = "Write .csv, .jsonl or .parquet instead."
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN, _LINKS = f"{_SCHEMAS}/spreadsheetml/2006/main", f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-"
_LINK = (
    f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    f'<Relationship Id="rId1" Type="{_LINKS}/{{}}" Target="{{}}"/></Relationships>'
)
_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>'
    f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}officedocument.spreadsheetml.sheet.main+xml"/>'
    '<Override PartName="/xl/worksheets/sheet1.xml" '
    f'ContentType="{_TYPE}officedocument.spreadsheetml.worksheet+xml"/></Types>',
    "_rels/.rels": _LINK.format("officeDocument", "xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _LINK.format("worksheet", "worksheets/sheet1.xml"),
    "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}">'
    '<sheets><sheet name="Rows" sheetId="1" r:id="rId1"/></sheets></workbook>',
}
_FROZEN_HEADER = '<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" state="frozen"/>'
# What XML cannot hold is written as _xHHHH_, and so is the underscore of a text that looks like that.
_SPECIAL = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + ascii_uppercase[index % 26]


def _cell(place: str, name: str, value: Any) -> str:
    if type(value) is bool:
        return f'<c r="{place}" t="b"><v>{value:d}</v></c>'
    if (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) <= _LARGEST_INTEGER):
        return f'<c r="{place}"><v>{value!r}</v></c>'
    text = str(value)
    if 2 * len(text) > _MOST_CHARACTERS and len(text.encode("utf-16-le")) > 2 * _MOST_CHARACTERS:
        raise InvalidInput(
            f"Cell {place}, of {shown(name)}, is longer than Excel's {_MOST_CHARACTERS:,} characters. {_INSTEAD}"
        )
    text = _SPECIAL.sub(lambda found: _ENTITIES.get(found[0]) or f"_x{ord(found[0]):04X}_", text)
    return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def write(tables: Iterable[pa.Table], names: Sequence[str], file: BinaryIO) -> int:
    """Returns the number of rows below the header. What Excel would cut short is refused."""
    if len(names) > _MOST_COLUMNS:
        raise InvalidInput(f"A sheet holds {_MOST_COLUMNS:,} columns, and there are {len(names):,}. {_INSTEAD}")
    letters, count = list(map(_letters, range(len(names)))), 0

    def row(number: int, values: Iterable[Any]) -> str:
        cells = (_cell(f"{at}{number}", name, one) for at, name, one in zip(letters, names, values) if one is not None)
        return f'<row r="{number}">{"".join(cells)}</row>'

    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, text in _PARTS.items():
            book.writestr(name, text)
        with book.open("xl/worksheets/sheet1.xml", "w") as sheet:
            head = f'<worksheet xmlns="{_MAIN}">{_FROZEN_HEADER}</sheetView></sheetViews><sheetData>{row(1, names)}'
            sheet.write(head.encode())
            size = 0
            for batch in (batch for table in tables for batch in table.to_batches(4096)):
                if count + len(batch) > _MOST_ROWS:
                    raise InvalidInput(f"A sheet holds {_MOST_ROWS:,} rows, and there are more. {_INSTEAD}")
                rows = enumerate(zip(*(column.to_pylist() for column in batch.columns)), count + 2)
                size += sheet.write("".join(row(*each) for each in rows).encode())
                # A larger part needs ZIP64, which has to be declared beforehand, and which Excel may not open.
                if size > 2_000_000_000:
                    raise InvalidInput(f"The sheet would take over 2 GB. {_INSTEAD}")
                count += len(batch)
            sheet.write(b"</sheetData></worksheet>")
    return count
