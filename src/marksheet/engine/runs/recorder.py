"""Commits a run's results as they come, each piece with its totals and under the run's lease."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from marksheet.datasets.pieces import joined, keys
from marksheet.model import limits
from marksheet.model.errors import StoreError
from marksheet.model.judges import Usage, Verdict
from marksheet.model.runs import Totals
from marksheet.model.series import TOO_MANY, count_given
from marksheet.stats import totals as running_totals
from marksheet.stats.units import Tally, set_spreads
from marksheet.store import judges, leases, results, runs
from marksheet.store.database import Database
from marksheet.store.results import Piece

_COMMIT_SECONDS = 0.25
_HEARTBEAT_SECONDS = 1.0
_RECONNECT_SECONDS = 60.0
# Results that come faster than this are committed early, so memory does not follow the pace.
_BACKLOG_BYTES = 6 << 20


@dataclass
class _Pending:
    """What the next commit holds, by execution."""

    results: defaultdict[int, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    traces: defaultdict[int, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    usage: dict[int, Usage] = field(default_factory=dict)
    failed: dict[int, str] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    size: int = 0


class Recorder:
    """Its thread is also the run's heartbeat. `running` holds the executions that should go on.

    Where rows are trials, each execution's entry in `tallies` must be set before its first results are added.
    """

    def __init__(self, db: Database, lease: leases.Lease, rows: int, totals: dict[int, Totals]) -> None:
        self._db, self._lease, self._rows, self._totals = db, lease, rows, totals
        self.running = frozenset(totals)
        self.tallies: dict[int, Tally] = {}
        self._failure: BaseException | None = None
        self._changed = threading.Condition()
        self._pending, self._closing = _Pending(), False
        self._thread = threading.Thread(target=self._loop, name="marksheet-recorder", daemon=True)
        self._thread.start()

    def add(
        self,
        execution_id: int,
        tables: list[pa.Table],
        trace: pa.Table | None = None,
        usage: Usage | None = None,
        verdicts: Mapping[str, Verdict] = {},
    ) -> None:
        """`usage` is the execution's whole usage so far."""
        with self._changed:
            self._changed.wait_for(lambda: self._pending.size < _BACKLOG_BYTES or not self.running)
            pending = self._pending
            for waiting, new in ((pending.results, tables), (pending.traces, [trace] if trace else [])):
                for table in filter(len, new):
                    waiting[execution_id].append(table)
                    pending.size += table.get_total_buffer_size()
            pending.verdicts.update(verdicts)
            if usage:
                pending.usage[execution_id] = usage
            if self._is_due():
                self._changed.notify_all()

    def _is_due(self) -> bool:
        return self._closing or self._pending.size >= _BACKLOG_BYTES

    def fail(self, execution_id: int, reason: str) -> None:
        with self._changed:
            self._pending.failed.setdefault(execution_id, reason)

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
        if self._pending.verdicts:
            # The run was cancelled or taken over, but these are paid for.
            with self._db.append() as tx:
                judges.remember(tx, self._pending.verdicts)

    def _loop(self) -> None:
        beaten, closing = time.monotonic(), False
        try:
            while self.running and not closing:
                with self._changed:
                    self._changed.wait_for(self._is_due, _COMMIT_SECONDS)
                    closing, batch, self._pending = self._closing, self._pending, _Pending()
                    self._changed.notify_all()
                if closing or batch.size or batch.failed or time.monotonic() - beaten > _HEARTBEAT_SECONDS:
                    self._commit(batch)
                    beaten = time.monotonic()
        except BaseException as error:
            self._failure = error
        finally:
            with self._changed:
                self.running = frozenset()
                self._changed.notify_all()

    def _commit(self, batch: _Pending) -> None:
        pieces = {}
        for id_, tables in batch.results.items():
            if count_given(set(self._totals[id_].keyed).union(*map(keys, tables))) > limits.SERIES:
                batch.failed.setdefault(id_, TOO_MANY)
                continue
            table = joined(tables)
            running_totals.add(self._totals[id_], table)
            if tally := self.tallies.get(id_):
                tally.add(table)
                set_spreads(self._totals[id_], tally)
            pieces[id_] = Piece.of(table)
        logs = {
            id_: (secrets.token_hex(12), Piece.of(pa.concat_tables(tables))) for id_, tables in batch.traces.items()
        }

        def write() -> frozenset[int]:
            with self._db.append() as tx:
                judges.remember(tx, batch.verdicts)
                if not leases.renew(tx, self._lease):
                    return frozenset()
                running = runs.running(tx, self._lease.run_id)
                for id_, project_id in list(running.items()):
                    if id_ in pieces:
                        results.add(tx, id_, pieces[id_])
                    if id_ in logs and project_id is not None:
                        results.add_trace(tx, id_, project_id, *logs[id_])
                    usage = {"usage": batch.usage[id_]} if id_ in batch.usage else {}
                    if (ending := self._ending(self._totals[id_], batch.failed.get(id_))) or id_ in pieces or usage:
                        runs.update_execution(tx, id_, totals=self._totals[id_], **usage, **ending)
                    if ending:
                        del running[id_]
                if not running:
                    runs.settle(tx, self._lease.run_id)
                return frozenset(running)

        self.running = self._patiently(write)

    def _ending(self, totals: Totals, failure: str | None) -> dict[str, str | None]:
        if totals.errors == self._rows:
            commonest = max(totals.error_groups.values(), key=lambda group: group.count)
            failure = f"Every row failed. {commonest.message}"
        elif totals.scored + totals.abstained + totals.errors == self._rows:
            return {"status": "completed", "reason": None}
        return {"status": "failed", "reason": failure} if failure else {}

    def _patiently(self, write: Callable[[], frozenset[int]]) -> frozenset[int]:
        """A database server may be restarting. A commit can safely be repeated."""
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while True:
            try:
                return write()
            except StoreError:
                if self._db.is_sqlite or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
