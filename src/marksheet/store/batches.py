"""The batches of calls that steps have sent to providers. A provider keeps the replies, so they are not here."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from marksheet.store.columns import now
from marksheet.store.database import Tx, add
from marksheet.store.tables import batches, executions, runs

# "open" awaits its results, and "counted" has them in the ledger.
State = Literal["open", "cancelled", "counted"]
# Providers end a batch a day after they take it, and sending one can take a while.
_LONGEST_LIFE = timedelta(hours=26)


class Batch(NamedTuple):
    """It is stored before it is sent, and has a `provider_id` once that is known. `calls` are positions by key.

    It was `missed` if a step has stopped because its provider did not know of it.
    """

    id: int
    created_at: datetime
    execution_id: int
    token: str
    model: str
    provider_id: str | None
    state: State
    calls: dict[str, int]
    presumed_cost: float
    missed: bool


def _matching(tx: Tx, *where: Any) -> list[Batch]:
    return [Batch(*row) for row in tx.execute(sa.select(*batches.c[Batch._fields]).where(*where).order_by("id"))]


def of_step(tx: Tx, execution_id: int) -> list[Batch]:
    return _matching(tx, batches.c.execution_id == execution_id)


def of_others(tx: Tx, execution_id: int, model: str) -> list[Batch]:
    """Those that other steps have sent to a model, and have not collected."""
    sent = batches.c.state != "counted", batches.c.provider_id.is_not(None)
    return _matching(tx, batches.c.execution_id != execution_id, batches.c.model == model, *sent)


def open_in(tx: Tx, execution_ids: Collection[int]) -> list[Batch]:
    return _matching(tx, batches.c.execution_id.in_(execution_ids), batches.c.state == "open")


def runs_awaiting(tx: Tx, dataset_id: int | None = None, link_ids: Collection[int] | None = None) -> list[int]:
    """The runs, of a dataset or for some links, that have a batch on which a provider may still be working."""
    going_on = batches.c.state == "open", ~batches.c.missed, batches.c.created_at > now() - _LONGEST_LIFE
    query = sa.select(runs.c.id).distinct().select_from(batches.join(executions).join(runs)).where(*going_on)
    if dataset_id is not None:
        query = query.where(runs.c.dataset_id == dataset_id)
    if link_ids is not None:
        query = query.where(executions.c.link_id.in_(link_ids))
    return list(tx.scalars(query.order_by(runs.c.id)))


def is_cancelled(tx: Tx, execution_id: int) -> bool:
    return bool(tx.scalar(sa.select(executions.c.status == "cancelled").where(executions.c.id == execution_id)))


def provider_ids(tx: Tx) -> set[str]:
    return set(tx.scalars(sa.select(batches.c.provider_id).where(batches.c.provider_id.is_not(None))))


def intend(
    tx: Tx, execution_id: int, last_known: int, token: str, model: str, calls: dict[str, int], presumed_cost: float
) -> Batch | None:
    """None if the step has stopped, or if another worker has stored a batch that the caller does not know of."""
    status = sa.select(executions.c.status).where(executions.c.id == execution_id).with_for_update(key_share=True)
    newer = batches.c.execution_id == execution_id, batches.c.id > last_known, batches.c.token != token
    if tx.scalar(status) != "running" or tx.scalar(sa.select(sa.exists().where(*newer))):
        return None
    if not _matching(tx, batches.c.token == token):
        values = {"token": token, "model": model, "calls": calls, "presumed_cost": presumed_cost}
        add(tx, batches, execution_id=execution_id, state="open", missed=False, **values)
    return _matching(tx, batches.c.token == token)[0]


def identify(tx: Tx, id_: int, provider_id: str) -> None:
    tx.execute(batches.update().where(batches.c.id == id_), {"provider_id": provider_id, "missed": False})


def miss(tx: Tx, id_: int) -> None:
    tx.execute(batches.update().where(batches.c.id == id_), {"missed": True})


def mark(tx: Tx, id_: int, state: State) -> State | None:
    """Returns the state that it had. One that is counted stays so."""
    before: State | None = tx.scalar(sa.select(batches.c.state).where(batches.c.id == id_).with_for_update())
    if before != "counted":
        tx.execute(batches.update().where(batches.c.id == id_), {"state": state, "missed": False})
    return before


def drop(tx: Tx, id_: int) -> None:
    tx.execute(batches.delete().where(batches.c.id == id_))


def forget_rows(tx: Tx, execution_id: int, positions: Collection[int]) -> None:
    """So that these rows are asked about anew, and do not get the same replies again."""
    for batch in _matching(tx, batches.c.execution_id == execution_id, batches.c.state == "counted"):
        kept = {key: position for key, position in batch.calls.items() if position not in positions}
        tx.execute(batches.update().where(batches.c.id == batch.id), {"calls": kept})
