"""Checks an edit: that it is well formed, and that it undoes nothing that was saved since its author looked."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from marksheet.datasets.rows import ABSENT
from marksheet.engine.ingest.editing import changes_by_id, same
from marksheet.model import limits
from marksheet.model.datasets import DatasetVersion, RowChange, Selection
from marksheet.model.errors import Conflict, InvalidInput, shown
from marksheet.store import blocks, locating, slices
from marksheet.store.database import Tx


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth, level = depth + 1, [own for each in level for own in (each.values() if type(each) is dict else each)]
    return depth


def checked(changes: Sequence[RowChange]) -> list[RowChange]:
    """With their values as JSON gives them, within the limits of an imported row."""
    found: dict[str, RowChange] = {}
    for change in changes:
        place = f"The change of row {shown(change.id)}"
        try:
            fields = msgspec.json.decode(encoded := msgspec.json.encode(change.fields))
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput(f"{place} is not JSON: {error}.") from None
        if len(encoded) > limits.ROW_BYTES or _depth(fields) > limits.NESTING:
            most = f"{limits.ROW_BYTES // limits.MB} MB or {limits.NESTING} levels"
            raise InvalidInput(f"{place} has over {most}. Make it smaller.")
        if both := [name for name in change.unset if name in fields]:
            raise InvalidInput(f"{place} both sets and unsets {shown(both[0])}. Do one of the two.")
        if change.id in found:
            raise InvalidInput(f"{place} is given twice. Put its fields in one change.")
        found[change.id] = RowChange(change.id, fields, change.unset)
    return list(found.values())


def _rows(tx: Tx, version: DatasetVersion, ids: Collection[str]) -> dict[str, dict[str, Any]]:
    spans = [span for span in blocks.spans(tx, version.id, Selection()) if not span.is_repeat]
    return locating.objects_by_id(tx, spans, ids)


def check(
    tx: Tx, seen: DatasetVersion, current: DatasetVersion, changes: Sequence[RowChange], removed: Collection[str]
) -> None:
    if seen.id == current.id:
        return
    wanted = changes_by_id(changes, removed)
    before, now = _rows(tx, seen, wanted), _rows(tx, current, wanted)
    # After an import, a number may be that of another row.
    ids_hold = slices.share_ids(tx, seen, current)
    for id_, fields in wanted.items():
        since = f"since version {seen.number}, so nothing was saved. Look at version {current.number} first."
        if id_ in before and id_ not in now:
            raise Conflict(f"Row {shown(id_)} was removed {since}")
        old, new = before.get(id_, {}), now.get(id_, {})
        for name in old | new:
            if same(old.get(name, ABSENT), value := new.get(name, ABSENT)):
                continue
            if fields is None or not ids_hold or not same(fields.get(name, value), value):
                raise Conflict(f"The field {shown(name)} of row {shown(id_)} has changed {since}")
