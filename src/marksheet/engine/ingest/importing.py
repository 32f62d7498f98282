"""Stores a file's blocks as they are parsed, and works out its ids, splits and types."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import BinaryIO

import msgspec
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.blocks import Block, merge_fields
from marksheet.datasets.ids import IdCheck, id_hashes
from marksheet.datasets.readers import format_of
from marksheet.datasets.readers.columns import Columns
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.datasets.text import field_named
from marksheet.engine.ingest.parsing import parsed
from marksheet.model import limits
from marksheet.model.datasets import (
    DEFAULT_SPLIT,
    UID,
    DatasourceFacts,
    Field,
    ImportOptions,
    Upload,
)
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.remedies import remedy
from marksheet.store import blocks, locating
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks


def ingest(db: Database, data: BinaryIO, options: ImportOptions, untrusted: bool) -> Upload:
    """Read a file into an upload. If it is refused, nothing of it stays."""
    with db.append() as tx:
        upload = _Upload(db, blocks.begin_upload(tx, options.read.filename), options)
    with blocks.discarding(db, upload.id), closing(upload.ids):
        with closing(parsed(data, options.read, untrusted)) as pieces:
            for piece in pieces:
                upload.notes.update(dict.fromkeys(piece.notes))
                for block in piece.blocks:
                    upload.add(block)
        return upload.finish()


class _Upload:
    def __init__(self, db: Database, id_: int, options: ImportOptions) -> None:
        self.db, self.id, self.options, self.filename = db, id_, options, options.read.filename
        self.id_field = options.id_field or ("id" if options.find_id else None)
        self.id_problem = ""
        self.rising: float | None = -math.inf
        self.ids, self.digest = IdCheck(), hashlib.sha256()
        self.blocks = self.rows = 0
        self.fields: dict[str, Field] = {}
        self.columns, self.split_field = Columns(options.read), "split"
        self.splits: Counter[str] = Counter()
        self.notes: dict[str, None] = {}

    def add(self, block: Block) -> None:
        self.fields = merge_fields([self.fields, block.fields]) if self.blocks else block.fields
        self.columns.add(block)
        if not self.blocks:
            self.split_field = field_named("split", block.fields)
            if self.options.id_field is None and UID in block.fields:
                self.id_field = UID
            elif self.id_field is not None:
                self.id_field = field_named(self.id_field, block.fields)
        wide = any(block.fields[name].wide for name in (self.id_field, self.split_field) if name in block.fields)
        origin = DatasourceFacts(self.id_field, split=self.options.split, split_field=self.split_field)
        rows = Rows.of([StoredBlock(block.narrow, block.wide if wide else None, origin, self.rows)])
        if self.id_field is not None:
            self._add_ids(rows, self.id_field)
        has_splits = self.split_field in block.fields
        splits = Counter(rows.splits) if has_splits else {self.options.split or DEFAULT_SPLIT: block.rows}
        self.splits.update(splits)
        if len(self.splits) > limits.SPLITS:
            raise InvalidInput(
                f"{self.filename}: the field `split` has more than {limits.SPLITS:,} values. If it is no split, "
                f"import the file with {remedy('one_split')}."
            )
        hashes = None if self.id_field is None else id_hashes(rows)
        with self.db.append() as tx:
            block_id = blocks.add_block(tx, self.id, self.blocks, block, dict(splits))
            if self.id_field is not None and hashes is not None:
                locating.keep_hashes(tx, block_id, self.id_field, hashes)
        self.digest.update(block.digest.encode())
        self.blocks, self.rows = self.blocks + 1, self.rows + block.rows

    def _add_ids(self, rows: Rows, name: str) -> None:
        if self.rising is not None:
            # Integers that only rise are unique, with no need to remember them.
            column = rows.parts[0].array(name)
            if column is not None and column.type == pa.int64() and not column.null_count:
                numbers = arrays.to_numpy(column)
                if int(numbers[0]) > self.rising and (numbers[1:] > numbers[:-1]).all():
                    self.rising = int(numbers[-1])
                    return
            self.rising = None
            for earlier in self._ids_again():
                self.ids.add(earlier)
        values = rows.values(name, None, as_typed=True)
        if set(map(type, values)) <= {str, int, float} and "" not in values:
            self.ids.add(rows.ids)
        elif self.options.id_field and name not in self.fields:
            raise InvalidInput(f"{self.filename} has no field {name!r} to take ids from. {choices(name, self.fields)}")
        else:
            index = next(n for n, value in enumerate(values) if type(value) not in (str, int, float) or value == "")
            found = "missing" if values[index] in (None, "") else shown(values[index])
            self._reject_ids(f"row {self.rows + index + 1}: its {name!r} is {found}")

    def _reject_ids(self, problem: str) -> None:
        if self.options.id_field:
            raise InvalidInput(f"{self.filename}, {problem}. Give every row a text or number of its own as its id.")
        self.id_field, self.id_problem = None, problem

    def finish(self) -> Upload:
        if not self.rows:
            raise InvalidInput(f"{self.filename} has no rows.")
        if self.id_field is not None and (repeat := self.ids.repeat(self._ids_again())):
            self._reject_ids(f"rows {repeat[1] + 1} and {repeat[2] + 1}: both have the id {shown(repeat[0])}")
        if self.id_problem and (UID in self.fields or field_named("id", self.fields) in self.fields):
            self.notes[f"{self.filename}, {self.id_problem}. The ids are the row numbers instead."] = None
        typed = self.columns.typed(self.fields)
        self.notes.update(dict.fromkeys(f"{self.filename}: {note}" for note in typed.notes))
        split = self.options.split or (None if self.split_field in self.fields else DEFAULT_SPLIT)
        prefix, fields = "" if self.id_field == UID else self.options.id_prefix, typed.fields
        origin = DatasourceFacts(
            self.id_field, prefix, split, typed.names, (), typed.marks, self.split_field, tuple(typed.unsettled)
        )
        # Leaving out what is not in use gives a file the digest that it has in a store of any format.
        unused = b',"marks":{},"split_field":"split"', b',"unsettled":[]'
        self.digest.update(msgspec.json.encode(origin).replace(unused[0], b"").replace(unused[1], b""))
        if (self.options.read.format or format_of(self.filename)) not in ("jsonl", "json"):
            origin = msgspec.structs.replace(origin, is_table=True)
        source = blocks.Datasource(
            self.id, self.filename, self.digest.hexdigest(), self.rows, fields, dict(self.splits), origin
        )
        with self.db.append() as tx:
            blocks.finish_upload(tx, source)
        return Upload(self.id, self.rows, fields, list(self.notes))

    def _ids_again(self) -> Iterator[list[str]]:
        with self.db.read() as tx:
            spans = blocks.upload_spans(tx, self.id)
        yield from _ids(self.db, [span._replace(origin=DatasourceFacts(self.id_field)) for span in spans], self.fields)


def _ids(db: Database, spans: Iterable[blocks.Span], fields: Mapping[str, Field]) -> Iterator[list[str]]:
    return (Rows.of([block]).ids for block in stored_blocks(db, spans, fields, ()))
