"""Calls the application under test, and keeps each call's output and latency as fields."""

import asyncio
import importlib
import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.readers.json_values import BadValue, value_of
from marksheet.datasets.rows import Rows
from marksheet.evaluators.code.loading import describe
from marksheet.evaluators.code.row import RowScorer
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Call, Mark
from marksheet.model import limits
from marksheet.model.errors import RowError, shown


class Called(NamedTuple):
    """`output` is JSON text, and `latency` is in seconds."""

    output: str
    latency: float


class TaskResults(Results):
    """A row has fields or an error, and never a score."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._outputs, self._latencies = np.full(size, None, object), np.full(size, np.nan)

    def put(self, indexes: Indexes, outcomes: Sequence[Any]) -> None:
        for index, outcome in zip(indexes.tolist(), outcomes):
            if isinstance(outcome, Called):
                self.done[index], (self._outputs[index], self._latencies[index]) = True, outcome
            else:
                self.fail(index, outcome.message)

    def table(self, positions: Indexes, ids: pa.Array) -> pa.Table:
        latencies = self._latencies[self.done]
        table = (
            super()
            .table(positions, ids)
            .append_column(pieces.OUTPUT, [arrays.texts(self._outputs[self.done].tolist())])
        )
        return table.append_column(pieces.LATENCY, [arrays.from_numpy(latencies, ~np.isnan(latencies))])


class _Stopwatch:
    """The time of one call. `current` is that of the call which is running, unless it is importing."""

    current: ContextVar["_Stopwatch | None"] = ContextVar("stopwatch", default=None)

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def counting(self, forward: bool = True) -> Iterator[None]:
        before, started = self.current.set(self if forward else None), time.perf_counter()
        try:
            yield
        finally:
            self.seconds += (time.perf_counter() - started) * (1 if forward else -1)
            self.current.reset(before)

    async def awaiting(self, coroutine: Any) -> Any:
        with self.counting():
            return await coroutine


@cache
def leave_out_imports() -> None:
    """Libraries import parts of themselves on first use, which is warm-up and not latency. For child processes only."""
    # Python has no public hook that sees an import end. Each one of a new module goes through this function.
    machinery: Any = importlib._bootstrap
    if (original := getattr(machinery, "_find_and_load", None)) is None:
        return

    def find_and_load(*arguments: Any) -> Any:
        if (watch := _Stopwatch.current.get()) is None:
            return original(*arguments)
        with watch.counting(forward=False):
            return original(*arguments)

    machinery._find_and_load = find_and_load


class TaskScorer(RowScorer):
    """As a scorer it makes one call at a time. If the task `can_share` a loop, many can be `awaited` at once."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Input], timeout: float) -> None:
        super().__init__(function, inputs, timeout)
        self.stride, self.can_share = None, inspect.iscoroutinefunction(function)
        # One loop for the process's life, since a client binds to the first that it meets.
        self.runner = asyncio.Runner()

    def bind(self, rows: Rows, resolved: Resolved, mark: Mark, deadline: float) -> Call:
        def in_turn(indexes: Indexes, results: Results) -> None:
            for index in indexes.tolist():
                mark(index, index + 1)
                try:
                    outcome: Called | RowError = self._call(inputs_at(resolved, index))
                except BaseException as error:
                    outcome = RowError(describe(error))
                results.put(np.array([index]), [outcome])
                if time.monotonic() > deadline:
                    break

        return in_turn

    def _call(self, inputs: dict[str, Any]) -> Called:
        with (watch := _Stopwatch()).counting():
            output = self.function(**inputs)
        if inspect.iscoroutine(output):
            output = self.runner.run(watch.awaiting(output))
        return _called(output, watch)

    async def awaited(self, inputs: dict[str, Any]) -> Called:
        watch = _Stopwatch()
        return _called(await watch.awaiting(self.function(**inputs)), watch)


def inputs_at(resolved: Resolved, index: int) -> dict[str, Any]:
    return {**{name: column[index] for name, column in resolved.columns.items()}, **resolved.constants}


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    raise TypeError(f"{shown(value)} is a {type(value).__name__}")


def _called(output: Any, watch: _Stopwatch) -> Called:
    try:
        text = msgspec.json.encode(output, enc_hook=_plain).decode()
        value_of(text, set())
    except (TypeError, ValueError, RecursionError, BadValue) as error:
        raise RowError(f"The output cannot be stored: {error}. Return text, or other JSON values.") from None
    if len(text) > limits.OUTPUT_LENGTH:
        raise RowError(f"The output is over {limits.OUTPUT_LENGTH // limits.MB} MB. Return less.")
    # Threads of one call may import at the same time, and each takes its own time off.
    return Called(text, round(max(watch.seconds, 0.0), 6))
