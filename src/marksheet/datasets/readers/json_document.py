"""JSON whose rows are under a key, as in an evaluation's log. The document is read whole."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from marksheet.datasets.readers.chunk import SIGNALS, Chunk, refusal
from marksheet.datasets.readers.json_values import BadValue, value_of
from marksheet.datasets.readers.source import Text, decoded
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.remedies import remedy

_NAME = r"""[^.\[\]'"]+"""
_STEP = re.compile(rf"""\.?(?:({_NAME})|\['([^']*)'\]|\["([^"]*)"\]|\[(-?\d{{1,15}}|\*)\])""")
_LISTED = 8
_encode = msgspec.json.Encoder().encode


class _Found(NamedTuple):
    """A value, and the fields of the array items that it lies in, each by that array's name and its own."""

    value: Any
    around: dict[tuple[str, str], Any]


def _document(text: Text, options: ReadOptions, notes: set[str]) -> Any:
    if len(data := text.read(limits.DOCUMENT_BYTES + 1)) > limits.DOCUMENT_BYTES:
        raise InvalidInput(
            f"{options.filename} is read whole, unless it is one array of rows, and is over "
            f"{limits.DOCUMENT_BYTES // limits.MB} MB. Write its rows as JSONL."
        )
    try:
        return value_of(decoded(data, options, 1), notes, 0)
    except BadValue as bad:
        problem = f"{bad} If each line is an object, name the file .jsonl." if options.rows_at is None else str(bad)
        if bad.offset:
            raise refusal(options, 1 + bad.offset, problem) from None
        raise InvalidInput(f"{options.filename}: {problem}") from None


def _count_arrays(value: Any, path: str, counts: Counter[str]) -> None:
    if type(value) is dict:
        for key, inner in value.items():
            if type(inner) in (dict, list):
                step = f".{key}" if re.fullmatch(_NAME, key) else f'["{key}"]' if "'" in key else f"['{key}']"
                _count_arrays(inner, path + step, counts)
    elif type(value) is list:
        if value and all(type(item) is dict for item in value):
            counts[path.removeprefix(".") or "$"] += len(value)
        for item in value:
            _count_arrays(item, f"{path}[*]", counts)


def _listing(document: Any) -> str:
    counts = Counter[str]()
    _count_arrays(document, "", counts)
    if not counts:
        return "It has no array of objects. If it is one row, name the file .jsonl and write the row on one line."
    # The outermost come first, since a log's rows each hold longer arrays of their own.
    paths = sorted(counts, key=lambda path: (path.count("[*]"), -counts[path]))
    listed = ", ".join(f"{path[:200]} ({counts[path]:,})" for path in paths[:_LISTED])
    more = f", and {len(paths) - _LISTED:,} more" if len(paths) > _LISTED else ""
    return f"Give {remedy('rows_at')} one of its arrays of objects: {listed}{more}."


def _steps(path: str) -> Iterator[str | int]:
    """Keys and indexes. `[*]` is left out, since every array on the way is entered."""
    position = int(path == "$" or path.startswith(("$.", "$[")))
    while position < len(path):
        if not (step := _STEP.match(path, position)):
            raise BadValue("is not a path. Write keys with dots, and [*] for each item of an array.")
        if step[4] != "*":
            yield int(step[4]) if step[4] else step[1] or step[2] or step[3] or ""
        position = step.end()


def _under(found: _Found, key: str, array: str, is_item: bool) -> Iterator[_Found]:
    value = found.value
    if type(value) is list:
        for item in value:
            yield from _under(_Found(item, found.around), key, array, True)
    elif type(value) is not dict:
        raise BadValue(f"looks for {shown(key)} in {shown(value, 40)}, which is not an object.")
    elif key not in value:
        raise BadValue(f"names {shown(key)}, which an object there lacks. {choices(key, value)}")
    else:
        beside = {(array, name): inner for name, inner in value.items() if name != key} if is_item else {}
        yield _Found(value[key], found.around | beside)


def _rows(document: Any, path: str) -> list[dict[str, Any]]:
    reached, array = [_Found(document, {})], "parent"
    for step in _steps(path):
        if isinstance(step, str):
            reached, array = [inner for found in reached for inner in _under(found, step, array, False)], step
        elif all(type(value) is list and -len(value) <= step < len(value) for value, _ in reached):
            reached = [_Found(value[step], around) for value, around in reached]
        else:
            raise BadValue(f"names item {step}, which is not there.")
    for value, _ in reached:
        if type(value) is not list:
            raise BadValue(f"leads to {shown(value, 40)}, which is not an array.")
        if strays := [item for item in value if type(item) is not dict]:
            raise BadValue(f"leads to an array with {shown(strays[0], 40)}, which is not an object.")
    # A field has the same name in every row, so a name that is taken in any row is taken in all.
    taken, names = {name for rows, _ in reached for row in rows for name in row}, dict[tuple[str, str], str]()
    for array, name in reversed(dict.fromkeys(key for _, around in reached for key in around)):
        free = name
        while free in taken:
            free = f"{array}.{free}"
        taken.add(names.setdefault((array, name), free))
    return [row | {names[key]: value for key, value in around.items()} for rows, around in reached for row in rows]


def chunks(text: Text, options: ReadOptions) -> Iterator[Chunk]:
    """The rows at `options.rows_at`, as JSONL. Without that, an OTLP export, or a refusal that lists where rows are."""
    notes = set[str]()
    document = _document(text, options, notes)
    if options.rows_at is None and not (type(document) is dict and document and document.keys() <= set(SIGNALS)):
        raise InvalidInput(f"{options.filename} is not one array of objects: [{{...}}, {{...}}]. {_listing(document)}")
    try:
        rows = [document] if options.rows_at is None else _rows(document, options.rows_at)
    except BadValue as bad:
        problem = f"{remedy('rows_at')} {shown(options.rows_at)} {bad}"
        raise InvalidInput(f"{options.filename}: {problem} {_listing(document)}") from None
    lines, size = list[bytes](), 0
    for number, row in enumerate(rows, 1):
        lines.append(line := _encode(row))
        if len(line) > limits.ROW_BYTES:
            raise InvalidInput(f"{options.filename}: row {number} is over {limits.ROW_BYTES // limits.MB} MB.")
        if (size := size + len(line)) >= limits.BLOCK_BYTES or number == len(rows):
            yield Chunk("jsonl", options, b"\n".join(lines), 1, notes=tuple(notes))
            lines, size = [], 0
