"""The forms that were sent, each with its answer once it has one."""

from datetime import timedelta

import sqlalchemy as sa

from marksheet.store.columns import now
from marksheet.store.database import Tx, insert_new
from marksheet.store.tables import submissions

# As long as a session, after which its forms are refused anyway.
_LIFE = timedelta(days=14)


def claim(tx: Tx, form: str, key: str) -> bool:
    """Whether this is the first sending. A form's earlier contents are forgotten, so that it can go back to them."""
    earlier = (submissions.c.form == form) & (submissions.c.key != key) & submissions.c.answer.is_not(None)
    tx.execute(submissions.delete().where(earlier | (submissions.c.created_at < now() - _LIFE)))
    return tx.scalar(insert_new(tx, submissions).values(key=key, form=form).returning(submissions.c.key)) is not None


def find(tx: Tx, key: str) -> tuple[bool, bytes | None]:
    """Whether it is claimed, and its answer."""
    row = tx.execute(sa.select(submissions.c.answer).where(submissions.c.key == key)).first()
    return row is not None, row[0] if row else None


def finish(tx: Tx, key: str, answer: bytes) -> None:
    tx.execute(submissions.update().where(submissions.c.key == key), {"answer": answer})


def release(tx: Tx, key: str) -> None:
    tx.execute(submissions.delete().where(submissions.c.key == key))
