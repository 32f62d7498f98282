"""Where the values of two runs' rows differ. Text and numbers are compared in Arrow, a block at a time."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, selection
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.text import as_key
from marksheet.evaluators.paths import Path, field_of, read_by
from marksheet.service.views import RunView, indexes_in
from marksheet.stats.scores import Mask
from marksheet.store.blocks import Span
from marksheet.store.reading import stored_blocks


def _batches(view: RunView, spans: Sequence[Span], names: set[str] | None) -> Iterator[Rows]:
    """The spans' selected rows, with just these fields, since decompressing is most of a comparison's time."""
    chosen = view.run.selection
    only = names if names is None or chosen.splits is None else {*names, "split"}
    for span, block in zip(spans, stored_blocks(view.db, spans, view.version.fields, names)):
        rows = Rows.of([block], only)
        yield rows if span.size == span.rows else rows.take(selection.indexes(rows, chosen)[: span.size])


def text_of(value: Any) -> str | None:
    """A value as it is compared."""
    if value is None or value is ABSENT:
        return None
    return as_key(value)


def _comparable(rows: Rows, path: Path) -> pa.Array:
    if (name := field_of(path)) is not None and (stored := rows.parts[0].array(name)) is not None:
        return stored
    return arrays.texts(list(map(text_of, path.values(rows))))


def _as_texts(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return column if column.type == pa.large_string() else column.cast(pa.large_string())


def _unequal(before: pa.Array | pa.ChunkedArray, after: pa.Array | pa.ChunkedArray) -> Mask:
    if before.type != after.type:
        before, after = _as_texts(before), _as_texts(after)
    if before.equals(after):
        return np.zeros(len(after), np.bool_)
    from pyarrow import compute

    unlike = arrays.to_numpy(compute.not_equal(before, after).cast(pa.float64())) == 1
    mask: Mask = unlike | (arrays.valid(before) != arrays.valid(after))
    return mask


def _stored_alike(before: Rows, after: Rows, old: Path, new: Path) -> bool:
    """Whether the paths read the same bytes, which saves decoding nested values."""
    if old != new or new.fields is None:
        return False
    for name in new.fields:
        stored = []
        for part in (before.parts[0], after.parts[0]):
            if name not in part.names:
                return False
            key = str(part.names.index(name))
            stored.append((part.table.field(key).metadata, part.table.column(key)))
        if stored[0][0] != stored[1][0] or not stored[0][1].equals(stored[1][1]):
            return False
    return True


def _in_step(first: Iterator[Rows], second: Iterator[Rows]) -> Iterator[tuple[Rows, Rows]]:
    """Two streams cut at the same places, until one ends."""
    one, other = next(first, None), next(second, None)
    while one is not None and other is not None:
        size = min(len(one), len(other))
        yield one.take(np.arange(size)), other.take(np.arange(size))
        one = one.take(np.arange(size, len(one))) if len(one) > size else next(first, None)
        other = other.take(np.arange(size, len(other))) if len(other) > size else next(second, None)


def _columns(view: RunView, paths: Sequence[Path], hashed: Sequence[bool]) -> list[pa.ChunkedArray]:
    """Each path's value at every position. Long texts can be `hashed`, so that they need not all be in memory."""
    parts: list[list[pa.Array]] = [[] for _ in paths]
    for rows in _batches(view, view.spans, read_by(path.fields for path in paths)):
        for own, path, is_hashed in zip(parts, paths, hashed):
            column = _comparable(rows, path)
            if is_hashed:
                hashes = np.fromiter(map(hash, _as_texts(column).to_pylist()), np.int64, len(column))
                column = arrays.from_numpy(hashes, arrays.valid(column))
            own.append(column)
    return [pa.chunked_array(own if len({a.type for a in own}) == 1 else map(_as_texts, own)) for own in parts]


def both_columns(
    base: RunView, new: RunView, paths: Sequence[tuple[Path, Path]]
) -> list[tuple[pa.ChunkedArray, pa.ChunkedArray]]:
    """For each pair of paths, the two runs' values, in one type."""
    hashed = [_is_wide(base, old) or _is_wide(new, now) for old, now in paths]
    before, after = (_columns(view, own, hashed) for view, own in zip((base, new), zip(*paths)))
    return [(a, b) if a.type == b.type else (_as_texts(a), _as_texts(b)) for a, b in zip(before, after)]


