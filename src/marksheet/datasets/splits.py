"""Rows that say their split and id, so that an export of them imports with the same ones."""

from collections.abc import Callable, Iterable

import pyarrow as pa
from msgspec.structs import replace

from marksheet.datasets import arrays
from marksheet.datasets.rows import Part, Rows
from marksheet.datasets.text import field_named
from marksheet.model.datasets import DEFAULT_SPLIT, DatasetVersion, DatasourceFacts, Field

_TEXT = Field(frozenset({"text"}))


def _agrees(part: Part, name: str) -> bool:
    """Whether importing the part again would give it the splits that it has."""
    again = Part(part.names, part.table, replace(part.origin, split=None, split_field=name), part.numbers)
    return again.splits() == part.splits()


def _with(part: Part, field: str, values: Callable[[], list[str]], renamed: dict[str, str]) -> Part:
    if field in part.names and not renamed:
        return part
    key = str(len(part.names))
    shapes = [shape if shape is None else f"{shape},{key}" for shape in part.table.column("shape").to_pylist()]
    column = pa.field(key, pa.large_string(), metadata={"encoding": "plain"})
    table = part.table.set_column(0, "shape", arrays.texts(shapes)).append_column(column, [arrays.texts(values())])
    typed = tuple(renamed.get(name, name) for name in part.origin.typed_cells)
    marks = {renamed.get(name, name): mark for name, mark in part.origin.marks.items()}
    names = [*(renamed.get(name, name) for name in part.names), field]
    return Part(names, table, replace(part.origin, typed_cells=typed, marks=marks), part.numbers)


def stated(read: Callable[[], Iterable[Rows]], version: DatasetVersion) -> tuple[Iterable[Rows], dict[str, Field]]:
    """The rows and their fields. A field `split` that the import overrode is kept as `data.split`."""
    name, fields, renamed = field_named("split", version.fields), version.fields, {}
    if name not in fields and version.splits.keys() <= {DEFAULT_SPLIT}:
        return read(), fields
    if name in fields and not all(_agrees(part, name) for rows in read() for part in rows.parts if name in part.names):
        free = f"data.{name}"
        while free in fields:
            free = f"data.{free}"
        renamed = {name: free}
    batches = (Rows([_with(part, name, part.splits, renamed) for part in rows.parts]) for rows in read())
    kept = {renamed.get(own, own): field for own, field in fields.items()}
    return batches, kept if name in kept and "gap" not in kept[name].kinds else kept | {name: _TEXT}


def with_ids(
    batches: Iterable[Rows], fields: dict[str, Field], origins: Iterable[DatasourceFacts]
) -> tuple[Iterable[Rows], dict[str, Field]]:
    """Numbered rows gain a field for their ids once edits have made those differ from their places."""
    origins = list(origins)
    if not any(origin.survivors or origin.shift for origin in origins):
        return batches, fields
    name = "id"
    while name in fields and not any(origin.id_field == name for origin in origins):
        name = f"row_{name}"
    kinds = fields.get(name, _TEXT).kinds - {"gap"} | _TEXT.kinds
    batches = (Rows([_with(part, name, part.ids, {}) for part in rows.parts]) for rows in batches)
    return batches, {name: _TEXT} | fields | {name: Field(kinds)}
