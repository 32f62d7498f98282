"""Layers: blocks of fields that a task or a join produced, row for row beside a block that is not written again."""

from collections.abc import Collection

import msgspec
import pyarrow as pa

from marksheet.datasets import arrays, blocks

# The names of some rows' fields, and their columns, as `blocks.unpack` gives them.
Unpacked = tuple[list[str], pa.Table]


class Layer(msgspec.Struct, frozen=True):
    """It alone gives the fields `names`, so a row that lacks one here has none, whatever lies beneath."""

    names: tuple[str, ...]
    narrow: bytes
    wide: bytes | None


def laid_over(beneath: Unpacked, layer: Layer, only: Collection[str] | None) -> Unpacked:
    """Both as one block, in which the layer's fields come last."""
    sides = beneath, blocks.unpack(layer.narrow, layer.wide, only)
    names: list[str] = []
    # For each side, the new key of each column that stays.
    keys: tuple[dict[str, str], dict[str, str]] = {}, {}
    for is_layer, (own, _), renamed in zip((False, True), sides, keys):
        for number, name in enumerate(own):
            if (name in layer.names) == is_layer:
                renamed[str(number)] = str(len(names))
                names.append(name)
    fields, columns = [beneath[1].field("shape")], [_shapes([table["shape"] for _, table in sides], keys)]
    for (_, table), renamed in zip(sides, keys):
        for field, column in zip(table.schema, table.columns):
            if field.name in renamed:
                fields.append(field.with_name(renamed[field.name]))
                columns.append(column)
    return names, pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _shapes(columns: list[pa.ChunkedArray], keys: tuple[dict[str, str], ...]) -> pa.Array:
    if all(column.null_count == len(column) for column in columns):
        return arrays.whole(columns[0])
    usual = [key for renamed in keys for key in renamed.values()]

    def spelled(pair: tuple[str | None, ...]) -> str | None:
        own = [
            renamed[key]
            for shape, renamed in zip(pair, keys)
            for key in (renamed if shape is None else shape.split(","))
            if key in renamed
        ]
        return None if own == usual else ",".join(own)

    pairs = list(zip(*(column.to_pylist() for column in columns)))
    known = {pair: spelled(pair) for pair in set(pairs)}
    return arrays.texts([known[pair] for pair in pairs])
