"""Who is scoring for a watched link, what holds it up, and what it has spent in a day."""

import secrets
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from marksheet.model.judges import Usage
from marksheet.store import calls, leases, watches
from marksheet.store import tables as t
from marksheet.store.columns import now
from marksheet.store.database import Database, Tx, clock

SEEN_EVERY = timedelta(seconds=20)
_LINK = t.watch_links.c


class Lease(NamedTuple):
    dataset_id: int
    link_id: int
    token: str


def claim(db: Database, dataset_id: int | None = None) -> list[Lease]:
    """Take the links that have rows waiting and no worker. With a dataset, only its links, and paused ones too."""
    unseen = t.watches.c.active, t.watches.c.seen_at.is_(None) | (t.watches.c.seen_at < now() - SEEN_EVERY)
    has_rows = sa.exists().where(t.watched.c.link_id == _LINK.link_id, t.watched.c.state == "waiting")
    with db.read() as tx:
        query = (
            sa.select(t.watches.c.dataset_id, *_LINK["link_id", "lease_token", "lease_holder"])
            .add_columns(_LINK.lease_expires - clock(tx))
            .join_from(t.watch_links, t.dataset_evaluators)
            .join(t.watches, t.watches.c.dataset_id == t.dataset_evaluators.c.dataset_id)
            .where(t.watches.c.active, has_rows)
            .where(_LINK.retry_at <= clock(tx) if dataset_id is None else t.watches.c.dataset_id == dataset_id)
        )
        free = [row for row in tx.execute(query) if leases.is_lost(row.lease_holder, row[-1])]
        announce = dataset_id is None and tx.scalar(sa.select(sa.exists().where(*unseen)))
    if announce:
        with db.append() as tx:
            tx.execute(t.watches.update().where(*unseen), {"seen_at": now()})
    taken = []
    for row in free:
        lease = Lease(row.dataset_id, row.link_id, secrets.token_hex(16))
        same = _LINK.link_id == row.link_id, _LINK.lease_token.is_not_distinct_from(row.lease_token)
        with db.append() as tx:
            take = t.watch_links.update().where(*same).values(lease_expires=clock(tx) + leases.LEASE_SECONDS)
            if tx.execute(take.values(lease_token=lease.token, lease_holder=leases.holder_name(None))).rowcount:
                taken.append(lease)
    return taken


def _change(tx: Tx, lease: Lease, **values: Any) -> bool:
    held = _LINK.link_id == lease.link_id, _LINK.lease_token == lease.token
    return bool(tx.execute(t.watch_links.update().where(*held).values(**values)).rowcount)


def renew(tx: Tx, lease: Lease) -> bool:
    """Extend a lease, if it is still held. The link stays locked until the transaction ends."""
    return _change(tx, lease, lease_expires=clock(tx) + leases.LEASE_SECONDS)


def release(tx: Tx, lease: Lease, problem: str | None, pause: float) -> None:
    _change(tx, lease, **leases.RELEASED, problem=problem, retry_at=clock(tx) + pause)


def report(tx: Tx, lease: Lease, problem: str | None) -> None:
    _change(tx, lease, problem=problem)


def problem(tx: Tx, link_id: int) -> str | None:
    found: str | None = tx.scalar(sa.select(_LINK.problem).where(_LINK.link_id == link_id))
    return found


def _key(dataset_id: int, day: date) -> str:
    return f"watch/{dataset_id}/{day}/"


def spent(tx: Tx, dataset_id: int, day: date) -> dict[int, Usage]:
    """By link, with those that have been detached since."""
    query = sa.select(t.ledger.c.key, t.ledger.c.usage).where(t.ledger.c.key.startswith(_key(dataset_id, day)))
    found = tx.execute(query.where(t.ledger.c.execution_id.is_(None)))
    return {int(key.rpartition("/")[2]): usage for key, usage in found}


def spend(tx: Tx, lease: Lease, day: date, payer: calls.Payer, more: Usage, answers: Mapping[str, Any]) -> None:
    """A link has one entry in the ledger for each day. Calls are paid for, so the lease need not be held."""
    watches.lock(tx, lease.link_id)
    calls.remember(tx, answers)
    calls.record_more(tx, f"{_key(lease.dataset_id, day)}{lease.link_id}", payer, more)
