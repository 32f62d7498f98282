"""Results and datapoints as files, written a batch at a time. A failure leaves no half file."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, formulas, outputs
from marksheet.datasets.blocks import arrow_type
from marksheet.datasets.readers import format_of
from marksheet.datasets.rows import Part, Rows
from marksheet.datasets.text import as_text
from marksheet.model.datasets import Field, Format
from marksheet.model.errors import InvalidInput, choices

_RESULT_FORMATS = ("jsonl", "csv", "tsv", "parquet", "xlsx")
_DATAPOINT_FORMATS = (*_RESULT_FORMATS, "json")
# The formats whose cells have types, so that no text can be taken for a formula.
_TYPED = ("parquet", "xlsx")
_BATCH_ROWS = 16_384
_encoder = msgspec.json.Encoder()


RESULTS = pa.schema(
    (name, pa.float64() if name == "score" else pa.large_string())
    for name in ("id", "evaluator", "score", "label", "rationale", "error")
)


@cache
def _record(*names: str) -> type[msgspec.Struct]:
    return msgspec.defstruct("Record", names, gc=False)


def check_target(path: Path, datapoints: bool) -> None:
    """Refuse a path that cannot be written, before any work is spent on it."""
    _format(path, datapoints)


def _format(path: Path, datapoints: bool) -> Format:
    valid, format_ = _DATAPOINT_FORMATS if datapoints else _RESULT_FORMATS, format_of(str(path))
    if format_ is None or format_ not in valid:
        remedy = choices(path.suffix, (f".{name}" for name in valid))
        raise InvalidInput(f"{path}: {'datapoints' if datapoints else 'results'} need another extension. {remedy}")
    outputs.check(path, "dataset file" if datapoints else "results file")
    return format_


def _write_tables(tables: Iterable[pa.Table], schema: pa.Schema, format_: Format, file: BinaryIO) -> int:
    if format_ == "xlsx":
        from marksheet.datasets import workbooks

        return workbooks.write(tables, schema.names, file)
    if format_ == "parquet":
        from pyarrow import parquet

        writer = parquet.ParquetWriter(file, schema, compression="zstd")
    else:
        from pyarrow import csv

        writer = csv.CSVWriter(
            file, schema, write_options=csv.WriteOptions(delimiter="\t" if format_ == "tsv" else ",")
        )
    count = 0
    with writer:
        for table in tables:
            writer.write_table(pa.Table.from_arrays(table.columns, schema=schema))
            count += table.num_rows
    return count


def _escaped(table: pa.Table) -> pa.Table:
    return pa.Table.from_arrays(list(map(formulas.escaped, table.columns)), table.column_names)


def _has_blank_row(table: pa.Table) -> bool:
    filled = np.zeros(len(table), np.bool_)
    for column in table.columns:
        filled |= arrays.lengths(arrays.whole(column)) > 0
    return not filled.all()


def _write_cells(tables: Iterable[pa.Table], schema: pa.Schema, format_: Format, file: BinaryIO) -> int:
    """The column that marks a file as escaped is added only if the import needs it, which takes a first pass."""
    names = formulas.escaped(arrays.texts(schema.names)).to_pylist()
    marked = names != [name.strip() for name in schema.names] or formulas.MARKER in names
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, schema) as writer:
            for table in tables:
                writer.write_table(safe := _escaped(table))
                marked = marked or not safe.equals(table) or _has_blank_row(table)
        spool.seek(0)
        header = pa.schema((name, pa.large_string()) for name in names + [formulas.MARKER] * marked)
        rows = (
            pa.Table.from_arrays(batch.columns + [arrays.texts(["yes"] * len(batch))] * marked, schema=header)
            for batch in pa.ipc.open_stream(spool)
        )
        return _write_tables(rows, header, format_, file)


def result_lines(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Records as JSON Lines, a batch at a time."""
    for batch in (batch for table in tables for batch in table.to_batches(_BATCH_ROWS) if len(batch)):
        size, has_metadata = batch.num_rows, "metadata" in batch.column_names
        columns = [repeat(None, size) if array.null_count == size else array.to_pylist() for array in batch.columns]
        if has_metadata:
            columns[-1] = [text and msgspec.Raw(text) for text in columns[-1]]
        yield _encoder.encode_lines(map(_record(*batch.column_names), *columns))


