"""Turns what an evaluator returns into results: each row is scored, abstained or an error."""

import math
import numbers
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.pieces import SCHEMA as SCHEMA
from marksheet.datasets.pieces import dump as dump
from marksheet.datasets.pieces import load as load
from marksheet.datasets.text import well_formed
from marksheet.model import limits
from marksheet.model.benchmarks import ABSTAIN_LABEL
from marksheet.model.errors import RowError, shown
from marksheet.model.evaluators import PASS_FAIL, Choice, OutputConfig

_KEYS = {"score", "label", "rationale", "explanation"}


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def _number(value: Any) -> float:
    if type(value) in (bool, float):
        return float(value)
    if is_missing(value):
        return math.nan
    if not isinstance(value, numbers.Real | np.bool_ | Decimal):
        raise RowError(f"The score is {shown(value)}. Return a boolean, a number, a label or None.")
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _text(value: Any) -> str | None:
    return value if type(value) is str else None if is_missing(value) else str(value)


def _parts(outcome: Any) -> tuple[float, str | None, str | None]:
    if isinstance(outcome, RowError):
        raise RowError(str(outcome))
    if isinstance(outcome, str):
        return math.nan, str(outcome), None
    if type(outcome) is not dict and not isinstance(outcome, Mapping):
        return _number(outcome), None, None
    if not outcome.keys() <= _KEYS or not ("score" in outcome or "label" in outcome):
        raise RowError(f"The result has the keys {shown(list(outcome))}. Return score or label, and maybe rationale.")
    score, label = outcome.get("score"), outcome.get("label")
    if isinstance(score, str) and label is None:
        score, label = None, score
    return _number(score), _text(label), _text(outcome.get("rationale", outcome.get("explanation")))


def _column(values: list[str | None], limit: int) -> pa.Array:
    if values.count(None) == len(values):
        return pa.nulls(len(values), pa.large_string())
    try:
        column = arrays.texts(values)
        if arrays.longest(column) <= limit:
            return column
    except UnicodeEncodeError:
        pass
    return arrays.texts([text and well_formed(clipped(text, limit)) for text in values])


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def verdicts(output: OutputConfig) -> tuple[Choice, Choice]:
    """What pass and fail become: the labels true and false, or else those with the highest and the lowest score."""
    by_label = {choice.label.lower(): choice for choice in output.values or PASS_FAIL.values}
    if by_label.keys() == {"true", "false"}:
        return by_label["true"], by_label["false"]
    # Where scores do not tell, the sort keeps the order. Only a config from an older store can be so.
    ranked = sorted((each for each in output.values if each.score is not None), key=lambda each: -(each.score or 0))
    ranked = ranked if len(ranked) > 1 else list(output.values)
    return ranked[0], ranked[-1]


class Results:
    """The results of a batch, filled in as its rows are scored."""

    def __init__(self, size: int, longest_rationale: int = limits.RATIONALE_LENGTH) -> None:
        self._longest_rationale = longest_rationale
        # The labels of a pass or a fail, and which each row has. They never become Python strings.
        self._choices: tuple[list[str], Indexes] | None = None
        self.done = np.zeros(size, np.bool_)
        self.score = np.full(size, np.nan)
        self.label, self.rationale, self.error = (np.full(size, None, object) for _ in range(3))

    @property
    def failures(self) -> int:
        return len(self.error) - int(self.error.tolist().count(None))

    def fail(self, index: int | Indexes, message: str) -> None:
        self.done[index], self.error[index] = True, message
        if self._choices:
            self._choices[1][index] = -1
        self.score[index], self.label[index], self.rationale[index] = np.nan, None, None

    def put_scores(self, indexes: Indexes, scores: NDArray[np.float64]) -> None:
        self.done[indexes], self.score[indexes] = True, scores

    def put(self, indexes: Indexes, outcomes: Sequence[Any]) -> None:
        """Record what a function returned for these rows. A RowError stands for one that it raised."""
        with suppress(TypeError, ValueError, OverflowError):
            return self.put_scores(indexes, np.frombuffer(array("d", outcomes)))
        parts, failed = [], {}
        for index, outcome in zip(indexes.tolist(), outcomes):
            try:
                parts.append(_parts(outcome))
            except RowError as error:
                parts.append((math.nan, None, None))
                failed[index] = str(error)
        self.done[indexes] = True
        self.score[indexes], self.label[indexes], self.rationale[indexes] = zip(*parts)
        for index, message in failed.items():
            self.fail(index, message)
        return None

    def conform(self, output: OutputConfig, pass_fail: bool = False) -> None:
        """Hold the results to an output config. With `pass_fail`, a score of 1 is a pass and 0 a fail."""
        score = self.score
        if pass_fail:
            passed, failed = choices = verdicts(output)
            self._choices = [passed.label, failed.label], np.select([score == 1, score == 0], [0, 1], -1)
            for code, choice in enumerate(choices):
                score[self._choices[1] == code] = choice.score
        elif output.abstain is not None:
            abstained = (score == output.abstain) | (self.label == ABSTAIN_LABEL)
            score[abstained], self.label[abstained] = np.nan, None
        if output.kind == "categorical" and not pass_fail:
            self._match_labels(output.values)
        low, high = (
            (-1e300 if output.lower is None else output.lower),
            (1e300 if output.upper is None else output.upper),
        )
        for index in np.flatnonzero((score < low) | (score > high)).tolist():
            self.fail(index, f"The score {score[index]:g} is outside the bounds {low:g} to {high:g}.")
        if output.requires_rationale:
            for index in np.flatnonzero(~np.isnan(score) & ~self.rationale.astype(np.bool_)).tolist():
                self.fail(index, "The criteria requires a rationale, and the result has none.")

    def _match_labels(self, values: Sequence[Choice]) -> None:
        unlabelled, unscored = np.equal(self.label, None), np.isnan(self.score)  # type: ignore[call-overload]
        unmatched = ~(unlabelled & unscored)
        for choice in values:
            same_score = self.score == (np.nan if choice.score is None else choice.score)
            match = unmatched & np.where(unlabelled, same_score, (self.label == choice.label) & (unscored | same_score))
            self.score[match], self.label[match] = choice.score, choice.label
            unmatched &= ~match
        offered = ", ".join(c.label if c.score is None else f"{c.label} ({c.score:g})" for c in values)
        for index in np.flatnonzero(unmatched).tolist():
            given = [] if unlabelled[index] else [f"label {shown(self.label[index])}"]
            given += [] if unscored[index] else [f"score {self.score[index]:g}"]
            self.fail(index, f"The {' with the '.join(given)} is not among the labels: {offered}.")

    def table(self, positions: Indexes, ids: pa.Array) -> pa.Table:
        """The rows that are done."""
        columns = [
            arrays.from_numpy(positions),
            ids,
            arrays.from_numpy(self.score, ~np.isnan(self.score)),
            arrays.coded(*self._choices) if self._choices else _column(self.label.tolist(), limits.LABEL_LENGTH),
            _column(self.rationale.tolist(), self._longest_rationale),
            _column(self.error.tolist(), limits.ERROR_LENGTH),
        ]
        return arrays.take(pa.Table.from_arrays(columns, schema=SCHEMA), np.flatnonzero(self.done))
