"""Runs that this process is working on, each in a thread."""

import logging
import threading
from contextlib import suppress

from marksheet.engine.coordinator import drive
from marksheet.model.errors import MarksheetError, StoreError
from marksheet.store import leases
from marksheet.store.database import Database


class Worker:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._stop = threading.Event()
        self._ended: dict[leases.Lease, threading.Event] = {}
        self._failures: dict[int, StoreError] = {}

    def take(self, lease: leases.Lease) -> None:
        self._failures.pop(lease.run_id, None)
        self._ended[lease] = threading.Event()
        threading.Thread(target=self._work, args=[lease], name=f"marksheet-run-{lease.run_id}", daemon=True).start()

    def _work(self, lease: leases.Lease) -> None:
        reason = "It was interrupted."
        try:
            drive(self._db, lease, self._stop)
        except (MarksheetError, OSError) as error:
            reason = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("Run %s stopped on an unexpected error", lease.run_id)
            reason = f"Marksheet met an unexpected error: {error!r}."
        try:
            with self._db.append() as tx:
                leases.hand_back(tx, lease, reason)
        except StoreError:
            # A store that cannot be written cannot say so either. The lease will run out.
            resume = f"What was committed is kept. Finish it with `marksheet resume {lease.run_id}`."
            self._failures[lease.run_id] = StoreError(f"{reason} {resume}")
        finally:
            self._ended.pop(lease).set()

    def wait(self, run_id: int, seconds: float) -> bool:
        """Wait for a run to end, if this process is working on it."""
        working = [ended for lease, ended in self._ended.copy().items() if lease.run_id == run_id]
        if working:
            working[-1].wait(seconds)
        with suppress(KeyError):
            raise self._failures.pop(run_id)
        return bool(working)

    def close(self) -> None:
        """Stop, keep the results so far, and hand the unfinished runs back."""
        self._stop.set()
        for ended in self._ended.copy().values():
            ended.wait()