def _is_wide(view: RunView, path: Path) -> bool:
    fields = view.version.fields
    return path.fields is None or any(fields[name].wide for name in path.fields if name in fields)


def at(column: pa.ChunkedArray, positions: Indexes) -> pa.ChunkedArray:
    return arrays.take(pa.Table.from_arrays([column], ["value"]), positions)["value"]


def differences(
    base: RunView, new: RunView, paths: Sequence[tuple[Path, Path]], in_base: Indexes, in_new: Indexes
) -> list[Mask]:
    """For each pair of paths, which pairs of rows differ there. `in_new` ascends."""
    if not paths:
        return []
    if not np.array_equal(in_base, in_new):
        return [_unequal(at(old, in_base), at(now, in_new)) for old, now in both_columns(base, new, paths)]
    shared, (one, other) = 0, (base.run.selection, new.run.selection)
    if all(old == now for old, now in paths) and (one.splits, one.numbers) == (other.splits, other.numbers):
        # Blocks are stored once for each digest, so equal spans hold equal rows.
        names = read_by(old.fields for old, _ in paths)
        spans = ([span.reading(names) for span in view.spans] for view in (base, new))
        shared = sum(takewhile(bool, map(eq, *spans)))
    start = sum(span.size for span in new.spans[:shared])
    masks = np.zeros((len(paths), new.run.rows), np.bool_)
    needs = (read_by(path.fields for path in own) for own in zip(*paths))
    streams = (_batches(view, view.spans[shared:], own) for view, own in zip((base, new), needs))
    for before, after in _in_step(*streams):
        for mask, (old, now) in zip(masks, paths):
            if not _stored_alike(before, after, old, now):
                mask[start : start + len(after)] = _unequal(_comparable(before, old), _comparable(after, now))
        start += len(after)
    return list(masks if len(in_new) == new.run.rows else masks[:, in_new])


def coded(columns: Sequence[pa.ChunkedArray]) -> Indexes:
    """A number from 0 for each row, which rows share if they have the same value in every column."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = np.unique(codes * len(codes) + indexes_in(column, column), return_inverse=True)[1]
    return codes


def combinations(view: RunView, paths: Sequence[Path]) -> int:
    """How many different rows there are, by their values at these paths."""
    return int(coded(_columns(view, paths, [_is_wide(view, path) for path in paths])).max()) + 1


def _streamed(view: RunView, path: Path) -> Iterator[pa.Array]:
    return (_comparable(rows, path) for rows in _batches(view, view.spans, read_by([path.fields])))


def varies(view: RunView, path: Path) -> bool:
    """Whether the rows have more than one value there."""
    seen: set[str | None] = set()
    for column in _streamed(view, path):
        # Two rows nearly always settle it, without the import of Arrow's kernels.
        seen.update(map(text_of, column[:2].to_pylist()))
        if len(seen) > 1 or not column[1:].equals(column[:-1]):
            return True
    return False


def any_text(view: RunView, path: Path, like: str, unlike: str) -> bool:
    """Whether any row's value matches one pattern and not the other."""
    from pyarrow import compute

    for column in map(_as_texts, _streamed(view, path)):
        found = column.filter(compute.match_substring_regex(column, like))
        if compute.match_substring_regex(found, unlike).false_count:
            return True
    return False


def counts(view: RunView, path: Path) -> tuple[Indexes, Indexes]:
    """How many rows have each value: with no value counted as one, and without. An empty text is no value."""
    (column,) = _columns(view, [path], [_is_wide(view, path)])
    found = column.value_counts()
    sizes, filled = arrays.to_numpy(found.field("counts")), arrays.valid(kinds := found.field("values"))
    if kinds.type == pa.large_string():
        filled = filled & (arrays.lengths(kinds) > 0)
    elif _is_wide(view, path):
        filled = filled & (arrays.to_numpy(kinds.cast(pa.float64(), safe=False)) != hash(""))
    return sizes, sizes[filled]
