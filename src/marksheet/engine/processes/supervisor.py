"""The batch function: scores rows in child processes, so that a row that hangs or crashes costs that row alone."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.pieces import load
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.processes import messages, replies
from marksheet.engine.processes.children import LOAD_SECONDS, Child, Children, Died, Limits
from marksheet.engine.processes.faults import GROUPS, Attempt, Search, Unpinned, looks_hopeless
from marksheet.engine.processes.messages import Hold, Load, Mode, Refused, Score, Scored
from marksheet.evaluators.results import Results, clipped
from marksheet.model import limits
from marksheet.model.evaluators import Grants

BUDGET = 0.5
_SLOW_BUILTIN = "The row took longer than a built-in's time limit. Simplify the pattern, or shorten the text."


@dataclass(frozen=True)
class Job:
    """Some rows of an assignment's blocks for one evaluator. Jobs with the same `key` may share a process.

    With `grants`, that process is confined to them. `frame` says that one call takes many rows.
    A call on all of them together has `shares` times the time limit, and more if it `stretches` and is only slow.
    """

    key: int | None
    plan: bytes
    limits: Limits
    rows: Indexes
    positions: Indexes
    mode: Mode = "rows"
    grants: Grants | None = None
    frame: bool = False
    shares: int = 1
    stretches: bool = False


@dataclass(frozen=True)
class Assignment:
    blocks: Iterable[StoredBlock]
    jobs: list[Job]


@dataclass
class Done:
    """What came of a job. Rows without results ran out of budget. `broken` says why no row can be scored."""

    tables: list[pa.Table] = field(default_factory=list)
    log: str = ""
    passed: int = 0
    failed: int = 0
    seconds: float = 0.0
    broken: str | None = None
    reads: list[tuple[bytes, str]] = field(default_factory=list)

    @property
    def positions(self) -> Indexes:
        return np.concatenate([np.empty(0, np.int64), *(arrays.to_numpy(t.column("position")) for t in self.tables)])


def first_error(tables: list[pa.Table]) -> str:
    return next((error for table in tables for error in table.column("error").to_pylist() if error), "")


def run_assignment(assignment: Assignment, children: Children) -> list[Done]:
    return [_Supervisor(assignment.blocks, job, children).run() for job in assignment.jobs]


class _Broken(Exception):
    pass


class _Supervisor:
    """Sees one job through. Groups of rows are indexes into the job's own arrays."""

    def __init__(self, blocks: Iterable[StoredBlock], job: Job, children: Children) -> None:
        self.blocks, self.job, self.children = blocks, job, children
        self.done, self.fresh = Done(), True
        self.rows = cache(partial(Rows.of_ids, blocks))

    def run(self) -> Done:
        every = np.arange(len(self.job.rows))
        try:
            if self.job.mode == "together":
                self._together(every)
            else:
                self._isolated(every)
        except _Broken as error:
            self.done.broken = str(error)
        return self.done

    def _ask(self, group: Indexes, mode: Mode) -> Scored:
        job = self.job
        with self.children.borrow(job.key, self.blocks, job.grants) as child:
            new, child.blocks = () if child.blocks is self.blocks else self.blocks, self.blocks
            holds = (Hold(block, not number) for number, block in enumerate(new))
            request = Score(job.plan, None, job.rows[group].tobytes(), job.positions[group].tobytes(), mode, BUDGET)
            self.fresh, started = not child.answered, time.monotonic()
            try:
                reply: Scored | Refused = self._load(child) or child.ask(
                    request, Scored | Refused, job.limits, self._slow_calls(len(group), mode), holds
                )
            except Died as death:
                self.done.seconds += time.monotonic() - started
                if death.start == messages.LOADING and self.fresh and not child.confined:
                    raise _unloadable(death) from None
                if child.confined and not 0 <= death.start < death.stop <= len(group):
                    death.start, death.stop = 0, len(group)
                raise
            finally:
                self.done.log += child.take_log()
        if isinstance(reply, Refused):
            raise _Broken(clipped(reply.reason, limits.ERROR_LENGTH).replace("\0", ""))
        ids = self._ids(group) if child.confined else None
        # Only built-ins share a process, and no user's code runs in it.
        table = load(reply.results) if job.key is None else replies.validated(reply.results, job.positions[group], ids)
        if table is None:
            raise _Broken("The evaluator wrote to the channel that carries its results.")
        self.done.tables.append(table)
        self.done.reads += reply.reads
        self.done.passed += min(reply.passed, len(group))
        self.done.failed += min(reply.failed, len(group))
        self.done.seconds += min(reply.seconds, time.monotonic() - started)
        return reply

    def _load(self, child: Child) -> Refused | None:
        """A confined child loads in a request of its own, so that no call can claim the time that loading has."""
        if not child.confined or child.answered:
            return None
        within = self.job.limits._replace(seconds=max(self.job.limits.seconds, LOAD_SECONDS))
        try:
            refused: Refused | None = child.ask(Load(self.job.plan), Refused | None, within)
        except Died as death:
            raise _unloadable(death) from None
        if refused:
            child.end()
        return refused

    def _slow_calls(self, rows: int, mode: Mode) -> int:
        """The most calls that an honest child makes once its budget is spent. A frame that raises is halved."""
        if mode == "together":
            return 1 if self.job.frame else rows
        return rows.bit_length() + 1 if self.job.frame else 1

    def _ids(self, group: Indexes) -> pa.Array:
        return self.rows().take(self.job.rows[group]).id_array

    def _blame(self, group: Indexes, reason: str) -> None:
        results = Results(len(group))
        results.fail(np.arange(len(group)), reason)
        self.done.tables.append(results.table(self.job.positions[group], self._ids(group)))
        self.done.failed += len(group)

    def _isolated(self, group: Indexes) -> None:
        """Score at least one row. After a death, the rows of the fatal call are tried in smaller groups."""
        waiting = [group]
        while waiting and not looks_hopeless(self.done.passed, self.done.failed, self.done.seconds):
            group = waiting.pop()
            try:
                self._ask(group, "rows")
            except Died as death:
                suspects = group[max(death.start, 0) : death.stop] if death.start != messages.LOADING else group[:0]
                if len(suspects) > 1:
                    waiting += np.array_split(suspects, min(len(suspects), GROUPS))[::-1]
                elif len(suspects) and (death.timed_out or self.fresh):
                    self._blame(suspects, _SLOW_BUILTIN if death.timed_out and self.job.key is None else death.reason)
                else:
                    # Earlier calls may have worn the process out, so the row gets a new one.
                    self.children.retire(self.job.key)
                    waiting.append(suspects if len(suspects) else group)
                if len(suspects) and (before := group[: death.start]).size:
                    waiting.append(before)

    def _together(self, every: Indexes) -> None:
        """One call on all the rows. If it fails, the rows at fault are errors, and the rest get one call."""
        job, faults = self.job, dict[int, str]()
        limit = job.limits.seconds * job.shares
        attempt = self._attempt(every, limit)
        self.done.log = attempt.log
        if failure := attempt.failure:
            reset = partial(self.children.retire, job.key)
            search = Search(self._attempt, reset, job.limits.seconds, limit, job.stretches, every, attempt)
            try:
                attempt, faults = search.run()
            except Unpinned as why:
                raise _Broken(f"{failure}\n{why}") from None
            self.done.log += attempt.log
        self.done.tables.append(attempt.results)
        for row, reason in faults.items():
            self._blame(every[[row]], reason)

    def _attempt(self, group: Indexes, seconds: float) -> Attempt:
        job, started = replace(self.job, limits=self.job.limits._replace(seconds=seconds)), time.monotonic()
        one = _Supervisor(self.blocks, job, self.children)
        one.rows = self.rows
        try:
            reply = one._ask(group, "together")
        except Died as death:
            return Attempt(None, death.reason, death.timed_out, time.monotonic() - started, one.done.log)
        except _Broken:
            self.done.log += one.done.log
            raise
        self.done.reads += reply.reads
        (table,), took = one.done.tables, time.monotonic() - started
        if reply.failed and not reply.passed:
            return Attempt(None, _commonest_error(table), False, took, one.done.log)
        return Attempt(table, "", False, took, one.done.log)


def _commonest_error(table: pa.Table) -> str:
    """Rows that never reached the function have errors of their own."""
    errors = Counter(filter(None, table.column("error").slice(0, 10_000).to_pylist()))
    return max(errors, key=errors.__getitem__, default="The call failed.")


def _unloadable(death: Died) -> _Broken:
    return _Broken(f"The evaluator could not be loaded. {death.reason}")
