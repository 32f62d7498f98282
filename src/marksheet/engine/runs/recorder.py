"""Commits a run's results as they come, each piece with its totals and under the run's lease."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from marksheet.datasets.pieces import joined, keys
from marksheet.model import limits
from marksheet.model.judges import Usage
from marksheet.model.runs import Run
from marksheet.model.series import TOO_MANY, count_given
from marksheet.model.totals import Totals
from marksheet.stats import totals as running_totals
from marksheet.stats.units import Tally, set_spreads
from marksheet.store import cached, calls, leases, results, runs
from marksheet.store.database import Database
from marksheet.store.results import Piece

if TYPE_CHECKING:
    from marksheet.engine.steps.cache import ResultCache

_COMMIT_SECONDS = 0.25
_HEARTBEAT_SECONDS = 1.0
# Results that come faster than this are committed early, so memory does not follow the pace.
_BACKLOG_BYTES = 6 << 20


class _Ending(NamedTuple):
    status: runs.Ended
    reason: str | None


@dataclass
class _Pending:
    """What the next commit holds, by execution."""

    results: defaultdict[int, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    traces: defaultdict[int, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    consistency: dict[int, Usage] = field(default_factory=dict)
    stopped: dict[int, _Ending] = field(default_factory=dict)
    size: int = 0
    awaited: bool = False
    committed: bool = False


class Recorder:
    """Its thread is also the run's heartbeat. `running` holds the executions that should go on.

    Where rows are trials, each execution's entry in `tallies` must be set before its first results are added.
    The results of an execution in `caches` are also kept there, in the same commit.
    """

    def __init__(self, db: Database, lease: leases.Lease, run: Run, totals: dict[int, Totals]) -> None:
        self._db, self._lease, self._rows, self._totals = db, lease, run.rows, totals
        # When the work would have begun, had it never paused.
        self._begun = None if run.seconds_worked is None else time.monotonic() - run.seconds_worked
        self.running = frozenset(totals)
        self.tallies: dict[int, Tally] = {}
        self.caches: dict[int, ResultCache] = {}
        self._failure: BaseException | None = None
        self._changed = threading.Condition()
        self._pending, self._closing = _Pending(), False
        self._thread = threading.Thread(target=self._loop, name="marksheet-recorder", daemon=True)
        self._thread.start()

    def add(
        self, execution_id: int, tables: list[pa.Table], trace: pa.Table | None = None, consistency: Usage | None = None
    ) -> None:
        """`consistency` has a judge's counts over all of the execution's rows so far."""
        with self._changed:
            self._changed.wait_for(lambda: self._pending.size < _BACKLOG_BYTES or not self.running)
            pending = self._pending
            for waiting, new in ((pending.results, tables), (pending.traces, [trace] if trace else [])):
                for table in filter(len, new):
                    waiting[execution_id].append(table)
                    pending.size += table.get_total_buffer_size()
            if consistency:
                pending.consistency[execution_id] = consistency
            if self._is_due():
                self._changed.notify_all()

    def _is_due(self) -> bool:
        return self._closing or self._pending.awaited or self._pending.size >= _BACKLOG_BYTES

    def flush(self) -> None:
        """Return once all that was added is committed."""
        with self._changed:
            pending, pending.awaited = self._pending, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: pending.committed or not self.running)

    def fail(self, execution_id: int, reason: str) -> None:
        self.stop(execution_id, "failed", reason)

    def stop(self, execution_id: int, status: runs.Ended, reason: str, last: Sequence[pa.Table] = ()) -> None:
        """End an execution short, in one commit with its `last` results."""
        with self._changed:
            if last := [table for table in last if len(table)]:
                self._pending.results[execution_id] += last
            self._pending.stopped.setdefault(execution_id, _Ending(status, reason))

    def forget(self, execution_id: int) -> None:
        """Count an execution's results from nothing. None may have been added yet."""
        self._totals[execution_id] = Totals()

    def close(self) -> None:
        """Commit what is left."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _loop(self) -> None:
        beaten, closing = time.monotonic(), False
        try:
            while self.running and not closing:
                with self._changed:
                    self._changed.wait_for(self._is_due, _COMMIT_SECONDS)
                    closing, batch, self._pending = self._closing, self._pending, _Pending()
                    self._changed.notify_all()
                if closing or batch.size or batch.stopped or time.monotonic() - beaten > _HEARTBEAT_SECONDS:
                    self._commit(batch)
                    beaten = time.monotonic()
                with self._changed:
                    batch.committed = True
                    self._changed.notify_all()
        except BaseException as error:
            self._failure = error
        finally:
            with self._changed:
                self.running = frozenset()
                self._changed.notify_all()

    def _commit(self, batch: _Pending) -> None:
        pieces, entries = {}, {}
        for id_, tables in batch.results.items():
            if count_given(set(self._totals[id_].keyed).union(*map(keys, tables))) > limits.SERIES:
                batch.stopped.setdefault(id_, _Ending("failed", TOO_MANY))
                continue
            table = joined(tables)
            running_totals.add(self._totals[id_], table)
            if tally := self.tallies.get(id_):
                tally.add(table)
                set_spreads(self._totals[id_], tally)
            if cache := self.caches.get(id_):
                self._totals[id_].cached += cache.hits(table)
                entries[id_] = cache.entries(table)
            pieces[id_] = Piece.of(table)
        logs = {
            id_: (secrets.token_hex(12), Piece.of(pa.concat_tables(tables))) for id_, tables in batch.traces.items()
        }

        def write() -> frozenset[int]:
            with self._db.append() as tx:
                if not leases.renew(tx, self._lease, None if self._begun is None else time.monotonic() - self._begun):
                    return frozenset()
                running = runs.running(tx, self._lease.run_id)
                for id_, project_id in list(running.items()):
                    if id_ in pieces:
                        results.add(tx, id_, pieces[id_])
                    if id_ in entries:
                        cached.keep(tx, id_, entries[id_])
                    if id_ in logs:
                        results.add_trace(tx, id_, project_id, *logs[id_])
                    if id_ in batch.consistency:
                        calls.set_consistency(tx, id_, batch.consistency[id_])
                    if id_ in pieces:
                        runs.update_execution(tx, id_, totals=self._totals[id_])
                    if ending := self._ending(self._totals[id_], batch.stopped.get(id_)):
                        runs.update_execution(
                            tx, id_, totals=self._totals[id_], status=ending.status, reason=ending.reason
                        )
                        del running[id_]
                if not running:
                    runs.settle(tx, self._lease.run_id)
                return frozenset(running)

        self.running = self._db.patiently(write)

    def _ending(self, totals: Totals, stopped: _Ending | None) -> _Ending | None:
        """A step that stopped at its cap while retrying errors has a result for each row, and keeps the reason."""
        note = stopped.reason if stopped and stopped.status == "capped" else None
        if totals.errors == self._rows:
            commonest = max(totals.error_groups.values(), key=lambda group: group.count)
            return _Ending("failed", f"Every row failed. {commonest.message} {note or ''}".rstrip())
        if totals.scored + totals.abstained + totals.errors == self._rows:
            return _Ending("completed", note)
        return stopped
