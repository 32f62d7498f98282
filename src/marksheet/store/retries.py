"""Errors that are being retried. They are kept aside, so that those which a stop leaves untried can be put back."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray

from marksheet.datasets import arrays, pieces
from marksheet.model.totals import Totals
from marksheet.stats import totals as running_totals
from marksheet.store import batches, results
from marksheet.store.database import Tx, add
from marksheet.store.tables import retried_errors


def set_aside(tx: Tx, execution_id: int, complete: bool) -> None:
    """If the results are `complete`, the errors of earlier retries are out of date."""
    if complete:
        tx.execute(retried_errors.delete().where(retried_errors.c.execution_id == execution_id))
    positions: set[int] = set()
    for first, _ in results.ranges(tx, execution_id):
        (table,) = results.whole_pieces(tx, execution_id, [first])
        if len(failed := np.flatnonzero(arrays.valid(table["error"]))):
            add(tx, retried_errors, execution_id=execution_id, data=pieces.dump(arrays.take(table, failed)))
            positions.update(arrays.to_numpy(table["position"])[failed].tolist())
    batches.forget_rows(tx, execution_id, positions)


def _kept(tx: Tx, execution_id: int) -> list[int]:
    query = sa.select(retried_errors.c.id).where(retried_errors.c.execution_id == execution_id)
    return list(tx.scalars(query.order_by(retried_errors.c.id.desc())))


def untried(tx: Tx, execution_id: int, finished: NDArray[np.bool_]) -> Iterator[pa.Table]:
    """The latest error of each row that has no result now. Those rows are marked in `finished`."""
    for id_ in _kept(tx, execution_id):
        if (data := tx.scalar(sa.select(retried_errors.c.data).where(retried_errors.c.id == id_))) is not None:
            table = pieces.load(data)
            positions = arrays.to_numpy(table["position"])
            if len(missing := np.flatnonzero(~finished[positions])):
                yield arrays.take(table, missing)
            finished[positions] = True


def put_back(tx: Tx, execution_id: int, rows: int, totals: Totals) -> int:
    """Make the untried errors results again, add them to `totals`, and return how many they are."""
    if not _kept(tx, execution_id):
        return 0
    finished, before = np.zeros(rows, np.bool_), totals.errors
    for first, _ in results.ranges(tx, execution_id):
        (table,) = results.pieces(tx, execution_id, [first])
        finished[arrays.to_numpy(table["position"])] = True
    for table in untried(tx, execution_id, finished):
        running_totals.add(totals, table)
        results.add(tx, execution_id, results.Piece.of(table))
    return totals.errors - before


def noted(reason: str, untried_errors: int) -> str:
    return f"{reason} Errors that were not retried: {untried_errors:,}." if untried_errors else reason
