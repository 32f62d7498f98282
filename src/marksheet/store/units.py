"""Reads which unit of sampling each row of a run belongs to."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.selection import selected
from marksheet.datasets.text import as_key
from marksheet.evaluators import paths
from marksheet.model.datasets import SOURCE_ROW, TRIAL_NUMBER, Field
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.runs import INDEPENDENT, Run
from marksheet.stats.units import KEY_END, Cases, Tally
from marksheet.store import blocks, datasets, results
from marksheet.store.database import Database
from marksheet.store.reading import stored_blocks

_TRACE_FIELDS = frozenset({"session", "started_at", "spans"})
# A longer value, such as a whole question, is kept as its start and its digest.
_LONGEST_KEY = 64


def path_of(trial_of: str, fields: Mapping[str, Field]) -> paths.Path:
    if trial_of == SOURCE_ROW:
        return paths.Singular((SOURCE_ROW,))
    if not trial_of.startswith("$") and TRIAL_NUMBER.fullmatch(trial_of.rpartition(".")[2]):
        meant = f"$['{trial_of}']" if " " in trial_of and "." not in trial_of else f"$.{trial_of}"
        raise InvalidInput(
            f"The rows cannot be trials of {shown(trial_of)}, which usually numbers the trials. Name the field that "
            f"the trials of one case share, such as a task's id. If it is this one, write {meant}."
        )
    path = paths.parse(trial_of, fields)
    if path.fields is not None and path.fields.isdisjoint(fields):
        raise InvalidInput(
            f"The rows cannot be trials of {shown(trial_of)}: no row has it. {choices(trial_of, fields)}"
        )
    return path


def _key(value: Any) -> str | None:
    if value is None or value is ABSENT or value in ("", []):
        return None
    text = as_key(value)
    if len(text) <= _LONGEST_KEY:
        return text
    return text[:_LONGEST_KEY] + KEY_END + hashlib.sha256(text.encode()).hexdigest()[:32]


def keys(rows: Rows, path: paths.Path, trial_of: str) -> pa.Array:
    """Text that is equal for the rows of one unit. A row without a value could belong to any, so it is refused."""
    if trial_of == SOURCE_ROW and all(part.origin.trial or SOURCE_ROW not in part.names for part in rows.parts):
        return rows.sources().id_array
    if isinstance(path, paths.Singular) and len(path.steps) == len(rows.parts) == 1:
        column = rows.parts[0].array(name) if isinstance(name := path.steps[0], str) else None
        if column is not None and len(column) and not column.null_count:
            if column.type == pa.int64():
                return column.cast(pa.large_string())
            if column.type == pa.large_string():
                from pyarrow import compute

                lengths = arrays.to_numpy(compute.binary_length(column))
                if lengths.min() > 0 and lengths.max() <= _LONGEST_KEY:
                    return column
    found = list(map(_key, path.values(rows)))
    if None in found and isinstance(path, paths.Singular) and path.steps == ("session",):
        # A trace that names no session is a turn of no conversation, so it stands alone.
        is_trace = [set(part.names) >= _TRACE_FIELDS for part in rows.parts for _ in part.numbers]
        alone = (f"trace {id_}" if traced else None for id_, traced in zip(rows.sources().ids, is_trace))
        found = [key or own for key, own in zip(found, alone)]
    if None in found:
        raise InvalidInput(
            f"The rows cannot be trials of {shown(trial_of)}: row {shown(rows.ids[found.index(None)])} has no value "
            "there. Give every row one, or name another field."
        )
    return arrays.texts(found)


def coded(batches: Iterable[Rows], path: paths.Path, trial_of: str) -> Cases:
    """Numbered from 0 up, in the order of their first rows."""
    encoded = pa.chunked_array([keys(rows, path, trial_of) for rows in batches], pa.large_string()).dictionary_encode()
    indexes = pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32()).cast(pa.int64())
    # The chunks share one dictionary.
    return Cases(arrays.to_numpy(indexes), encoded.chunks[-1].dictionary if len(encoded) else arrays.texts([]))


def of_run(db: Database, run: Run, trial_of: str | None) -> Cases | None:
    """None if the unit is the row."""
    if trial_of is None or trial_of == INDEPENDENT:
        return None
    with db.read() as tx:
        fields, spans = datasets.version(tx, run.version_id).fields, blocks.spans(tx, run.version_id, run.selection)
    path = path_of(trial_of, fields)
    return coded(selected(stored_blocks(db, spans, fields, path.fields), run.selection), path, trial_of)


def tally(db: Database, execution_id: int, cases: Cases) -> Tally:
    """Of the results that an execution has so far."""
    found = Tally(cases)
    with db.read() as tx:
        ranges = results.ranges(tx, execution_id)
    for first, _ in ranges:
        with db.read() as tx:
            for piece in results.whole_pieces(tx, execution_id, [first]):
                found.add(piece)
    return found
