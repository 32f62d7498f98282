"""Runs that this process is working on, each in a thread with processes of its own."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pkgutil import resolve_name

from marksheet.engine.runs.driver import drive
from marksheet.engine.runs.live import Callables
from marksheet.evaluators.code.live import Held
from marksheet.model.errors import ClusterError, MarksheetError, NotFound, StoreError, message_of
from marksheet.model.remedies import remedy
from marksheet.model.work import WorkOptions
from marksheet.store import leases, runs
from marksheet.store.database import Database

# Runs share the cores through the operating system, so a small one is not starved behind a huge one.
# The variants of a group count as one run, since they are to go side by side.
RUNS_AT_ONCE = 8
# A run of batches mostly waits, for up to a day, so this many of them are beside those and hold none up.
_BATCH_RUNS_AT_ONCE = 32
_POLL_SECONDS = 0.25
_RECONNECT_SECONDS, _RECONNECTIONS = 60.0, 10

log = logging.getLogger(__name__)


class Worker:
    """`referee` names the class that says when a run's gates are settled. It is imported once a run needs one."""

    def __init__(self, db: Database, options: WorkOptions, referee: str) -> None:
        self._db, self._options, self._referee = db, options, referee
        self._stop = threading.Event()
        self._places, self._place_freed = Counter[int](), threading.Condition()
        self._apart = Counter[int]()
        self._ended: dict[leases.Lease, threading.Event] = {}
        self._failures: dict[int, StoreError] = {}
        self._callables: dict[int, Callables] = {}

    @property
    def load(self) -> int:
        return len({lease.group_id for lease in self._ended.copy()} - self._apart.keys())

    def hold(self, run_id: int, held: Mapping[int, Held]) -> None:
        """Keep a run's live callables, by execution, for as long as it may be resumed."""
        if held:
            self._callables[run_id] = Callables(held)

    def callables(self, run_id: int) -> Callables:
        return self._callables.get(run_id) or Callables()

    def take(self, granted: Sequence[leases.Lease]) -> None:
        for lease in granted:
            self._failures.pop(lease.run_id, None)
            self._ended[lease] = threading.Event()
            threading.Thread(target=self._work, args=[lease], name=f"marksheet-run-{lease.run_id}", daemon=True).start()

    def claim_forever(self, served_only: bool) -> None:
        """Take up runs that are queued or whose worker is lost, until this one is closed."""
        while not self._stop.is_set():
            try:
                if self.load < RUNS_AT_ONCE:
                    self.take(leases.claim(self._db, served_only))
                else:
                    leases.keep_queued(self._db, served_only)
            except StoreError as error:
                log.warning("%s", error)
            # The busier a worker, the later it looks, so new runs go to idle ones.
            self._stop.wait(_POLL_SECONDS * (1 + self.load / 2))

    def _enter(self, group_id: int, batch: bool) -> bool:
        with self._place_freed:
            if batch and group_id not in self._places and len({group_id, *self._apart}) <= _BATCH_RUNS_AT_ONCE:
                self._apart = self._apart + Counter([group_id])
                return True
            if free := self._place_freed.wait_for(
                lambda: group_id in self._places or len(self._places) < RUNS_AT_ONCE, leases.LEASE_SECONDS / 5
            ):
                self._places[group_id] += 1
            return free

    def _leave(self, group_id: int) -> None:
        with self._place_freed:
            if group_id in self._places:
                self._places -= Counter([group_id])
            else:
                self._apart = self._apart - Counter([group_id])
            self._place_freed.notify_all()

    def _await_place(self, lease: leases.Lease) -> bool:
        with self._db.read() as tx:
            batch = runs.get(tx, lease.run_id).spending.batch
        while not self._enter(lease.group_id, batch):
            with self._db.append() as tx:
                if self._stop.is_set() or not leases.renew(tx, lease):
                    return False
        return True

    def _drive(self, lease: leases.Lease) -> None:
        """A database server may restart. The run then goes on from what was committed, if it is still ours."""
        for tries_left in reversed(range(_RECONNECTIONS)):
            try:
                return self._advance(lease)
            except StoreError as error:
                if not tries_left or self._db.is_sqlite or isinstance(error, ClusterError) or not self._regain(lease):
                    raise
        return None

    def _advance(self, lease: leases.Lease) -> None:
        work = self._db, lease, self._stop, self.callables(lease.run_id), self._options
        with self._db.read() as tx:
            until = runs.get(tx, lease.run_id).until
        if until:
            from marksheet.engine.runs.rounds import Rounds

            if not Rounds(*work).play(resolve_name(self._referee)(self._db, lease.run_id)):
                return
        drive(*work)

    def _regain(self, lease: leases.Lease) -> bool:
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while not self._stop.wait(0.5) and time.monotonic() < deadline:
            with suppress(StoreError), self._db.append() as tx:
                return leases.renew(tx, lease)
        return False

    def _work(self, lease: leases.Lease) -> None:
        reason, passing = "It was interrupted.", True
        try:
            if self._await_place(lease):
                try:
                    log.info("Took up run %s", lease.run_id)
                    self._drive(lease)
                finally:
                    self._leave(lease.group_id)
        except (MarksheetError, OSError) as error:
            reason, passing = message_of(error), isinstance(error, StoreError)
        except Exception as error:
            log.exception("Run %s stopped on an unexpected error", lease.run_id)
            reason, passing = f"Marksheet met an unexpected error: {error!r}.", False
        try:
            with self._db.append() as tx:
                if passing:
                    leases.hand_back(tx, lease, reason)
                elif leases.renew(tx, lease):
                    # Another worker would only meet the same fault.
                    runs.stop(tx, lease.run_id, None, "failed", reason)
            self._release(lease.run_id)
        except StoreError:
            # A store that cannot be written cannot say so either. The lease will run out.
            resume = f"What was committed is kept. Finish it with {remedy('resume', lease.run_id)}."
            self._failures[lease.run_id] = StoreError(f"{reason} {resume}")
        finally:
            log.info("Left run %s", lease.run_id)
            self._ended.pop(lease).set()

    def _release(self, run_id: int) -> None:
        if run_id in self._callables:
            with suppress(NotFound), self._db.read() as tx:
                run = runs.get(tx, run_id)
                if run.status != "completed" or any(each.summary.errors for each in run.everything):
                    return
            self._callables.pop(run_id, None)

    def wait(self, run_id: int, seconds: float) -> bool:
        """Wait for a run to end, if this process is working on it."""
        working = [ended for lease, ended in self._ended.copy().items() if lease.run_id == run_id]
        if working:
            self.callables(run_id).wait(working[-1], seconds)
        with suppress(KeyError):
            raise self._failures.pop(run_id)
        return bool(working)

    def drain(self) -> None:
        for ended in self._ended.copy().values():
            ended.wait()

    def close(self) -> None:
        """Stop, keep the results so far, and hand the unfinished runs back."""
        self._stop.set()
        self.drain()
