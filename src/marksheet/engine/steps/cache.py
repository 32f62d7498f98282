"""The results that code with `cache` gave before, so that it is not called again on the same inputs."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs
from numpy.typing import NDArray

from marksheet.capture import surroundings
from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.engine.steps.read_files import ReadFiles
from marksheet.evaluators import mapping
from marksheet.evaluators.code.live import Held
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.scorer import Plan
from marksheet.model.evaluators import Code, Grants
from marksheet.model.runs import Run
from marksheet.store import cached
from marksheet.store.database import Database

_KEY = np.dtype((np.void, 20))
_ROWS_AT_ONCE = 2_000
_Batches = Iterable[tuple[Rows, Indexes]]


class ResultCache:
    """One execution's use of the cache. `replay` gives each row its key, by which `entries` then files its result."""

    def __init__(self, db: Database, run: Run, folder: str | None, held: Held | None, grants: Grants | None) -> None:
        self.files = ReadFiles(db, grants)
        # The link of each row that was found, by position.
        self._links: dict[int, cached.Entry] = {}
        self._db, self._reuses, self._folder, self._held = db, run.spending.cache, folder, held
        self._around: list[object] | None = None
        self._keys = np.zeros(run.rows, _KEY)
        self._keyed, self._hit = np.zeros((2, run.rows), np.bool_)

    def replay(
        self, plan: Plan, whole: bool, batches: _Batches, missing: Callable[[Indexes], NDArray[np.bool_]]
    ) -> Iterator[pa.Table]:
        """The cached results of the `missing` rows. Where scores depend on the `whole`, it is all of them or none."""
        setting, repeats = self._setting(plan), Counter[bytes]()
        everything, held_back = hashlib.sha256(), []
        for rows, positions in batches:
            for index, text in enumerate(_inputs(plan, rows)):
                digest = hashlib.sha256(setting + text.encode()).digest()[: _KEY.itemsize]
                # Rows with equal inputs are trials too, whether or not that is declared. Each has a call of its own.
                repeats[digest] += 1
                self._keys[positions[index]] = _key(digest, b"%d" % repeats[digest])
            wanted = np.flatnonzero(missing(positions))
            positions, ids = positions[wanted], rows.take(wanted).ids
            if whole:
                everything.update(self._keys[positions].tobytes())
                held_back.append((positions, ids))
            else:
                yield from self._counted(self._find(positions, ids))
        for positions, _ in held_back:
            self._keys[positions] = [_key(key, everything.digest()) for key in self._keys[positions].tolist()]
        found = [table for positions, ids in held_back for table in self._find(positions, ids)]
        if sum(map(len, found)) == sum(len(ids) for _, ids in held_back):
            yield from self._counted(found)

    def entries(self, table: pa.Table) -> dict[str, cached.Entry]:
        """An error is never kept, nor a result that may depend on files that nobody saw."""
        positions = arrays.to_numpy(table["position"])
        known = self._hit if self.files.blind else self._keyed
        kept = np.flatnonzero(~arrays.valid(table["error"]) & known[positions])
        # A series in which every row abstained must still be known.
        blank = {
            name for name in table.column_names if name.startswith("score:") and not arrays.valid(table[name]).any()
        }
        rows = arrays.take(table, kept).drop_columns(["position", "id"]).to_pylist()
        latest = self.files.latest
        return self.files.take_links() | {
            key.hex(): {name: value for name, value in row.items() if value is not None or name in blank}
            | {"link": self._links.pop(at, latest) if self._hit[at] else latest}
            for at, key, row in zip(positions[kept].tolist(), self._keys[positions[kept]].tolist(), rows)
        }

    def hits(self, table: pa.Table) -> int:
        return int(self._hit[arrays.to_numpy(table["position"])].sum())

    def _setting(self, plan: Plan) -> bytes:
        """All that decides a result but for the row. Stored keys are made of it, so a change here empties the cache."""
        kind = kind_of(plan.definition)
        # Code is loaded once, so what it found is read once too, however many rounds a run has.
        self._around = self._around or self._surroundings(plan)
        frame = [plan.mapping, sorted((name, sorted(each.kinds)) for name, each in plan.fields.items())]
        parts = [
            kind.name,
            kind.fingerprint(),
            plan.output,
            plan.grants,
            kind.signature().frame and frame,
            self._around,
        ]
        return hashlib.sha256(repr(msgspec.to_builtins(parts)).encode()).digest()

    def _surroundings(self, plan: Plan) -> list[object]:
        assert isinstance(plan.definition, Code)
        code, packages = surroundings.with_installed(plan.definition)
        literals, held = plan.mapping.literal_mapping, self._held
        return [
            {name: each.source for name, each in code.modules.items()},
            packages,
            # From another place, the same code reads other files.
            [code.filename, *(each.filename for each in code.modules.values())],
            plan.grants is None and ascii([self._folder or os.getcwd(), held and os.getcwd()]),
            surroundings.variables(code, literals, plan.grants),
            held and [held.settings, surroundings.pickled_variables(held.pickled or b"")],
        ]

    def _find(self, positions: Indexes, ids: list[str]) -> Iterator[pa.Table]:
        self._keyed[positions] = True
        for start in range(0, len(ids) if self._reuses else 0, _ROWS_AT_ONCE):
            keys = [key.hex() for key in self._keys[positions[start : start + _ROWS_AT_ONCE]].tolist()]
            with self._db.read() as tx:
                found = cached.find(tx, keys)
            found = {key: entry for key, entry in found.items() if self.files.hold(entry["link"])}
            if hits := {index: found[key] for index, key in enumerate(keys, start) if key in found}:
                self._links |= {int(positions[index]): entry.pop("link") for index, entry in hits.items()}
                yield _piece(positions[list(hits)], [ids[index] for index in hits], list(hits.values()))

    def _counted(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            self._hit[arrays.to_numpy(table["position"])] = True
            yield table


def _key(*parts: bytes) -> np.void:
    return np.void(hashlib.sha256(b"".join(parts)).digest()[: _KEY.itemsize])


def _inputs(plan: Plan, rows: Rows) -> Iterator[str]:
    """Each row as the function gets it. Unlike JSON, `repr` tells a missing input from null, and null from NaN."""
    takes = kind_of(plan.definition).signature()
    inputs = [each if each.required else structs.replace(each, default=...) for each in takes.inputs]
    columns, constants, errors = mapping.resolve(rows, plan.mapping, inputs, plan.fields)
    frame = [rows.ids, rows.splits, rows.objects()] if takes.frame else []
    shared = repr([list(columns), constants])
    for index, values in enumerate(zip(rows.trials, *columns.values(), *frame)):
        yield f"{shared}{values!r}{index in errors}"


def _piece(positions: Indexes, ids: list[str], entries: list[cached.Entry]) -> pa.Table:
    columns = {"position": arrays.from_numpy(positions), "id": arrays.texts(ids)}
    for name in dict.fromkeys([*pieces.SCHEMA.names[2:], *(name for entry in entries for name in entry)]):
        values: list[Any] = [entry.get(name) for entry in entries]
        if pieces.type_of(pieces.parse(name)[0]) == pa.float64():
            numbers = np.array(values, np.float64)
            columns[name] = arrays.from_numpy(numbers, ~np.isnan(numbers))
        else:
            columns[name] = arrays.texts(values)
    return pieces.of(columns)
