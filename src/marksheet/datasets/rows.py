"""Reading datapoints back from blocks, a column at a time."""

import gc
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise, repeat
from typing import Any, Final, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, blocks
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.bitmaps import unpacked
from marksheet.datasets.layers import Layer, laid_over
from marksheet.datasets.numerals import PLAIN, POINT_OR_GROUP, CommaCell
from marksheet.datasets.text import as_text
from marksheet.model.datasets import DEFAULT_SPLIT, DatasourceFacts

T = TypeVar("T")

ABSENT: Final = msgspec.UNSET
_SLICE = 32
_decode = msgspec.json.Decoder().decode


class StoredBlock(msgspec.Struct, frozen=True):
    """A block with its place in a dataset version: `first` is the number of its first row there.

    With `only`, it is read for those fields, its ids and its splits.
    """

    narrow: bytes
    wide: bytes | None
    origin: DatasourceFacts
    first: int
    layers: tuple[Layer, ...] = ()
    only: frozenset[str] | None = None


def _cells(array: pa.Array) -> Iterator[Any]:
    """The values of a column of JSON texts, each decoded straight from Arrow's buffer when it is asked for."""
    if array.null_count == len(array):
        return repeat(None, len(array))
    _, offsets, data = array.buffers()
    view, ends = memoryview(data), np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset).tolist()
    return map(_decode, [view[start:stop] or b"null" for start, stop in pairwise(ends)])


def _decoded(array: pa.Array) -> list[Any]:
    # Decoding makes many containers and no cycles, so the collector would only walk them again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return list(_cells(array))
    finally:
        if collecting:
            gc.enable()


