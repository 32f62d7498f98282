"""Reading a file as an import does: cut it, pass each chunk through the wire, parse it, and read the blocks back."""

import io
from typing import NamedTuple

import msgspec
import pytest

from marksheet.datasets import blocks, readers
from marksheet.datasets.readers.columns import Columns
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.model.datasets import DatasourceFacts, ReadOptions
from marksheet.model.errors import InvalidInput
from marksheet.model.remedies import worded


class Pipe(io.RawIOBase):
    """A stream that cannot seek, and gives less than was asked for."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def read(self, size):
        return self.data.read(max(1, size // 2))


class File(NamedTuple):
    blocks: list
    notes: list
    fields: dict
    rows: Rows

    @property
    def objects(self):
        return self.rows.objects()


def read_file(name, data, **options):
    stream, parsed = Pipe(data.encode() if isinstance(data, str) else data), []
    for chunk in readers.chunks(stream, ReadOptions(name, **options)):
        parsed.append(readers.parse(msgspec.msgpack.decode(msgspec.msgpack.encode(chunk), type=readers.Chunk)))
    made = [block for part in parsed for block in part.blocks]
    fields = blocks.merge_fields(block.fields for block in made)
    columns = Columns(ReadOptions(name, **options))
    for block in made:
        columns.add(block)
    typed = columns.typed(fields)
    origin = DatasourceFacts(typed_cells=typed.names, marks=typed.marks)
    rows = Rows.of([StoredBlock(block.narrow, block.wide, origin, 0) for block in made])
    notes = [*dict.fromkeys(note for part in parsed for note in part.notes), *typed.notes]
    return File(made, [worded(note, "command") for note in notes], typed.fields, rows)


@pytest.fixture(scope="session")
def read():
    return read_file


@pytest.fixture(scope="session")
def refused():
    def message(name, data, **options):
        with pytest.raises(InvalidInput) as caught:
            read_file(name, data, **options)
        return worded(caught.value.message, "command")

    return message
