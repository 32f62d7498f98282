"""A block like another, with some values changed and some rows left out. The rest stays as it was stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, blocks
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.blocks import Block, Column
from marksheet.datasets.layers import Unpacked
from marksheet.datasets.rows import ABSENT, Part
from marksheet.model.datasets import DatasourceFacts, Mark

# By the index of a row, the new value of each field that changes, or ABSENT.
Changes = Mapping[int, Mapping[str, Any]]

_encode = msgspec.json.Encoder().encode


class Cell(NamedTuple):
    """A typed cell of a CSV, with the file's spelling."""

    value: Any
    text: str
    mark: Mark | None


def plain(value: Any) -> Any:
    return value.value if isinstance(value, Cell) else value


def _cell(value: Any, mark: Mark | None) -> str | None:
    if isinstance(value, Cell) and value.mark == mark:
        return value.text
    if (value := plain(value)) is None:
        return None
    if isinstance(value, str):
        return blocks.TEXT_MARK + value
    text = _encode(value).decode()
    if isinstance(value, dict | list):
        return blocks.JSON_MARK + text
    return text.replace(".", ",") if mark == "comma" else text


def _spliced(array: pa.Array, indexes: list[int], new: pa.Array) -> pa.Array:
    pieces, start = [], 0
    for number, index in enumerate(indexes):
        pieces += [array.slice(start, index - start), new.slice(number, 1)]
        start = index + 1
    return pa.concat_arrays([*pieces, array.slice(start)])


def _changed(part: Part, name: str, old: Column | None, values: dict[int, Any]) -> Column:
    indexes = sorted(values)
    given = [None if values[index] is ABSENT else values[index] for index in indexes]
    if old and (old.encoding == "mixed" or (old.encoding == "cells" and name in part.origin.typed_cells)):
        cells = [_cell(value, part.origin.marks.get(name)) for value in given]
        is_mixed = old.encoding == "mixed" or any(cell and cell[0] <= blocks.JSON_MARK for cell in cells)
        return Column(_spliced(old.array, indexes, arrays.texts(cells)), "mixed" if is_mixed else "cells", old.kinds)
    given = list(map(plain, given))
    if old and old.encoding == "json":
        texts = arrays.texts([None if value is None else _encode(value).decode() for value in given])
        return old._replace(array=_spliced(old.array, indexes, texts))
    new = blocks.column_of(given)
    if old and new.encoding == "plain" and new.array.type == old.array.type:
        return old._replace(array=_spliced(old.array, indexes, new.array))
    every = part.values(name, None, as_typed=False)
    for index, value in zip(indexes, given):
        every[index] = value
    return blocks.column_of(every)


def _shapes(part: Part, names: list[str], changes: Changes) -> pa.Array:
    keys = {name: str(number) for number, name in enumerate(names)}
    before, usual = ",".join(map(keys.__getitem__, part.names)), ",".join(keys.values())
    shapes = part.table["shape"].to_pylist()
    if before != usual:
        shapes = [before if shape is None else shape for shape in shapes]
    for index, fields in changes.items():
        held = dict.fromkeys(filter(None, (usual if shapes[index] is None else shapes[index]).split(",")), True)
        held.update((keys[name], value is not ABSENT) for name, value in fields.items() if name in keys)
        shape = ",".join(key for key, stays in held.items() if stays)
        shapes[index] = None if shape == usual else shape
    return arrays.texts(shapes)


def _columns(part: Part) -> dict[str, Column]:
    stored = {name: str(number) for number, name in enumerate(part.names)}
    return {
        name: Column(arrays.whole(part.table[key]), part.table.field(key).metadata[b"encoding"].decode(), frozenset())
        for name, key in stored.items()
    }


def rewritten(unpacked: Unpacked, origin: DatasourceFacts, changes: Changes, kept: Indexes | None) -> Block:
    """With `kept`, only those rows stay. The block's `fields` say which are wide, and not what they hold."""
    names, table = unpacked
    part, by_field = Part(names, table, origin, np.arange(table.num_rows)), dict[str, dict[int, Any]]()
    for index, fields in changes.items():
        for name, value in fields.items():
            if value is not ABSENT or name in names:
                by_field.setdefault(name, {})[index] = value
    columns = _columns(part)
    columns |= {name: _changed(part, name, columns.get(name), values) for name, values in by_field.items()}
    shapes = _shapes(part, list(columns), changes)
    if kept is not None:
        gaps = np.flatnonzero(np.diff(kept) > 1) + 1

        def taken(array: pa.Array) -> pa.Array:
            # Arrow's kernels are worth their import only for scattered rows.
            if len(gaps) > 100:
                return array.take(arrays.from_numpy(kept))
            return pa.concat_arrays([array.slice(int(run[0]), len(run)) for run in np.split(kept, gaps)])

        columns, shapes = (
            {name: each._replace(array=taken(each.array)) for name, each in columns.items()},
            taken(shapes),
        )
    return blocks.from_columns(columns, len(shapes), shapes)
