"""Chooses the process that works on a run: this one, its background worker, or whichever claims it."""

from collections.abc import Callable
from functools import partial

from marksheet.engine.runs.background import BackgroundWorker
from marksheet.engine.runs.worker import RUNS_AT_ONCE, Worker
from marksheet.model.work import WorkOptions
from marksheet.store import leases
from marksheet.store.database import Database, Tx


class Dispatcher:
    def __init__(self, db: Database, options: WorkOptions) -> None:
        self._db, self.options, self.worker = db, options, Worker(db, options)
        self.working = True
        self._background: BackgroundWorker | None = None

    def assign(self, tx: Tx, run_id: int, background: bool, served: bool) -> Callable[[], None]:
        """Lease a run, inside the store's write lock. Call the result once the transaction has committed."""
        # A server leaves a run to the others that may share its database, unless it is idle itself.
        if served and (not self.working or self.worker.load >= (RUNS_AT_ONCE if self._db.is_sqlite else 1)):
            leases.enqueue(tx, run_id)
            return lambda: None
        if served or not background:
            return partial(self.worker.take, leases.grant(tx, run_id))
        if self._background is None or not self._background.reserve():
            self._background = BackgroundWorker(self._db.url, self.options)
        return partial(self._background.hand_over, *leases.grant(tx, run_id, self._background.pid))

    def close(self) -> None:
        if self._background:
            self._background.dismiss()
        self.worker.close()
