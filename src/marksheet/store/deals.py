"""Who has been dealt which row to label. A deal only spares people double work; no label depends on one."""

from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from marksheet.model.labels import Question
from marksheet.store.columns import now
from marksheet.store.database import Tx, add
from marksheet.store.tables import deals

KEPT_FOR = timedelta(minutes=10)


class Deal(NamedTuple):
    datapoint_id: str
    user_id: int | None
    skipped: bool


def _place(question: Question) -> dict[str, Any]:
    return {"dataset_id": question.dataset_id, "question": question.name, "series": question.key or ""}


def current(tx: Tx, question: Question) -> list[Deal]:
    """Oldest first. Deals that have run out are removed, and skips stay."""
    tx.execute(deals.delete().filter_by(**_place(question), skipped=False).where(deals.c.created_at < now() - KEPT_FOR))
    query = sa.select(*deals.c[*Deal._fields]).filter_by(**_place(question)).order_by(deals.c.id)
    return [Deal(*row) for row in tx.execute(query)]


def put(tx: Tx, question: Question, deal: Deal) -> None:
    own = {**_place(question), "datapoint_id": deal.datapoint_id, "user_id": deal.user_id}
    tx.execute(deals.delete().filter_by(**own))
    add(tx, deals, **own, skipped=deal.skipped)
