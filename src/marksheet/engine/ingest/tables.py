"""A table cannot say all that JSON can, so the rows and fields that take its cells decide what those mean.

A CSV or a sheet has lists as text, and no nulls. No table tells an absent field from a null, or 1 from 1.0.
"""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from marksheet.datasets.numerals import POINT_OR_GROUP
from marksheet.datasets.readers.cells import structured
from marksheet.datasets.readers.json_values import BadValue
from marksheet.datasets.rewriting import Cell, plain
from marksheet.datasets.rows import ABSENT, Part
from marksheet.datasets.text import as_number, as_text
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.remedies import remedy

_NUMBERS = frozenset({"int", "long", "huge", "float"})
_BOOLEANS = {"true": True, "false": False}
_encode = msgspec.json.Encoder(order="sorted").encode


class Given(NamedTuple):
    """A table's value as its import read it. `text` is the cell, if it came from a column of no declared type."""

    value: Any
    text: str | None = None
    is_unsettled: bool = False


def _undeclared(part: Part) -> list[str]:
    return [name for n, name in enumerate(part.names) if part.table.field(str(n)).metadata[b"encoding"] == b"cells"]


def _cells(part: Part, name: str) -> list[Given]:
    origin, texts = part.origin, part.values(name, None, as_typed=True)
    if name not in origin.typed_cells:
        doubtful = name in origin.unsettled
        return [Given(text, text, doubtful and bool(POINT_OR_GROUP.fullmatch(text or ""))) for text in texts]
    values, mark = part.values(name, None, as_typed=False), origin.marks.get(name)
    return [Given(None if text is None else Cell(value, text, mark), text) for value, text in zip(values, texts)]


def objects(part: Part, names: Collection[str] | None = None) -> list[dict[str, Any]]:
    """An upload's rows. The values of a table, or those under `names`, are `Given`, for `meant` to settle."""
    rows = part.objects(as_typed=False)
    if not part.origin.is_table:
        return rows
    undeclared = _undeclared(part)
    for name in part.names:
        if name != part.origin.id_field and (names is None or name in names):
            cells = _cells(part, name) if name in undeclared else (Given(row.get(name)) for row in rows)
            for row, cell in zip(rows, cells):
                if name in row:
                    row[name] = cell
    return rows


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _scalar(given: Given) -> Any:
    """The number or boolean that a cell spells, or else None."""
    if isinstance(given.value, Cell) or given.text is None:
        return plain(given.value)
    number = None if given.is_unsettled else as_number(given.text)
    return _BOOLEANS.get(given.text.strip().lower(), None if number in (math.inf, -math.inf) else number)


def _spells(given: Given, held: Any) -> bool:
    text = given.text
    if held is None or held is ABSENT:
        return given.value is None or text == ""
    if text is not None and isinstance(held, str):
        return text == held
    if text is not None and isinstance(held, dict | list):
        return text == as_text(held)
    value = _scalar(given)
    if _is_number(held) and _is_number(value):
        return bool(value == held)
    return _encode(value) == _encode(held) or (given.is_unsettled and text == as_text(held))


def repeats(given: Any, held: Any) -> bool:
    """Whether a file's value, a table's or any other, spells one that a row holds, which may be ABSENT."""
    if isinstance(given, Given):
        return _spells(given, held)
    return _encode(given) == _encode(None if held is ABSENT else held)


def meant(given: Any, held: Any, fields: Mapping[str, Field], name: str, id_: str, spelled: Any = None) -> Any:
    """The value for a row that has `held`, which may be ABSENT, and which its own file had `spelled` so."""
    if not isinstance(given, Given):
        return given
    if name not in fields:
        return given.value
    if _spells(given, held) or (isinstance(given.value, str) and given.text is not None and given.text == spelled):
        return held
    return _new(given, held, fields, name, id_)


def _new(given: Given, held: Any, fields: Mapping[str, Field], name: str, id_: str | int) -> Any:
    """A row that has no id is named by its place in the file."""
    if (text := given.text) is None or not (kinds := fields[name].kinds - {"gap"}):
        return given.value
    if kinds == {"text"}:
        return text
    if not text.strip():
        return given.value if "text" in kinds else None
    if kinds == {"nested"} or ("nested" in kinds and _opens(text) and not (isinstance(held, str) and _opens(held))):
        with suppress(BadValue):
            if isinstance(value := structured(text.strip(), set()), dict | list | None):
                return value
        if "text" not in kinds or isinstance(held, dict | list):
            raise InvalidInput(
                f"In the row {shown(id_)}, the field {shown(name)} takes a list or an object, and {shown(text)} is "
                f'not one in JSON. Write it like ["a", "b"] or, to store text, give {remedy("types", name, "text")}.'
            )
    value = _scalar(given)
    if isinstance(held, str) and _scalar(Given(held, held)) is not None:
        return text
    if isinstance(given.value, Cell) or value is None:
        return given.value
    fits = "bool" in kinds if type(value) is bool else bool(kinds & _NUMBERS)
    # Among texts, `007` is one more.
    return value if fits and ("text" not in kinds or _is_number(held) or as_text(value) == text) else text


def _opens(text: str) -> bool:
    return text.lstrip().startswith(("[", "{"))


def in_doubt(ours: Mapping[str, Field], theirs: Mapping[str, Field]) -> set[str]:
    """The fields in which the cells of new rows may mean something else than their import read."""
    found = set()
    for name in ours.keys() & theirs.keys():
        held, given = ours[name].kinds - {"gap"}, theirs[name].kinds - {"gap"}
        if held and (held != {"text"} if "text" in given else held in ({"text"}, {"nested"})):
            found.add(name)
    return found


def conformed(part: Part, fields: Mapping[str, Field], names: set[str]) -> dict[int, dict[str, Any]]:
    """By the index of a new row, those of its cells under `names` that mean something else in these fields."""
    found, ids = dict[int, dict[str, Any]](), part.ids() if part.origin.id_field else (part.numbers + 1).tolist()
    for name in _undeclared(part) if part.origin.is_table else ():
        if name in names and name not in (part.origin.id_field, part.origin.split_field):
            for index, given in enumerate(_cells(part, name)):
                if (value := _new(given, ABSENT, fields, name, ids[index])) is not given.value:
                    found.setdefault(index, {})[name] = value
    return found