class Part:
    """Some rows of one block."""

    def __init__(self, names: list[str], table: pa.Table, origin: DatasourceFacts, numbers: Indexes) -> None:
        self.names, self.table, self.origin, self.numbers = names, table, origin, numbers

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: str(number) for number, name in enumerate(self.names)}

    @cached_property
    def _shapes(self) -> list[dict[str, None] | None]:
        spelled = self.table.column("shape").to_pylist()
        known = {
            shape: dict.fromkeys(self.names[int(number)] for number in shape.split(",") if number)
            for shape in set(spelled) - {None}
        }
        return list(map(known.get, spelled))

    def take(self, indexes: Indexes) -> "Part":
        return Part(self.names, arrays.take(self.table, indexes), self.origin, self.numbers[indexes])

    def _encoding(self, name: str) -> bytes:
        encoding: bytes = self.table.field(self._keys[name]).metadata[b"encoding"]
        return b"plain" if encoding == b"cells" and name not in self.origin.typed_cells else encoding

    def array(self, name: str) -> pa.Array | None:
        """A field as Arrow, if this block holds its values as they are."""
        if name not in self._keys or self._encoding(name) != b"plain":
            return None
        return arrays.whole(self.table.column(self._keys[name]))

    def may_spell(self, name: str, words: Iterable[str]) -> bool:
        """False if no text or key in a field has any of these plain words, in either case. Nothing is decoded."""
        column = arrays.whole(self.table.column(self._keys[name])) if name in self._keys else None
        if column is None or column.type != pa.large_string():
            return False
        text = bytes(column.buffers()[2] or b"").lower()
        return any(word.encode() in text for word in words)

    def values(self, name: str, missing: Any, as_typed: bool) -> list[Any]:
        if name not in self._keys:
            return [missing] * len(self.numbers)
        column, encoding = self.table.column(self._keys[name]), self._encoding(name)
        values: list[Any] = _decoded(arrays.whole(column)) if encoding == b"json" else column.to_pylist()
        others = {}
        if encoding == b"mixed":
            others = {n: text for n, text in enumerate(values) if text and text[0] <= blocks.JSON_MARK}
            values, encoding = [None if n in others else text for n, text in enumerate(values)], b"cells"
        if encoding == b"cells" and not as_typed and name in self.origin.marks:
            plain = PLAIN[self.origin.marks[name]]
            values = [text and text.translate(plain).removeprefix("+") for text in values]
        if encoding == b"cells" and not as_typed:
            values = _decode(f"[{','.join([text or 'null' for text in values])}]".lower())
        for index, text in others.items():
            values[index] = text[1:] if text[0] == blocks.TEXT_MARK else _decode(text[1:])
        if missing is not None and column.null_count:
            shapes = self._shapes
            return [value if shape is None or name in shape else missing for value, shape in zip(values, shapes)]
        return values

    def slices(self, name: str, as_typed: bool) -> Iterator[list[Any]]:
        if name in self._keys and self._encoding(name) == b"json" and not self.table[self._keys[name]].null_count:
            cells = _cells(arrays.whole(self.table[self._keys[name]]))
            while values := list(islice(cells, _SLICE)):
                yield values
        else:
            yield self.values(name, ABSENT, as_typed)

    def objects(self, as_typed: bool) -> list[dict[str, Any]]:
        columns = [self.values(name, None, as_typed) for name in self.names]
        full = [dict(zip(self.names, row)) for row in zip(*columns)] if columns else [{} for _ in self.numbers]
        return [row if shape is None else {name: row[name] for name in shape} for row, shape in zip(full, self._shapes)]

    @property
    def trial(self) -> int:
        return self.origin.trial.number if self.origin.trial else 1

    def source(self) -> "Part":
        """The rows that these are trials of."""
        if not (trial := self.origin.trial):
            return self
        origin = msgspec.structs.replace(self.origin, trial=msgspec.UNSET)
        return Part(self.names, self.table, origin, self.numbers - (trial.number - 1) * trial.rows)

    def serials(self) -> Indexes:
        """The numbers that are the ids of rows that have no others."""
        numbers, left = self.numbers, self.origin.survivors
        if left:
            numbers = left.first + unpacked(left.numbers)[numbers - left.first]
        return numbers + self.origin.shift if self.origin.shift else numbers

    def ids(self) -> list[str]:
        if self.trial > 1:
            suffix = f"#{self.trial}"
            return [id_ + suffix for id_ in self.source().ids()]
        field, prefix = self.origin.id_field, self.origin.id_prefix
        ids = list(map(str, self.serials().tolist() if field is None else self.values(field, None, True)))
        return [prefix + id_ for id_ in ids] if prefix else ids

    def id_array(self) -> pa.Array:
        if self.trial > 1:
            return arrays.texts(self.ids())
        field = self.origin.id_field
        stored = arrays.from_numpy(self.serials()) if field is None else self.array(field)
        if stored is not None and not self.origin.id_prefix:
            if stored.type == pa.large_string():
                return stored
            # Arrow's kernels are worth their import only for many rows.
            if stored.type == pa.int64() and len(stored) > 1000:
                return stored.cast(pa.large_string())
        return arrays.texts(self.ids())

    def splits(self) -> list[str]:
        if self.origin.split is not None:
            return [self.origin.split] * len(self.numbers)
        values = self.values(self.origin.split_field, None, True)
        return [as_text(value) if type(value) in (str, int) and value != "" else DEFAULT_SPLIT for value in values]


def _joined(lists: list[list[T]]) -> list[T]:
    return lists[0] if len(lists) == 1 else [item for items in lists for item in items]


