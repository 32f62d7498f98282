"""The row form: a function of one datapoint's inputs."""

import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.returned import read
from marksheet.evaluators.scorer import Call, Mark, pick
from marksheet.model.errors import RowError
from marksheet.model.remedies import remedy

CONCURRENCY = 16
_IMMUTABLE = frozenset((bool, int, float, np.bool_, np.int64, np.float64, str, type(None)))


class RowScorer:
    pass_fail = False

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Input], timeout: float) -> None:
        parameters = inspect.signature(function).parameters
        self.inputs: Sequence[Input] = [
            each
            if each.required or each.name not in parameters
            else msgspec.structs.replace(each, default=parameters[each.name].default)
            for each in inputs
        ]
        self.function, self.timeout = function, timeout
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(function, stop=inspect.iscoroutinefunction))
        self.stride: int | None = CONCURRENCY if self.is_async else None
        if self.is_async:
            import asyncio

            # One loop for the process's life, since clients made at import bind to the first that they meet.
            self._runner = asyncio.Runner()

    def bind(self, rows: Rows, resolved: Resolved, mark: Mark, deadline: float) -> Call:
        function, constants, names = self.function, resolved.constants, list(resolved.columns)

        def values(indexes: Indexes) -> Iterable[tuple[Any, ...]]:
            return zip(*pick(resolved.columns, indexes)) if names else [()] * len(indexes)

        def together(indexes: Indexes, results: Results) -> None:
            calls = [function(**dict(zip(names, row)), **constants) for row in values(indexes)]
            results.put(indexes, self._runner.run(self._gather(calls)))

        def in_turn(indexes: Indexes, results: Results) -> None:
            outcomes = []
            for index, row in zip(indexes.tolist(), values(indexes)):
                mark(index, index + 1)
                try:
                    outcome = function(**dict(zip(names, row)), **constants)
                    # A function may fill the same object again for the next row, so it is read at once.
                    outcomes.append(outcome if type(outcome) in _IMMUTABLE else read(outcome))
                except BaseException as error:
                    outcomes.append(RowError(describe(error)))
                if time.monotonic() > deadline:
                    break
            results.put(indexes[: len(outcomes)], outcomes)

        return together if self.is_async else in_turn

    async def _gather(self, coroutines: list[Any]) -> list[Any]:
        import asyncio

        async def guarded(coroutine: Any) -> Any:
            try:
                async with asyncio.timeout(self.timeout) as limit:
                    outcome = await coroutine
                return outcome if type(outcome) in _IMMUTABLE else read(outcome)
            except BaseException as error:
                return RowError(too_slow(self.timeout) if limit.expired() else describe(error))

        return await asyncio.gather(*map(guarded, coroutines))


def too_slow(seconds: float) -> str:
    return (
        f"The call took longer than its time limit of {seconds:g} s. If it needs that long, raise {remedy('timeout')}."
    )
