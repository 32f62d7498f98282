"""What a cancel owes to the batches that a run has sent, which go on without a worker."""

from collections.abc import Collection

from marksheet.model.errors import Conflict
from marksheet.store import batches
from marksheet.store.database import Database


def cancel_batches(db: Database, execution_ids: Collection[int]) -> None:
    """Comes after the steps' own cancel has been committed, so that they send no more. It can be repeated."""
    with db.read() as tx:
        if not (sent := batches.open_in(tx, execution_ids)):
            return
    from marksheet.llm.batching.courier import cancel
    from marksheet.llm.scheduler import start

    asked = [start(cancel(db, batch)) for batch in sent]
    if problems := [problem for each in asked if (problem := each.result())]:
        raise Conflict(" ".join(["The run is stopped, but not all of its batches are.", *problems]))
