"""One execution while it runs: what is missing, how fast it goes, and whether it is worth going on."""

import math
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.engine.processes.children import Limits
from marksheet.engine.processes.faults import looks_hopeless
from marksheet.engine.processes.messages import Mode
from marksheet.engine.processes.supervisor import BUDGET, Done, Job
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import InChildren
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.runs import Batching

_GROWTH = 32
_WHOLE_ROWS, _AUTO_SHARES = 1000, 5
_FIRST_BUILTIN_ROWS = 128


class Step:
    def __init__(
        self, execution_id: int, plan: Plan, finished: NDArray[np.bool_] | None, batching: Batching | None
    ) -> None:
        self.id, self.finished = execution_id, finished
        kind = kind_of(plan.definition)
        self.plan, self.fields = msgspec.json.encode(plan), kind.needed_fields(plan.mapping, plan.fields)
        self.in_children = isinstance(start := kind.start(), InChildren)
        seconds, memory_mb, self.users_code = start if isinstance(start, InChildren) else InChildren()
        self.limits, self.grants = Limits(seconds, memory_mb), plan.grants if self.users_code else None
        self.batching, self.frame = batching, batching is not None and kind.signature().frame
        self.whole = batching is not None and batching.scope == "whole"
        self.size = 1 if self.users_code else _FIRST_BUILTIN_ROWS
        self.stopped = False
        self._passed = self._failed = self._logged = 0
        self._seconds, self._quickest = 0.0, math.inf

    def missing(self, positions: Indexes) -> NDArray[np.bool_]:
        return np.ones(len(positions), np.bool_) if self.finished is None else ~self.finished[positions]

    def job(self, rows: Indexes, positions: Indexes, mode: Mode = "rows") -> Job:
        # Built-ins share a process, and so each block's decoded columns. Each code evaluator has its own.
        key = self.id if self.users_code else None
        return Job(key, self.plan, self.limits, rows, positions, mode, self.grants, self.frame)

    def whole_job(self, rows: Indexes, positions: Indexes) -> Job:
        """A call that was not asked to be whole has a short limit, and gets more once batches show that it is slow."""
        assert self.batching
        if not self.frame:
            return self.job(rows, positions, "together")
        shares = math.ceil(len(rows) / _WHOLE_ROWS) if self.batching.declared else min(len(rows), _AUTO_SHARES)
        return replace(self.job(rows, positions, "together"), shares=shares, stretches=not self.batching.declared)

    def learn(self, done: Done) -> None:
        """Size the next jobs to take about the budget, so that slow work spreads over the cores and shows early."""
        self._passed, self._failed = self._passed + done.passed, self._failed + done.failed
        self._seconds, self._quickest = self._seconds + done.seconds, min(self._quickest, done.seconds)
        # A frame function may pay a fixed cost for each call, which its calls must be long enough to outweigh.
        target = max(BUDGET * 0.8, min(4 * self._quickest, self.limits.seconds / 4) if self.frame else 0)
        rows = sum(map(len, done.tables))
        self.size = int(max(1, min(rows * target / max(done.seconds, 1e-6), max(self.size, rows * _GROWTH))))

    @property
    def is_slow(self) -> bool:
        return self._seconds > self._failed * 0.1

    @property
    def in_doubt(self) -> bool:
        """Whether every row so far has failed, for long enough to check that some row can succeed."""
        return looks_hopeless(self._passed, self._failed, self._seconds) and (self.users_code or self.is_slow)

    def trace(self, job: Job, log: str) -> pa.Table | None:
        """What a job printed, up to the execution's limit."""
        if not log or self._logged > limits.EXECUTION_LOG_BYTES:
            return None
        log = log[: limits.EXECUTION_LOG_BYTES]
        self._logged += len(log)
        if self._logged > limits.EXECUTION_LOG_BYTES:
            log += "\n[clipped: the rest of this execution's output is not kept]\n"
        return pa.Table.from_arrays([arrays.from_numpy(job.positions[:1]), arrays.texts([log])], ["position", "log"])
