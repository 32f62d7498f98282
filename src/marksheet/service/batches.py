"""What a cancel or a deletion owes to the batches that a run has sent, which go on without a worker."""

from collections.abc import Collection, Sequence

from marksheet.model.errors import Conflict
from marksheet.model.remedies import remedy
from marksheet.store import batches
from marksheet.store.database import Database


def check_none_await(run_ids: Sequence[int]) -> None:
    """Refuses to do away with runs whose batches could then be neither stopped nor collected."""
    if run_ids:
        which = f"Run {run_ids[0]} has" if len(run_ids) == 1 else f"Runs {', '.join(map(str, run_ids))} have"
        raise Conflict(
            f"{which} batches at a provider, which would go on and be billed. First cancel "
            f"{'it' if len(run_ids) == 1 else 'them'}, or collect the replies with {remedy('resume', run_ids[0])}."
        )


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