def write_results(tables: Iterable[pa.Table], path: Path) -> int:
    """Write tables of id, evaluator, score, label, rationale and error. Returns the number of records.

    Either all of them or none have one more column, `metadata`, of JSON text. So it is with a first one, `run`.
    """
    format_, tables = _format(path, datapoints=False), iter(tables)
    with outputs.replacing(path, "results file") as file:
        if format_ == "jsonl":
            count = 0
            for lines in result_lines(tables):
                file.write(lines)
                count += lines.count(b"\n")
            return count
        schema = RESULTS
        if (first := next(tables, None)) is not None:
            tables = chain([first], tables)
            if "run" in first.column_names:
                schema = schema.insert(0, pa.field("run", pa.large_string()))
            if "metadata" in first.column_names:
                text = pa.large_string()
                schema = schema.append(pa.field("metadata", pa.json_(text) if format_ == "parquet" else text))
        return _write_tables(tables if format_ in _TYPED else map(_escaped, tables), schema, format_, file)


def _array(part: Part, name: str, type_: pa.DataType) -> pa.Array:
    if (stored := part.array(name)) is not None and stored.type == type_:
        return stored
    # Beside commas between the cells, `1.234` from a column of decimal commas would read back as another number.
    as_typed = type_ == pa.large_string() and part.origin.marks.get(name) != "comma"
    values: list[Any] = part.values(name, None, as_typed)
    if type_ == pa.large_string():
        return arrays.texts([None if value is None else as_text(value) for value in values])
    if isinstance(type_, pa.JsonType):
        texts = [None if value is None else _encoder.encode(value).decode() for value in values]
        return pa.ExtensionArray.from_storage(type_, arrays.texts(texts))
    dtypes = {pa.bool_(): np.bool_, pa.int64(): np.int64, pa.float64(): np.float64}
    return arrays.scalars(values, dtypes[type_], gaps=True)


def _write_objects(batches: Iterable[Rows], as_array: bool, file: BinaryIO) -> int:
    count = 0
    for objects in filter(None, (rows.objects() for rows in batches)):
        lines = _encoder.encode_lines(objects)
        file.write((b",\n" if count else b"[\n") + lines[:-1].replace(b"\n", b",\n") if as_array else lines)
        count += len(objects)
    if as_array:
        file.write(b"\n]\n" if count else b"[]\n")
    return count


def _types(fields: Mapping[str, Field], format_: Format) -> dict[str, pa.DataType]:
    if format_ not in _TYPED:
        return dict.fromkeys(fields, pa.large_string())
    other = pa.json_(pa.large_string()) if format_ == "parquet" else pa.large_string()
    return {name: arrow_type(field) or other for name, field in fields.items()}


def _objects(columns: Mapping[str, pa.Array]) -> Iterator[dict[str, Any]]:
    values = [
        [text and msgspec.Raw(text) for text in each.to_pylist()]
        if isinstance(each.type, pa.JsonType)
        else each.to_pylist()
        for each in columns.values()
    ]
    return (dict(zip(columns, row)) for row in zip(*values)) if columns else repeat({})


def tabulated(
    part: Part,
    fields: Mapping[str, Field],
    format_: Format,
    before: Mapping[str, pa.Array] = {},
    after: Mapping[str, pa.Array] = {},
) -> pa.Table:
    """Datapoints between other columns, as a file of this format has them. JSON Lines has one column, of its lines."""
    if format_ == "jsonl":
        records = zip(_objects(before), part.objects(False), _objects(after))
        lines = [_encoder.encode(first | own | last) + b"\n" for first, own, last in records]
        return pa.Table.from_arrays([arrays.utf8(lines)], ["line"])
    columns = {
        **before,
        **{name: _array(part, name, type_) for name, type_ in _types(fields, format_).items()},
        **after,
    }
    if format_ not in _TYPED:
        columns |= {name: column.cast(pa.large_string()) for name, column in {**before, **after}.items()}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_tabulated(tables: Iterable[pa.Table], path: Path) -> int:
    """Write what `tabulated` gave for the format of this path. Returns the number of records."""
    format_, tables = _format(path, datapoints=False), iter(tables)
    first = next(tables, pa.Table.from_arrays([]))
    with outputs.replacing(path, "results file") as file:
        if format_ != "jsonl":
            write = _write_tables if format_ in _TYPED else _write_cells
            return write(chain([first], tables), first.schema, format_, file)
        count = 0
        for table in filter(len, chain([first], tables)):
            file.writelines(table["line"].cast(pa.large_binary()).to_pylist())
            count += len(table)
        return count


def write_datapoints(batches: Iterable[Rows], fields: dict[str, Field], path: Path) -> int:
    """Write datapoints that have the given fields. Returns their number."""
    format_ = _format(path, datapoints=True)
    with outputs.replacing(path, "dataset file") as file:
        if format_ in ("jsonl", "json"):
            return _write_objects(batches, format_ == "json", file)
        tables = (tabulated(part, fields, format_) for rows in batches for part in rows.parts)
        write = _write_tables if format_ in _TYPED else _write_cells
        return write(tables, pa.schema(_types(fields, format_).items()), format_, file)
