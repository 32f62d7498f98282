"""Watches, the state of each watched row, and the sums of each hour, which change together.

A writer first locks the link's row of `watch_links`, so a row is counted once however many servers there are.
"""

import zlib
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from marksheet.datasets.selection import lots
from marksheet.model.output_configs import Direction, OutputConfig
from marksheet.model.runs import Result
from marksheet.model.watches import LOTS, Hour, Scored, State, Sums, WatchedRow, WatchSettings
from marksheet.store.columns import now
from marksheet.store.database import Tx, insert_new, rows_among
from marksheet.store.tables import dataset_evaluators, watch_hours, watch_links, watched, watches

# So that the rows of a watch's sample are not those of a run's.
_SEED = 0x7761746368
_OLD = watched.c["datapoint_id", "started_at", "session", "state", "revision", "fingerprint", "results"]
_ONE = (watched.c.link_id == sa.bindparam("link"), watched.c.datapoint_id == sa.bindparam("row"))
_ROW = watched.c["datapoint_id", "started_at", "session", "state", "fingerprint", "results", "version"]


class Stored(NamedTuple):
    active: bool
    settings: WatchSettings
    user_id: int | None
    seen_at: datetime | None


class Outcome(NamedTuple):
    """What an evaluator in one state gave: by id, a row's results.

    `directions` are those that results name, and `version` is the number of the one whose rows were read.
    """

    fingerprint: str
    output: OutputConfig
    results: dict[str, list[Result]]
    directions: dict[str, Direction]
    version: int


def find(tx: Tx, dataset_id: int) -> Stored | None:
    row = tx.execute(sa.select(*watches.c[Stored._fields]).where(watches.c.dataset_id == dataset_id)).first()
    return Stored(*row) if row else None


def watched_datasets(tx: Tx) -> list[int]:
    """Those whose watch is on."""
    return list(tx.scalars(sa.select(watches.c.dataset_id).where(watches.c.active).order_by(watches.c.dataset_id)))


def save(tx: Tx, dataset_id: int, active: bool, settings: WatchSettings, user_id: int | None) -> None:
    values = {"active": active, "settings": settings, "user_id": user_id}
    if not tx.execute(watches.update().where(watches.c.dataset_id == dataset_id), values).rowcount:
        tx.execute(watches.insert(), {"dataset_id": dataset_id, **values})
    own = _links(dataset_id)
    tx.execute(watch_links.update().where(watch_links.c.link_id.in_(own)), {"problem": None, "retry_at": 0.0})


def lock(tx: Tx, link_id: int) -> None:
    tx.execute(sa.select(watch_links.c.link_id).where(watch_links.c.link_id == link_id).with_for_update())


class _Hours(dict[datetime, Hour]):
    """The hours of a locked link that a transaction changes."""

    def __init__(self, tx: Tx, link_id: int) -> None:
        self._tx, self._link_id = tx, link_id

    def _own(self, start: datetime) -> Any:
        return (watch_hours.c.link_id == self._link_id) & (watch_hours.c.start == start)

    def __missing__(self, start: datetime) -> Hour:
        self[start] = self._tx.scalar(sa.select(watch_hours.c.sums).where(self._own(start))) or Hour()
        return self[start]

    def of(self, started_at: datetime) -> Hour:
        return self[started_at.replace(minute=0, second=0, microsecond=0)]

    def count(self, sign: int, started_at: datetime, state: State) -> None:
        if state != "removed":
            _bump(self.of(started_at).states, state, sign)

    def take_back(self, old: sa.Row[Any]) -> dict[str, Any]:
        """Stop counting a row. Returns the values that clear its results."""
        self.count(-1, old.started_at, old.state)
        if old.fingerprint:
            self.score(-1, old, old.fingerprint, old.results)
        cleared = {"revision": old.revision + 1, "fingerprint": None, "results": None, "version": None}
        return {"link": self._link_id, "row": old.datapoint_id, **cleared}

    def score(self, sign: int, row: sa.Row[Any], fingerprint: str, results: Sequence[Result]) -> None:
        hour = self.of(row.started_at)
        scored = hour.scored.setdefault(fingerprint, Scored())
        scored.rows += sign
        scored.errors += sign * any(each.error is not None for each in results)
        for each in results:
            if each.score is not None or each.label is not None:
                _add(scored.series.setdefault(each.key or "", Sums()), each, row.session, sign)
        if not scored.rows:
            del hour.scored[fingerprint]

    def store(self) -> None:
        for start, hour in self.items():
            hour.revision += 1
            if hour.revision == 1:
                self._tx.execute(watch_hours.insert(), {"link_id": self._link_id, "start": start, "sums": hour})
            else:
                self._tx.execute(watch_hours.update().where(self._own(start)), {"sums": hour})


