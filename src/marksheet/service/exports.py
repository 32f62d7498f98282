"""Chosen rows as a file has them: one record for each row, with its fields and, in a run, its results."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, count

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, pieces, scratch
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Part
from marksheet.datasets.writers import tabulated
from marksheet.model.browsing import ExportFormat
from marksheet.model.datasets import DEFAULT_SPLIT
from marksheet.model.runs import Series
from marksheet.service.views import RunView, VersionView
from marksheet.store.reading import result_tables

_PARTS = ("score", "label", "rationale", "error", "metadata")
# About so many blocks' worth of rows are in memory while a sorted export is put in order.
_SORTED_BLOCKS = 4


def _parts(view: VersionView, positions: Indexes) -> Iterator[tuple[Indexes, Part]]:
    """The rows at ascending positions, by block. If there are none, an empty part still gives a file its columns."""
    for span, own in view.spread(positions) or [(view.spans[0], positions)]:
        rows, chosen = view.block(span)
        yield own, rows.parts[0].take(chosen[own - span.start])


def of_version(view: VersionView, positions: Indexes, format_: ExportFormat) -> Iterator[pa.Table]:
    return (tabulated(part, view.version.fields, format_) for _, part in _parts(view, positions))


class _Names:
    """A field keeps its name, and a column that is added takes the first of its own names that is free."""

    def __init__(self, fields: Collection[str]) -> None:
        self._taken = {name.strip().casefold() for name in fields}

    def free(self, *names: str) -> str:
        every = chain(names, (f"{names[-1]}_{number}" for number in count(2)))
        found = next(name for name in every if name.casefold() not in self._taken)
        self._taken.add(found.casefold())
        return found


class _Results:
    """The columns of a series, read forwards beside the rows."""

    def __init__(self, view: RunView, series: Series, names: _Names) -> None:
        def tables(parts: Iterable[str]) -> Iterator[pa.Table]:
            return result_tables(view.db, series.execution_id, ("position", *parts), series.key)

        # A run that goes on may yet fill any part.
        filled = set(_PARTS) if series.status == "running" else set()
        for table in () if filled else tables(_PARTS):
            filled.update(part for part in _PARTS if table[part].null_count < len(table))
        main = "label" if "label" in filled and "score" not in filled else "score"
        self.names = {main: names.free(series.name, f"{series.name}_{main}")}
        self._others = {part: f"{series.name}_{part}" for part in _PARTS if part in filled - {main}}
        self._tables = tables([main, *self._others])
        self._held = pieces.of({part: pa.nulls(0, pieces.type_of(part)) for part in ("position", main, *self._others)})

    def name_the_rest(self, names: _Names) -> None:
        """Once every series has its main column, whose name comes first."""
        self.names |= {part: names.free(name) for part, name in self._others.items()}

    def at(self, positions: Indexes) -> dict[str, pa.Array]:
        """Null for a row that has no result. Each call asks for later positions than the one before."""
        first, last = positions[[0, -1]] if len(positions) else (0, -1)
        tables = [self._held]
        while not (len(tables[-1]) and tables[-1]["position"][-1].as_py() >= last):
            if (more := next(self._tables, None)) is None:
                break
            tables.append(more.slice(np.searchsorted(arrays.to_numpy(more["position"]), first)))
        table = pa.concat_tables([each for each in tables if len(each)] or [self._held])
        have = arrays.to_numpy(table["position"])
        self._held = table.slice(np.searchsorted(have, last, "right"))
        table = table.take(arrays.from_numpy(np.searchsorted(have, positions), np.isin(positions, have)))
        found = {part: arrays.whole(table[part]) for part in self.names}
        if "metadata" in found:
            found["metadata"] = pa.ExtensionArray.from_storage(pa.json_(pa.large_string()), found["metadata"])
        return {self.names[part]: column for part, column in found.items()}


def _identity(view: RunView, names: _Names) -> Mapping[str, Callable[[Part], pa.Array]]:
    """The id and the split, unless the rows' own fields give them."""
    found: dict[str, Callable[[Part], pa.Array]] = {}
    origins = [span.origin for span in view.spans]
    if any(each.id_field != "id" or each.id_prefix or each.trial for each in origins):
        found[names.free("id", "row_id")] = Part.id_array
    if any(each.split not in (None, DEFAULT_SPLIT) for each in origins):
        found[names.free("split", "row_split")] = lambda part: arrays.texts(part.splits())
    return found


def of_run(view: RunView, positions: Indexes, format_: ExportFormat) -> Iterator[pa.Table]:
    """In the order of `positions`. Each block and each piece is read once, whatever that order is."""
    names = _Names(view.version.fields)
    identity, results = _identity(view, names), [_Results(view, series, names) for series in view.run.series]
    for each in results:
        each.name_the_rest(names)

    def table(own: Indexes, part: Part) -> pa.Table:
        before = {name: read(part) for name, read in identity.items()}
        after = {name: column for each in results for name, column in each.at(own).items()}
        return tabulated(part, view.version.fields, format_, before, after)

    ranks = np.argsort(positions, kind="stable")
    tables = (table(own, part) for own, part in _parts(view, positions[ranks]))
    if (np.diff(positions) > 0).all():
        return tables
    return _reordered(tables, ranks, _SORTED_BLOCKS * view.size // len(view.spans))


def _reordered(tables: Iterator[pa.Table], ranks: Indexes, at_once: int) -> Iterator[pa.Table]:
    """An external merge sort: each table is sorted and put on disk, and each batch takes its stretch of them all."""
    folder, first, stretches, start = scratch.Folder(), next(tables), [], 0
    try:
        with pa.ipc.new_file(path := str(folder.path / "rows.arrow"), first.schema) as writer:
            for table in chain([first], tables):
                order = np.argsort(own := ranks[start : start + len(table)])
                writer.write_table(arrays.take(table, order))
                stretches.append((start, own[order]))
                start += len(table)
        with pa.memory_map(path) as file:
            stored = pa.ipc.open_file(file).read_all()
            for low in range(0, len(ranks), at_once):
                cuts = [(start, own, np.searchsorted(own, (low, low + at_once))) for start, own in stretches]
                batch = pa.concat_tables([stored[start + a : start + b] for start, _, (a, b) in cuts if b > a])
                yield batch.take(arrays.from_numpy(np.argsort(np.concatenate([own[a:b] for _, own, (a, b) in cuts]))))
    finally:
        folder.close()