class Rows:
    """Datapoints from one or more blocks. Decoded columns are cached, so callers must not change them."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._values: dict[tuple[str, bool, bool], list[Any]] = {}
        self._sliced: set[str] = set()

    @classmethod
    def of(cls, stored: Iterable[StoredBlock], only: Collection[str] | None = None) -> "Rows":
        """With `only`, other fields are not decompressed, and cannot be read."""
        parts = []
        for block in stored:
            wanted = only
            if only is None and block.only is not None:
                wanted = block.only | {block.origin.id_field or "", block.origin.split_field}
            names, table = blocks.unpack(block.narrow, block.wide, wanted)
            for layer in block.layers:
                names, table = laid_over((names, table), layer, wanted)
            parts.append(Part(names, table, block.origin, np.arange(block.first, block.first + table.num_rows)))
        return cls(parts)

    @classmethod
    def of_ids(cls, stored: Iterable[StoredBlock]) -> "Rows":
        """Rows of which only the ids and the splits can be read."""
        return cls.of(msgspec.structs.replace(block, only=frozenset()) for block in stored)

    @classmethod
    def of_objects(cls, objects: Sequence[dict[str, Any]]) -> "Rows":
        block = blocks.from_rows(objects)
        return cls.of([StoredBlock(block.narrow, block.wide, DatasourceFacts(), 0)])

    def __len__(self) -> int:
        return sum(len(part.numbers) for part in self.parts)

    def take(self, indexes: Indexes) -> "Rows":
        """The rows at distinct ascending indexes."""
        if len(indexes) == len(self):
            return self
        parts, start = [], 0
        for part in self.parts:
            stop = start + len(part.numbers)
            low, high = np.searchsorted(indexes, (start, stop))
            if high > low:
                parts.append(part.take(indexes[low:high] - start))
            start = stop
        return Rows(parts)

    def with_fields(self, names: tuple[str, ...], added: Sequence[dict[str, Any]]) -> "Rows":
        """With the fields `names` replaced by each row's entry in `added`."""
        parts, left = [], iter(added)
        for part in self.parts:
            block = blocks.from_rows([next(left) for _ in part.numbers])
            laid = laid_over((part.names, part.table), Layer(names, block.narrow, block.wide), None)
            parts.append(Part(*laid, part.origin, part.numbers))
        return Rows(parts)

    def values(self, name: str, missing: Any = ABSENT, as_typed: bool = False) -> list[Any]:
        """A field's values, with `missing` (ABSENT or None) where a row lacks it.

        With `as_typed`, the numbers and booleans of a CSV stay the text that the file had.
        """
        key = (name, missing is None, as_typed)
        if key not in self._values:
            self._values[key] = _joined([part.values(name, missing, as_typed) for part in self.parts])
        return self._values[key]

    def slices(self, name: str, as_typed: bool = False) -> Iterable[list[Any]]:
        """A field's values, a few at a time, for a caller that keeps only a part of each.

        Values that are dropped as they come stay in the processor's cache. A field that is asked for again is kept.
        """
        if name in self._sliced or (name, False, as_typed) in self._values:
            return [self.values(name, ABSENT, as_typed)]
        self._sliced.add(name)
        return (values for part in self.parts for values in part.slices(name, as_typed))

    def is_text(self, name: str) -> bool:
        """Whether every row has text in a field, known without looking at the values."""
        columns = [part.array(name) for part in self.parts]
        return all(each is not None and each.type == pa.large_string() and not each.null_count for each in columns)

    def _indexes(self, name: str, holds: Callable[[DatasourceFacts], bool]) -> Iterator[int]:
        """The rows that have a field from a file of which `holds` is true."""
        start = 0
        for part in self.parts:
            if holds(part.origin) and name not in part.origin.produced:
                yield from range(start, start + len(part.numbers))
            start += len(part.numbers)

    def unsettled(self, name: str) -> list[int]:
        """The rows whose text, such as `1.200`, must not be read as a number, since its file left that open."""
        indexes = self._indexes(name, lambda origin: name in origin.unsettled)
        return [
            n for n in indexes if type(text := self.values(name, None)[n]) is str and POINT_OR_GROUP.fullmatch(text)
        ]

    def with_comma_cells(self, name: str, texts: list[Any]) -> list[Any]:
        """A field's texts, with those that have a decimal comma by their column as `CommaCell`."""
        marked = texts.copy()
        for index in self._indexes(name, lambda origin: origin.marks.get(name) == "comma"):
            marked[index] = CommaCell(text) if isinstance(text := texts[index], str) and text.strip() else text
        return marked

    def objects(self, as_typed: bool = False) -> list[dict[str, Any]]:
        """The datapoints as they were imported."""
        return _joined([part.objects(as_typed) for part in self.parts])

    @cached_property
    def ids(self) -> list[str]:
        return _joined([part.ids() for part in self.parts])

    @cached_property
    def id_array(self) -> pa.Array:
        return pa.concat_arrays([part.id_array() for part in self.parts] or [arrays.texts([])])

    @cached_property
    def numbers(self) -> Indexes:
        """Each row's place in its version."""
        return np.concatenate([part.numbers for part in self.parts] or [np.arange(0)])

    @cached_property
    def trials(self) -> list[int]:
        """Which trial of its source each row is. It is 1 where a run has no trials."""
        return _joined([[part.trial] * len(part.numbers) for part in self.parts])

    def sources(self) -> "Rows":
        """For each row, the one that it is a trial of, or else itself."""
        return Rows([part.source() for part in self.parts])

    @cached_property
    def splits(self) -> list[str]:
        return _joined([part.splits() for part in self.parts])
