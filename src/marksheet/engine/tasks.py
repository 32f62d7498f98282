"""The batch function: scores rows in child processes, so that a row that hangs or crashes costs that row alone."""

import math
import time
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine import messages, replies
from marksheet.engine.children import LOAD_SECONDS, Child, Children, Died, Limits
from marksheet.engine.messages import Load, Mode, Refused, Score, Scored
from marksheet.evaluators.results import Results, clipped, load
from marksheet.model import limits
from marksheet.model.evaluators import Grants

BUDGET = 0.5
# Each round of narrowing down a hang costs a whole time limit, so the rounds are few and wide.
_GROUPS = 128
_PROBE_CALLS = 24
_HOPELESS_ROWS, _HOPELESS_SECONDS = 100, 5.0
_SLOW_BUILTIN = "The row took longer than a built-in's time limit. Simplify the pattern, or shorten the text."


@dataclass(frozen=True)
class Job:
    """Some rows of a task's blocks for one evaluator. Jobs with the same `key` may share a process.

    With `grants`, that process is confined to them. `frame` says that one call takes many rows.
    """

    key: int | None
    plan: bytes
    limits: Limits
    rows: Indexes
    positions: Indexes
    mode: Mode = "rows"
    grants: Grants | None = None
    frame: bool = False


@dataclass(frozen=True)
class Task:
    blocks: list[StoredBlock]
    jobs: list[Job]


@dataclass
class Done:
    """What came of a job. Rows without results ran out of budget. `broken` says why no row can be scored."""

    tables: list[pa.Table] = field(default_factory=list)
    log: str = ""
    passed: int = 0
    failed: int = 0
    seconds: float = 0.0
    whole: bool = False
    broken: str | None = None

    @property
    def positions(self) -> Indexes:
        return np.concatenate([np.empty(0, np.int64), *(arrays.to_numpy(t.column("position")) for t in self.tables)])


def looks_hopeless(passed: int, failed: int, seconds: float) -> bool:
    return not passed and (failed >= _HOPELESS_ROWS or (failed >= 2 and seconds >= _HOPELESS_SECONDS))


def first_error(tables: list[pa.Table]) -> str:
    return next((error for table in tables for error in table.column("error").to_pylist() if error), "")


def run_task(task: Task, children: Children) -> list[Done]:
    return [_Supervisor(task.blocks, job, children).run() for job in task.jobs]


class _Broken(Exception):
    pass


class _Supervisor:
    """Sees one job through. Groups of rows are indexes into the job's own arrays."""

    def __init__(self, blocks: list[StoredBlock], job: Job, children: Children) -> None:
        self.blocks, self.job, self.children = blocks, job, children
        self.done, self.fresh = Done(), True

    def run(self) -> Done:
        every = np.arange(len(self.job.rows))
        try:
            if self.job.mode == "probe":
                self.done.whole = self._probe(every)
            elif self.job.mode == "together":
                self._together(every)
            else:
                self._isolated(every)
        except _Broken as error:
            self.done.broken = str(error)
        return self.done

    def _ask(self, group: Indexes, mode: Mode) -> Scored:
        job, within = self.job, self.job.limits
        if mode == "together":
            within = Limits(within.seconds * math.ceil(len(group) / 1000), within.memory_mb)
        with self.children.borrow(job.key, self.blocks, job.grants) as child:
            blocks, child.blocks = None if child.blocks is self.blocks else self.blocks, self.blocks
            request = Score(job.plan, blocks, job.rows[group].tobytes(), job.positions[group].tobytes(), mode, BUDGET)
            self.fresh, started = not child.answered, time.monotonic()
            try:
                reply: Scored | Refused = self._load(child) or child.ask(
                    request, Scored | Refused, within, self._slow_calls(len(group), mode)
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
        if mode != "probe":
            ids = self._ids(group) if child.confined else None
            # Only built-ins share a process, and no user's code runs in it.
            table = (
                load(reply.results) if job.key is None else replies.checked(reply.results, job.positions[group], ids)
            )
            if table is None:
                raise _Broken("The evaluator wrote to the channel that carries its results.")
            self.done.tables.append(table)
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
        if mode == "probe":
            return 2 * rows + _PROBE_CALLS
        return rows.bit_length() + 1 if self.job.frame and mode == "rows" else 1

    def _ids(self, group: Indexes) -> pa.Array:
        return Rows.of(self.blocks).take(self.job.rows[group]).id_array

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
                    waiting += np.array_split(suspects, min(len(suspects), _GROUPS))[::-1]
                elif len(suspects) and (death.timed_out or self.fresh):
                    self._blame(suspects, _SLOW_BUILTIN if death.timed_out and self.job.key is None else death.reason)
                else:
                    # Earlier calls may have worn the process out, so the row gets a new one.
                    self.children.retire(self.job.key)
                    waiting.append(suspects if len(suspects) else group)
                if len(suspects) and (before := group[: death.start]).size:
                    waiting.append(before)

    def _probe(self, every: Indexes) -> bool:
        for sample in (every, every[1:-1:2]):
            try:
                return not len(sample) or self._ask(sample, "probe").whole
            except Died:
                continue
        # The whole selection is right for any function.
        return True

    def _together(self, every: Indexes) -> None:
        """One call on all the rows. If it fails, those that fail alone are errors, and the rest get one call."""
        if (failure := self._attempt(every)) is None:
            return
        self.done = Done(log=self.done.log)
        waiting, size = every, 1
        while len(waiting):
            if looks_hopeless(self.done.passed, self.done.failed, self.done.seconds):
                self._isolated_afresh(waiting[:: max(1, len(waiting) // 4)], failure)
            self._isolated(waiting[:size])
            waiting, size = waiting[~np.isin(self.job.positions[waiting], self.done.positions)], min(size * 8, 4096)
        errors = [arrays.take(table, np.flatnonzero(arrays.valid(table.column("error")))) for table in self.done.tables]
        self.done.tables = errors
        rest = every[~np.isin(self.job.positions, self.done.positions)]
        if len(rest) and (len(rest) == len(every) or (failure := self._attempt(rest))):
            self._blame(rest, f"{failure}\nThe function depends on other rows, so it was given all of them at once.")

    def _isolated_afresh(self, sample: Indexes, failure: str) -> None:
        """Give up, unless a row from further on can be scored."""
        trial = _Supervisor(self.blocks, self.job, self.children)
        for row in np.array_split(sample, len(sample)):
            trial._isolated(row)
        if not trial.done.passed:
            raise _Broken(f"It failed on every row that was tried, so it was stopped. {failure}")
        self.done.passed += 1

    def _attempt(self, group: Indexes) -> str | None:
        """Score a group in one call. If no row of it is scored, keep nothing and return the reason."""
        try:
            reply = self._ask(group, "together")
        except Died as death:
            return death.reason
        return first_error([self.done.tables.pop()]) if reply.failed and not reply.passed else None


def _unloadable(death: Died) -> _Broken:
    return _Broken(f"The evaluator could not be loaded. {death.reason}")
