"""Moves quiet traces from the inbox into rows.

One commit writes the rows and takes their spans out of the inbox, so a span is always in just one of the two. Any
number of processes may assemble at once: one that finds its parcels changed writes nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from marksheet.datasets.otel import rows
from marksheet.datasets.otel.spans import Span
from marksheet.engine.ingest import growing
from marksheet.engine.traffic import parcels
from marksheet.engine.traffic.routing import route
from marksheet.model import limits
from marksheet.model.errors import StoreError
from marksheet.store import traffic
from marksheet.store.database import Database, Tx

# A root ends last, so little follows it. Without one, the next of an SDK's batches, 5 s apart, may bring it.
QUIET_SECONDS, ROOTLESS_QUIET_SECONDS = 1.0, 7.0
# A trace that never goes quiet is written this often.
LONGEST_SECONDS = 600.0
# How long log records wait for a span of their trace, which sampling may have dropped.
LOG_SECONDS = 900.0
_ROUND_BYTES = 4 * limits.MB
log = logging.getLogger(__name__)

_Rows = dict[str, dict[str, Any]]


@dataclass(slots=True)
class _Waiting:
    first: float
    last: float = 0.0
    size: int = 0
    has_root: bool = False
    parcels: list[traffic.Listed] = field(default_factory=list)

    def is_due(self, now: float) -> bool:
        quiet = QUIET_SECONDS if self.has_root else ROOTLESS_QUIET_SECONDS
        # A clock that was set back must not hold a trace up.
        return abs(now - self.last) >= quiet or now - self.first >= LONGEST_SECONDS


def assemble(db: Database, ahead: float = 0.0) -> bool:
    """Write the oldest of the traces that are quiet, or would be `ahead` seconds on. Returns whether more are due."""
    with db.read() as tx:
        now = traffic.now(tx) + ahead
        due, lapsed = _survey(tx, now)
    if lapsed:
        with db.write() as tx:
            traffic.delete(tx, lapsed)
    chosen, size = dict[str, _Waiting](), 0
    for id_, trace in due.items():
        if size >= _ROUND_BYTES:
            break
        chosen[id_], size = trace, size + trace.size
    return bool(chosen) and _write_some(db, chosen) < len(due)


def _survey(tx: Tx, now: float) -> tuple[dict[str, _Waiting], list[int]]:
    """The traces that are due, oldest first, and the parcels of log records that have waited in vain."""
    waiting, lapsed = dict[str, _Waiting](), []
    for parcel in sorted(traffic.listed(tx), key=lambda each: each.aside):
        shares = parcels.shares(parcel.contents)
        if parcel.aside and now - parcel.received > LOG_SECONDS and waiting.keys().isdisjoint(shares):
            lapsed += [] if any(share.has_spans for share in shares.values()) else [parcel.id]
        for id_, share in shares.items():
            if (trace := waiting.get(id_)) is None:
                if parcel.aside:
                    continue
                trace = waiting[id_] = _Waiting(parcel.received)
            trace.last, trace.size = max(trace.last, parcel.received), trace.size + share.size
            trace.has_root |= share.has_root
            trace.parcels.append(parcel)
    return {id_: trace for id_, trace in waiting.items() if trace.is_due(now)}, lapsed


def _write_some(db: Database, chosen: dict[str, _Waiting]) -> int:
    """Returns how many. A trace that can make no row is found by halving and put aside, to hold up no other."""
    try:
        _write(db, chosen)
    except StoreError:
        raise
    except Exception:
        if len(items := list(chosen.items())) > 1:
            return _write_some(db, dict(items[: len(items) // 2]))
        log.exception(
            "The trace %s cannot become a row. Its spans are kept, and tried again at the next start.", *chosen
        )
        _write(db, chosen, aside=True)
    return len(chosen)


def _write(db: Database, chosen: Mapping[str, _Waiting], aside: bool = False) -> None:
    listed = {parcel.id: parcel for trace in chosen.values() for parcel in trace.parcels}
    sizes = {id_: parcel.size for id_, parcel in listed.items()}
    spans, partly = defaultdict[str, list[Span]](list), []
    with db.read() as tx:
        if traffic.sizes(tx, listed) != sizes:
            return
        for parcel_id, data in traffic.data(tx, listed):
            own = parcels.by_trace(data)
            for id_ in (id_ for id_ in own if id_ in chosen):
                spans[id_] += parcels.spans_in(own[id_])
            partly += [] if own.keys() <= chosen.keys() else [parcel_id]
    # Nearly every trace is new, so rows are made before the lock is taken, and again only for those that are not.
    made = {id_: {} if aside else _rows(own, {}) for id_, own in spans.items()}
    with db.write() as tx:
        if traffic.sizes(tx, listed) != sizes:
            return
        if not aside:
            _put(tx, spans, made)
        if rowless := [span for id_, own in made.items() if not own for span in spans[id_]]:
            traffic.add(tx, *parcels.pack(rowless), aside=True)
        traffic.delete(tx, listed.keys() - partly)
        for parcel_id in partly:
            [(_, data)] = traffic.data(tx, [parcel_id])
            traffic.shrink(tx, parcel_id, *parcels.without(parcels.Parcel(listed[parcel_id].contents, data), chosen))


def _rows(new: list[Span], held: _Rows) -> _Rows:
    routed = route(new, {name: _spans_in(row) for name, row in held.items()})
    return {name: rows.row(spans) for name, spans in routed.items()}


def _spans_in(row: dict[str, Any]) -> list[Span]:
    """Empty if someone has taken the spans out of the row, or written over them."""
    try:
        return rows.spans_of(row)
    except (KeyError, TypeError, AttributeError, msgspec.ValidationError):
        return []


def _corrections(row: dict[str, Any]) -> dict[str, Any]:
    """The fields in which a stored row differs from what its spans say, which are people's work."""
    spans = _spans_in(row)
    read = msgspec.json.decode(msgspec.json.encode(rows.row(spans))) if spans else {}
    return {key: value for key, value in row.items() if key != "spans" and value != read.get(key)}


def _put(tx: Tx, spans: Mapping[str, list[Span]], made: dict[str, _Rows]) -> None:
    """Store the rows, having brought `made` up to date with the spans that their traces have in rows already."""
    receivers, held = traffic.receivers(tx), defaultdict[str, _Rows](dict)
    for name, dataset_id in receivers.items():
        for id_, row in growing.held(tx, dataset_id, list(spans)).items():
            held[id_][name] = row
    made |= {id_: _rows(spans[id_], own) for id_, own in held.items()}
    changed, replaced = defaultdict[str, list[dict[str, Any]]](list), defaultdict[str, list[str]](list)
    for id_, own in made.items():
        before, carried = held.get(id_, {}), dict[str, Any]()
        for name, old in before.items():
            if name not in own and _spans_in(old):
                replaced[name].append(id_)
                carried |= _corrections(old)
        for name, row in own.items():
            if name not in before:
                changed[name].append(row | carried)
            elif carried or rows.spans_of(row) != _spans_in(before[name]):
                changed[name].append(row | carried | _corrections(before[name]))
            # The first row is the one that took in the spans of those that it replaces.
            carried = {}
    for name, ids in replaced.items():
        growing.remove(tx, receivers[name], ids)
    for name, own_rows in changed.items():
        growing.put(tx, receivers.get(name) or traffic.create(tx, name), own_rows)
