"""The one runner of a kind's scorer: it maps inputs, isolates bad rows and watches the time."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Mark, Plan


class Outcome(NamedTuple):
    """`passed` and `failed` count only rows that reached the function."""

    results: Results
    passed: int
    failed: int


class Runner:
    """Making one runs the user's module, so only a child process may, unless it is given the live `function`."""

    def __init__(self, plan: Plan, function: Callable[..., Any] | None = None) -> None:
        kind = kind_of(plan.definition)
        self.plan, self.scorer, self._results = plan, kind.scorer(plan, function), kind.results

    def _resolve(self, rows: Rows) -> tuple[mapping.Resolved, Indexes]:
        resolved = mapping.resolve(rows, self.plan.mapping, self.scorer.inputs, self.plan.fields)
        return resolved, np.delete(np.arange(len(rows)), list(resolved.errors))

    def score(self, rows: Rows, budget: float, mark: Mark, together: bool = False) -> Outcome:
        """Score rows until `budget` seconds have passed.

        `together` takes them all: in one call, whose failure is every row's, or for a row function one after another.
        """
        deadline, results = math.inf if together else time.monotonic() + budget, self._results(len(rows))
        resolved, usable = self._resolve(rows)
        call = self.scorer.bind(rows, resolved, mark, deadline)
        stride = len(rows) if not self.scorer.stride else 1 if together else self.scorer.stride
        # A call that ended at `doubtful` raised, so the first row at fault is sought by halves. After that, calls
        # take so many rows that about half of them raise, which needs the fewest calls.
        start = doubtful = raised = 0
        while start < len(usable) and not (start and time.monotonic() > deadline):
            size = (doubtful - start) // 2 if doubtful > start else int(0.7 * start / raised) if raised else stride
            indexes = usable[start : start + max(1, min(size, stride))]
            mark(int(indexes[0]), int(indexes[-1]) + 1)
            try:
                call(indexes, results)
            except BaseException as error:
                if len(indexes) > 1 and not together:
                    doubtful = start + len(indexes)
                    continue
                results.fail(indexes, describe(error))
                doubtful, raised = 0, raised + 1
            start += len(indexes)
        results.conform(self.plan.output, self.scorer.pass_fail)
        failed = results.failures
        passed = int(results.done.sum()) - failed
        for index, message in resolved.errors.items():
            results.fail(index, message)
        return Outcome(results, passed, failed)