def _bump(counts: dict[Any, int], key: str, by: int) -> None:
    counts[key] = counts.get(key, 0) + by
    if not counts[key]:
        del counts[key]


def _add(sums: Sums, result: Result, session: object, sign: int) -> None:
    sums.scored += sign
    if result.label is not None:
        _bump(sums.labels, result.label, sign)
    if (score := result.score) is not None:
        sums.numbers += sign
        sums.fractions += sign * (score not in (0, 1))
        sums.sum += sign * score
        sums.squares += sign * score * score
        sums.in_sessions += sign * bool(session)
        lot = zlib.crc32(str(session or result.id).encode(errors="replace")) % LOTS
        count, total = sums.lots.pop(lot, (0, 0.0))
        if count + sign:
            sums.lots[lot] = count + sign, total + sign * score


def _known(tx: Tx, link_id: int, ids: Sequence[str]) -> dict[str, sa.Row[Any]]:
    query = sa.select(*_OLD).where(watched.c.link_id == link_id)
    return {row.datapoint_id: row for row in rows_among(tx, query, watched.c.datapoint_id, ids)}


def _started(row: Mapping[str, Any]) -> datetime:
    """A row that does not say when it began counts as of now."""
    try:
        return datetime.fromisoformat(row["started_at"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return now()


def offer(tx: Tx, dataset_id: int, rows: Sequence[Mapping[str, Any]]) -> None:
    """Have rows scored that are new or changed. A changed row loses its result, even while the watch is off."""
    if not rows or (watch := find(tx, dataset_id)) is None:
        return
    links, by_id, moment = dataset_evaluators.c, {row["id"]: row for row in rows}, now()
    ids, starts = list(by_id), list(map(_started, by_id.values()))
    drawn = (lots(ids, _SEED) / 2.0**64 + 0.5).tolist()
    query = sa.select(links.id, links.on_request).where(links.dataset_id == dataset_id).order_by(links.id)
    for link_id, on_request in tx.execute(query).all():
        tx.execute(insert_new(tx, watch_links), {"link_id": link_id, "lease_expires": 0.0, "retry_at": 0.0})
        lock(tx, link_id)
        known, changed, new, again = _known(tx, link_id, ids), _Hours(tx, link_id), [], []
        for (id_, row), started_at, lot in zip(by_id.items(), starts, drawn):
            values = {"started_at": started_at, "session": row.get("session"), "state": "waiting", "offered_at": moment}
            if old := known.get(id_):
                again.append(changed.take_back(old) | values)
            elif watch.active and not on_request:
                new.append({"link_id": link_id, "datapoint_id": id_, "lot": lot, "revision": 0, **values})
            else:
                continue
            changed.count(1, started_at, "waiting")
        if new:
            tx.execute(watched.insert(), new)
        if again:
            tx.execute(watched.update().where(*_ONE), again)
        changed.store()


def _links(dataset_id: int) -> Any:
    return sa.select(dataset_evaluators.c.id).where(dataset_evaluators.c.dataset_id == dataset_id)


def row_ids(tx: Tx, dataset_id: int, state: State | None = None) -> set[str]:
    query = sa.select(watched.c.datapoint_id).where(watched.c.link_id.in_(_links(dataset_id)))
    return set(tx.scalars(query.where(watched.c.state == state) if state else query))


def set_present(tx: Tx, dataset_id: int, ids: Sequence[str], present: Container[str]) -> None:
    """Of these rows, those that the dataset has lost stop counting, and those that it has again wait to be scored."""
    for link_id in sorted(tx.scalars(_links(dataset_id))):
        lock(tx, link_id)
        changed, moved, moment = _Hours(tx, link_id), [], now()
        for id_, old in _known(tx, link_id, ids).items():
            if (id_ in present) == (old.state == "removed"):
                state: State = "waiting" if id_ in present else "removed"
                moved.append(changed.take_back(old) | {"state": state, "offered_at": moment})
                changed.count(1, old.started_at, state)
        if moved:
            tx.execute(watched.update().where(*_ONE), moved)
        changed.store()


def scored_in(tx: Tx, dataset_id: int, version: int) -> set[str]:
    """The ids of the rows whose results rest on a version."""
    own = watched.c.link_id.in_(_links(dataset_id)), watched.c.version == version
    return set(tx.scalars(sa.select(watched.c.datapoint_id).where(*own)))


def versions_in_use(tx: Tx, dataset_id: int) -> set[int]:
    own = watched.c.link_id.in_(_links(dataset_id)), watched.c.version.is_not(None)
    return set(tx.scalars(sa.select(watched.c.version).where(*own).distinct()))


def move(tx: Tx, dataset_id: int, old: int, new: int, staying: Collection[str]) -> None:
    """Have the results that rest on one version rest on another, but for those of some rows."""
    own = watched.c.link_id.in_(_links(dataset_id)), watched.c.version == old
    query = sa.select(watched.c.link_id, watched.c.datapoint_id).where(*own)
    found = rows_among(tx, query, watched.c.datapoint_id, list(staying))
    back = [{"link": row.link_id, "row": row.datapoint_id} for row in found]
    tx.execute(watched.update().where(*own).values(version=new))
    if back:
        tx.execute(watched.update().where(*_ONE).values(version=old), back)


def _waiting(link_id: int) -> Any:
    return (watched.c.link_id == link_id) & (watched.c.state == "waiting")


def waiting(tx: Tx, link_id: int, limit: int, rate: float | None) -> dict[str, int]:
    """The next rows, with their revisions: the oldest or, of a sample at a `rate`, those with the lowest lots."""
    query = sa.select(watched.c.datapoint_id, watched.c.revision).where(_waiting(link_id)).limit(limit)
    query = query.order_by(watched.c.started_at) if rate is None else query.order_by(watched.c.lot)
    return {row.datapoint_id: row.revision for row in tx.execute(query.where(watched.c.lot <= (rate or 1.0)))}


def record(tx: Tx, link_id: int, revisions: Mapping[str, int], outcome: Outcome) -> None:
    """A row that has changed since it was read goes on waiting."""
    changed, done = _Hours(tx, link_id), []
    for id_, old in _known(tx, link_id, list(outcome.results)).items():
        if (old.state, old.revision) == ("waiting", revisions[id_]):
            results = outcome.results[id_]
            changed.count(-1, old.started_at, "waiting")
            changed.count(1, old.started_at, "done")
            changed.score(1, old, outcome.fingerprint, results)
            done.append({"link": link_id, "row": id_, "results": results, "version": outcome.version})
    for hour in changed.values():
        scored = hour.scored[outcome.fingerprint]
        scored.output = outcome.output
        for key, sums in scored.series.items():
            sums.direction = outcome.directions.get(key, sums.direction)
    if done:
        tx.execute(watched.update().where(*_ONE).values(state="done", fingerprint=outcome.fingerprint), done)
    changed.store()


def _leave(tx: Tx, link_id: int, which: Any, state: State | None) -> None:
    """Give waiting rows another state, or none."""
    change = watched.update().values(state=state) if state else watched.delete()
    changed = _Hours(tx, link_id)
    for started_at in tx.scalars(change.where(_waiting(link_id), which).returning(watched.c.started_at)).all():
        changed.count(-1, started_at, "waiting")
        if state:
            changed.count(1, started_at, state)
    changed.store()


def leave_unsampled(tx: Tx, link_id: int, rate: float) -> None:
    _leave(tx, link_id, watched.c.lot > rate, "unsampled")


def leave_over_budget(tx: Tx, link_id: int, offered_before: datetime) -> None:
    _leave(tx, link_id, watched.c.offered_at < offered_before, "over_budget")


def leave_removed(tx: Tx, link_id: int, ids: Sequence[str]) -> None:
    _leave(tx, link_id, watched.c.datapoint_id.in_(ids), None)


def forget(tx: Tx, dataset_id: int, before: datetime) -> None:
    """Drop the results of rows that began before a time. The sums of their hours stay."""
    for link_id in sorted(tx.scalars(_links(dataset_id))):
        lock(tx, link_id)
        _leave(tx, link_id, watched.c.started_at < before, None)
        tx.execute(watched.delete().where(watched.c.link_id == link_id, watched.c.started_at < before))


def _between(column: Any, since: datetime | None, until: datetime | None) -> list[Any]:
    return [*([column >= since] if since else []), *([column < until] if until else [])]


def hours(tx: Tx, link_id: int, since: datetime | None = None, until: datetime | None = None) -> dict[datetime, Hour]:
    query = sa.select(watch_hours.c.start, watch_hours.c.sums).where(watch_hours.c.link_id == link_id)
    query = query.where(*_between(watch_hours.c.start, since, until)).order_by(watch_hours.c.start)
    return {row.start: row.sums for row in tx.execute(query)}


def count_results(tx: Tx, link_id: int) -> int:
    """With those of pruned rows, which live on in their hours."""
    return sum(hour.states.get("done", 0) for hour in hours(tx, link_id).values())


def rows(
    tx: Tx, link_id: int, since: datetime | None = None, until: datetime | None = None, state: State = "done"
) -> Iterator[WatchedRow]:
    query = sa.select(*_ROW).where(watched.c.link_id == link_id, watched.c.state == state)
    query = query.where(*_between(watched.c.started_at, since, until)).order_by(watched.c.started_at)
    return (WatchedRow(*row) for row in tx.execute(query))


def of_row(tx: Tx, link_id: int, datapoint_id: str) -> WatchedRow | None:
    row = tx.execute(sa.select(*_ROW).where(*_ONE), {"link": link_id, "row": datapoint_id}).first()
    return WatchedRow(*row) if row else None
