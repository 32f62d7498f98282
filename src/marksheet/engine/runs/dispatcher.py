"""Chooses the process that works on a run: this one, its background worker, or whichever claims it."""

from collections.abc import Callable, Sequence
from functools import partial

from marksheet.engine.runs.background import BackgroundWorker
from marksheet.engine.runs.worker import RUNS_AT_ONCE, Worker
from marksheet.model.errors import Conflict
from marksheet.model.work import WorkOptions
from marksheet.store import leases
from marksheet.store.database import Database, Tx


class Dispatcher:
    def __init__(self, db: Database, options: WorkOptions, referee: str) -> None:
        self._db, self.options, self._referee = db, options, referee
        self.worker = Worker(db, options, referee)
        self.working = True
        self._background: BackgroundWorker | None = None

    def assign(self, tx: Tx, run_ids: Sequence[int], background: bool, served: bool) -> Callable[[], None]:
        """Lease runs to one process, inside the store's write lock. Call the result once the transaction commits."""
        # A server leaves a run to the others that may share its database, unless it is idle itself.
        busy = not self.working or self.worker.load >= (RUNS_AT_ONCE if self._db.is_sqlite else 1)
        if served and (busy or leases.shared_elsewhere(tx, run_ids)):
            for run_id in run_ids:
                leases.enqueue(tx, run_id)
            return lambda: None
        take, pid = self.worker.take, None
        if background and not served:
            if self._background is None or not self._background.reserve():
                self._background = BackgroundWorker(self._db.url, self.options, self._referee)
            take, pid = self._background.take, self._background.pid
        if others := leases.shared_elsewhere(tx, run_ids, pid):
            raise Conflict(
                f"Another process is working on run {others[0]}, whose caps are for all of its variants together. "
                "Wait for that run to end, or cancel it."
            )
        return partial(take, [leases.grant(tx, run_id, pid) for run_id in run_ids])

    def close(self) -> None:
        if self._background:
            self._background.dismiss()
        self.worker.close()
