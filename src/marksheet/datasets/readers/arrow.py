"""Arrow IPC, and the record batches of any columnar file. Rows are counted from 0, as in a DataFrame."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from marksheet.datasets import arrays, blocks
from marksheet.datasets.blocks import Column
from marksheet.datasets.readers import arrow_values
from marksheet.datasets.readers.chunk import Chunk, Parsed, oversized, refusal
from marksheet.datasets.readers.json_values import BadValue
from marksheet.datasets.readers.source import Source
from marksheet.model import limits
from marksheet.model.datasets import ReadOptions
from marksheet.model.errors import InvalidInput, shown

JSON_TEXT = {b"marksheet": b"json"}

# The file format is the stream format between these bytes and an index.
_FILE_MAGIC = b"ARROW1\0\0"


@contextmanager
def refusing_damage(options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        # Arrow reports damaged content as an OSError too, but without a number.
        if getattr(error, "errno", None):
            raise
        problem = f"this is not readable {str(options.format).title()} data ({shown(str(error).strip(), 200)})."
        raise InvalidInput(f"{options.filename}: {problem} Check the file's format, or write it again.") from None


def chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    if source.peek(len(_FILE_MAGIC)) == _FILE_MAGIC:
        source.read(len(_FILE_MAGIC))
    if source.peek(1):
        with refusing_damage(options):
            yield from cut(pa.ipc.open_stream(source), options)


def cut(batches: Iterable[pa.RecordBatch], options: ReadOptions) -> Iterator[Chunk]:
    """Chunks of about a block each, from batches of any size."""
    start = 0
    for table in _gathered(batches, options):
        for part in _slices(table):
            if part.num_rows == 1 and part.nbytes > limits.ROW_BYTES:
                raise oversized(options, start)
            yield Chunk("arrow", options, arrays.dump(part, codec=None), start)
            start += part.num_rows


def _gathered(batches: Iterable[pa.RecordBatch], options: ReadOptions) -> Iterator[pa.Table]:
    waiting, rows, size = list[pa.RecordBatch](), 0, 0
    for batch in batches:
        blocks.check_width(batch.num_columns)
        # Offsets from an untrusted sender must be checked before anything follows them.
        batch.validate(full=True)
        if batch.num_rows and batch.num_columns:
            check_names(batch.schema.names, options.filename)
            batch = _without_views(batch)
            waiting.append(batch)
            rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= limits.BLOCK_ROWS or size >= limits.BLOCK_BYTES * 3 // 4:
            yield pa.Table.from_batches(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Any slice of a string view, as Polars writes text, would carry the text of all the rows."""
    for number, field in enumerate(batch.schema):
        if pa.types.is_string_view(field.type):
            text = pa.large_string()
            batch = batch.set_column(number, field.with_type(text), batch.column(number).cast(text))
    return batch


def _slices(table: pa.Table) -> Iterator[pa.Table]:
    # What even one row carries, such as a whole dictionary, does not shrink with cutting.
    size = table.nbytes - min(table.slice(0, 1).nbytes, table.slice(table.num_rows - 1).nbytes)
    count = max(round(size / limits.BLOCK_BYTES), -(-table.num_rows // limits.BLOCK_ROWS))
    if count == 1 or table.num_rows == 1:
        yield table
        return
    step = -(-table.num_rows // count)
    for start in range(0, table.num_rows, step):
        yield from _slices(table.slice(start, step))


def check_names(names: Iterable[str], filename: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInput(f"{filename}: {count} columns are named {shown(name)}. Rename one.")


def _column(field: pa.Field, array: pa.Array, notes: set[str]) -> Column:
    metadata = field.metadata or {}
    if extension := metadata.get(b"ARROW:extension:name"):
        raise BadValue(f"the type {extension.decode(errors='replace')} is unknown. Convert the column to text.")
    if JSON_TEXT.items() <= metadata.items() and arrays.is_text(array.type):
        return blocks.column_of(arrow_values.parsed_json(array, notes))
    return blocks.plain_column(array) or blocks.column_of(arrow_values.values(array, notes))


def parse(chunk: Chunk) -> Parsed:
    table, columns, notes = arrays.load(chunk.data), {}, set[str]()
    with refusing_damage(chunk.options):
        for field, column in zip(table.schema, table.columns):
            try:
                columns[field.name] = _column(field, arrays.whole(column), notes)
            except BadValue as bad:
                problem = f"in column {shown(field.name)}, {bad}"
                raise refusal(chunk.options, chunk.start + bad.offset, problem) from None
    return Parsed([blocks.from_columns(columns, table.num_rows)], sorted(notes))
