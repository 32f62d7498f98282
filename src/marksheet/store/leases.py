"""Who is working on a run. Each change of state is one statement, guarded by the lease's token."""

import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from marksheet.model.errors import InvalidInput, shown
from marksheet.store.database import Database, Tx, clock
from marksheet.store.tables import executions, runs

RELEASED = {"lease_token": None, "lease_holder": None, "lease_expires": 0.0}
_GROUP = sa.func.coalesce(runs.c.group_id, runs.c.id)
# A lease must outlast the gap between heartbeats, or workers would take runs from each other without end.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 2, 86_400


def _lease_seconds() -> float:
    text = os.environ.get("MARKSHEET_LEASE_SECONDS") or "15"
    with suppress(ValueError):
        if _SHORTEST_SECONDS <= float(text) <= _LONGEST_SECONDS:
            return float(text)
    raise InvalidInput(
        f"MARKSHEET_LEASE_SECONDS is {shown(text)}. Give a number from {_SHORTEST_SECONDS} to {_LONGEST_SECONDS:,}."
    )


LEASE_SECONDS = _lease_seconds()


class Lease(NamedTuple):
    """`group_id` is the run's own id, if it is not one of several variants."""

    run_id: int
    token: str
    group_id: int


@cache
def _machine() -> str:
    """Names the place in which process ids mean the same thing. Cloned machines may share a host name."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()


def _has_died(holder: str) -> bool:
    """A worker on this machine is known to be lost at once, without waiting for its lease to end."""
    machine, _, pid = holder.rpartition("/")
    if machine != _machine() or int(pid) == os.getpid():
        return False
    import psutil

    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def is_lost(holder: str | None, seconds_left: float) -> bool:
    return seconds_left <= 0 or (holder is not None and _has_died(holder))


def seconds_left(tx: Tx) -> Any:
    return runs.c.lease_expires - clock(tx)


def group_of(tx: Tx, run_id: int) -> int:
    return tx.scalar(sa.select(_GROUP).where(runs.c.id == run_id)) or run_id


def holder_name(pid: int | None) -> str:
    return f"{_machine()}/{pid or os.getpid()}"


def grant(tx: Tx, run_id: int, pid: int | None = None) -> Lease:
    """Give a run to a process of this machine. Whoever held it before can write no more."""
    token = secrets.token_hex(16)
    values = {"reason": None, "lease_token": token, "lease_holder": holder_name(pid)}
    tx.execute(runs.update().where(runs.c.id == run_id).values(lease_expires=clock(tx) + LEASE_SECONDS, **values))
    return Lease(run_id, token, group_of(tx, run_id))


def shared_elsewhere(tx: Tx, run_ids: Sequence[int], pid: int | None = None) -> list[int]:
    """The other variants that share a cap with these runs, and that another process is working on.

    A cap holds by reservations in one process's memory, so all who spend under it must be in that process.
    """
    query = sa.select(*runs.c["id", "spending", "lease_holder"], seconds_left(tx)).where(
        runs.c.group_id.in_(sa.select(runs.c.group_id).where(runs.c.id.in_(run_ids)).correlate(None)),
        runs.c.id.not_in(run_ids),
        runs.c.status == "running",
        runs.c.lease_holder != holder_name(pid),
    )
    return [
        row.id
        for row in tx.execute(query.order_by(runs.c.id))
        if (row.spending.max_calls, row.spending.max_cost) != (None, None) and not is_lost(row.lease_holder, row[-1])
    ]


def enqueue(tx: Tx, run_id: int) -> None:
    """Leave a run for any worker. It counts as running for a lease's length, and as lost if none comes."""
    tx.execute(
        runs.update().where(runs.c.id == run_id).values({**RELEASED, "lease_expires": clock(tx) + LEASE_SECONDS})
    )


def _unfinished(served_only: bool) -> list[Any]:
    confined = runs.c.confined.is_(True) | ~sa.exists().where(executions.c.run_id == runs.c.id, ~executions.c.confined)
    return [runs.c.status == "running", *([confined] if served_only else [])]


def keep_queued(db: Database, served_only: bool) -> None:
    """Said by a worker that is too busy to claim: the queued runs that it could take are not lost."""
    due = sa.and_(runs.c.lease_holder.is_(None), *_unfinished(served_only))
    with db.append() as tx:
        tx.execute(runs.update().where(due).values(lease_expires=clock(tx) + LEASE_SECONDS))


def unclaimed(tx: Tx, served_only: bool = False) -> dict[int, list[int]]:
    """The runs that this process may take, by group, each under the id of its first such run."""
    query = sa.select(runs.c.id, _GROUP, runs.c.lease_holder, seconds_left(tx)).where(*_unfinished(served_only))
    groups = defaultdict(list)
    for id_, group_id, holder, left in tx.execute(query.order_by(runs.c.id)).all():
        if holder is None or is_lost(holder, left):
            groups[group_id].append(id_)
    return {ids[0]: ids for ids in groups.values() if not shared_elsewhere(tx, ids)}


def claim(db: Database, served_only: bool) -> list[Lease]:
    """Take the oldest run that has no worker, with its variants. Workers pass over each other's choice.

    A server takes only runs whose code is confined.
    """
    with db.read() as tx:
        if not (candidates := unclaimed(tx, served_only)):
            return []
    with db.append() as tx:
        free = sa.select(runs.c.id).where(runs.c.id.in_(candidates)).order_by(runs.c.id).limit(1)
        first = tx.scalar(free.with_for_update(skip_locked=True))
        return [grant(tx, run_id) for run_id in unclaimed(tx, served_only).get(first or 0, [])]


def held(lease: Lease) -> Any:
    return sa.and_(runs.c.id == lease.run_id, runs.c.lease_token == lease.token, runs.c.status == "running")


def renew(tx: Tx, lease: Lease, seconds_worked: float | None = None) -> bool:
    """Extend a lease, if it is still held. The run's row stays locked until the transaction ends."""
    worked = {} if seconds_worked is None else {"seconds_worked": seconds_worked}
    renewal = runs.update().where(held(lease)).values(lease_expires=clock(tx) + LEASE_SECONDS, **worked)
    return bool(tx.execute(renewal).rowcount)


def hand_back(tx: Tx, lease: Lease, reason: str | None = None) -> None:
    tx.execute(runs.update().where(held(lease)), {**RELEASED, "reason": reason})
