"""Calls the application under test, and keeps each call's output and latency as fields."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from marksheet.evaluators.code.stopwatch import Stopwatch
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.mapping import Resolved
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Call, Mark
from marksheet.model import limits
from marksheet.model.errors import RowError, shown

_HEAD_START_SECONDS = 1.0
HEAD_START_POLL_SECONDS = 0.005


class Called(NamedTuple):
    """`output` is JSON text, and `latency` is in seconds. A reply from a batch has none."""

    output: str
    latency: float | None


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


class TaskScorer(RowScorer):
    """As a scorer it makes one call at a time. If the task `can_share` a loop, many can be `awaited` at once."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Input], timeout: float) -> None:
        super().__init__(function, inputs, timeout)
        self.stride, self.can_share = None, inspect.iscoroutinefunction(function)
        # One loop for the process's life, since a client binds to the first that it meets.
        self.runner = asyncio.Runner()
        self._first: Stopwatch | None = None
        self._warm, self._lock = False, threading.Lock()

    def admit(self) -> Stopwatch | None:
        """The stopwatch of a call that may begin, or None while the first call in this process has a head start.

        What that one imports or sets up would hold up the calls beside it, and count as their latency.
        """
        with self._lock:
            if self._first is None:
                self._first = Stopwatch()
                return self._first
            return Stopwatch() if self._warm or self._first.seconds > _HEAD_START_SECONDS else None

    @contextmanager
    def _timing(self, watch: Stopwatch) -> Iterator[None]:
        try:
            with watch.running():
                yield
        finally:
            self._warm = True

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
        while not (watch := self.admit()):
            time.sleep(HEAD_START_POLL_SECONDS)
        with self._timing(watch):
            output = self.function(**inputs)
        if inspect.iscoroutine(output):
            return self.runner.run(self.awaited(lambda: output, watch))
        return _called(output, watch)

    async def awaited(self, call: Callable[[], Any], watch: Stopwatch) -> Called:
        with self._timing(watch):
            output = await call()
        return _called(output, watch)


def inputs_at(resolved: Resolved, index: int) -> dict[str, Any]:
    return {**{name: column[index] for name, column in resolved.columns.items()}, **resolved.constants}


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    raise TypeError(f"{shown(value)} is a {type(value).__name__}")


def _called(output: Any, watch: Stopwatch) -> Called:
    try:
        text = msgspec.json.encode(output, enc_hook=_plain).decode()
        value_of(text, set())
    except (TypeError, ValueError, RecursionError, BadValue) as error:
        raise RowError(f"The output cannot be stored: {error}. Return text, or other JSON values.") from None
    if len(text) > limits.OUTPUT_LENGTH:
        raise RowError(f"The output is over {limits.OUTPUT_LENGTH // limits.MB} MB. Return less.")
    return Called(text, round(watch.seconds, 6))
