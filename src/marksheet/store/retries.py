"""Errors that are being retried. They are kept aside, so that those which a cap leaves untried can be put back."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray

from marksheet.datasets import arrays, pieces
from marksheet.store import results
from marksheet.store.database import Database, Tx, add
from marksheet.store.tables import retried_errors


def set_aside(tx: Tx, execution_id: int) -> None:
    for first, _ in results.ranges(tx, execution_id):
        (table,) = results.pieces(tx, execution_id, [first])
        if len(failed := np.flatnonzero(arrays.valid(table["error"]))):
            add(tx, retried_errors, execution_id=execution_id, data=pieces.dump(arrays.take(table, failed)))


def untried(db: Database, execution_id: int, finished: NDArray[np.bool_]) -> Iterator[pa.Table]:
    """The latest error of each row that has no result now. Those rows are marked in `finished`."""
    query = sa.select(retried_errors.c.id).where(retried_errors.c.execution_id == execution_id)
    with db.read() as tx:
        ids = tx.scalars(query.order_by(retried_errors.c.id.desc())).all()
    for id_ in ids:
        with db.read() as tx:
            data = tx.scalar(sa.select(retried_errors.c.data).where(retried_errors.c.id == id_))
        if data is not None:
            table = pieces.load(data)
            positions = arrays.to_numpy(table["position"])
            yield arrays.take(table, np.flatnonzero(~finished[positions]))
            finished[positions] = True
