"""The one runner of built-in and code evaluators: it maps inputs, isolates bad rows and watches the time."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.evaluators import builtin, mapping
from marksheet.evaluators.builtin.scorer import BuiltinScorer
from marksheet.evaluators.code.live import unpickled
from marksheet.evaluators.code.loading import describe, load
from marksheet.evaluators.code.row import RowScorer
from marksheet.evaluators.code.signature import Signature, signature
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.judge import placeholders
from marksheet.evaluators.judge.prompt import inputs_of
from marksheet.evaluators.results import Results
from marksheet.evaluators.scorer import Mark, Plan, Scorer
from marksheet.model import limits
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Builtin, Definition, InputMapping, Judge

RETIRED = "The built-in {!r} is no longer installed. Install it again, or detach it."


class Outcome(NamedTuple):
    """`passed` and `failed` count only rows that reached the function."""

    results: Results
    passed: int
    failed: int


def signature_of(definition: Definition, known: Collection[str] = ()) -> Signature:
    """What an evaluator takes, without running anything. `known` are the fields and the mapped names."""
    if isinstance(definition, Builtin):
        return Signature(False, _installed(definition).inputs, False)
    if isinstance(definition, Judge):
        return Signature(False, inputs_of(definition, known), False)
    return signature(definition)


def checked_mapping(
    definition: Definition, given: InputMapping, fields: Collection[str], words: Mapping[str, str] = {}
) -> InputMapping:
    shape = signature_of(definition, known := mapping.known_names(given, fields))
    if isinstance(definition, Judge):
        placeholders.check(definition, {*known, *words})
    checked = mapping.checked(given, shape.inputs, fields, words, shape.open_ended)
    if isinstance(definition, Judge):
        placeholders.check_reads_rows(shape.inputs, checked, fields)
    return checked


def mapped_inputs(shape: Signature) -> Sequence[Input]:
    return () if shape.frame else shape.inputs


def needed_fields(plan: Plan) -> set[str] | None:
    shape = signature_of(plan.definition, mapping.known_names(plan.mapping, plan.fields))
    return None if shape.frame else mapping.needed_fields(plan.mapping, shape.inputs, plan.fields)


def _installed(definition: Builtin) -> builtin.BuiltinDefinition:
    if (found := builtin.find(definition.name)) is None:
        raise InvalidInput(RETIRED.format(definition.name))
    found.check_available()
    return found


class Runner:
    """Making one runs the user's module, so only a child process may, unless it is given the live `function`."""

    def __init__(self, plan: Plan, function: Callable[..., Any] | None = None) -> None:
        self.plan, definition = plan, plan.definition
        self.scorer: Scorer
        self._longest = limits.RATIONALE_LENGTH
        assert not isinstance(definition, Judge)
        if isinstance(definition, Builtin):
            self.scorer = BuiltinScorer(_installed(definition), plan.mapping, plan.fields)
            return
        function = function or (unpickled(plan.pickled) if plan.pickled else load(definition))
        if (shape := signature(definition)).frame:
            from marksheet.evaluators.code.frame import FrameScorer

            self.scorer = FrameScorer(function, shape.inputs, plan)
        elif definition.calling:
            from marksheet.evaluators.code.task import timed

            self.scorer, self._longest = (
                RowScorer(timed(function), shape.inputs, definition.timeout),
                limits.OUTPUT_LENGTH,
            )
        else:
            self.scorer = RowScorer(function, shape.inputs, definition.timeout)

    def _resolve(self, rows: Rows) -> tuple[mapping.Resolved, Indexes]:
        resolved = mapping.resolve(rows, self.plan.mapping, self.scorer.inputs, self.plan.fields)
        return resolved, np.delete(np.arange(len(rows)), list(resolved.errors))

    def score(self, rows: Rows, budget: float, mark: Mark, together: bool = False) -> Outcome:
        """Score rows until `budget` seconds have passed.

        `together` takes them all: in one call, whose failure is every row's, or for a row function one after another.
        """
        deadline, results = math.inf if together else time.monotonic() + budget, Results(len(rows), self._longest)
        resolved, usable = self._resolve(rows)
        call = self.scorer.bind(rows, resolved, mark, deadline)
        stride = len(rows) if not self.scorer.stride else 1 if together else self.scorer.stride
        waiting = [usable[start : start + stride] for start in range(0, len(usable), stride)][::-1]
        progressed = False
        while waiting and not (progressed and time.monotonic() > deadline):
            indexes = waiting.pop()
            mark(int(indexes[0]), int(indexes[-1]) + 1)
            try:
                call(indexes, results)
            except BaseException as error:
                if len(indexes) > 1 and not together:
                    waiting += np.array_split(indexes, 2 if len(indexes) > 3 else len(indexes))[::-1]
                    continue
                results.fail(indexes, describe(error))
            progressed = True
        results.conform(self.plan.output, self.scorer.pass_fail)
        failed = results.failures
        passed = int(results.done.sum()) - failed
        for index, message in resolved.errors.items():
            results.fail(index, message)
        return Outcome(results, passed, failed)
