"""The results of a batch: each row is an error, or is scored or abstained in each series."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays, pieces
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.pieces import SCHEMA
from marksheet.datasets.text import well_formed
from marksheet.evaluators.returned import Reading, read
from marksheet.model import limits
from marksheet.model.benchmarks import ABSTAIN_LABEL
from marksheet.model.errors import RowError, shown
from marksheet.model.output_configs import PASS_FAIL, Choice, OutputConfig
from marksheet.model.series import TOO_MANY, is_key, passed_key

# A row's index, and what is wrong with its result.
_Faults = Iterator[tuple[int, str]]
_NOT_SERIES = ("score", "label", "explanation")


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


class _Series:
    """One series of a batch."""

    def __init__(self, size: int) -> None:
        self.score = np.full(size, np.nan)
        self.label = np.full(size, None, object)
        self._rationales = pa.nulls(size, pa.large_string())
        # Metadata and directions, which few evaluators give.
        self.further: dict[str, NDArray[Any]] = {}
        # The labels of a pass or a fail, and which each row has. They never become Python strings.
        self._choices: tuple[list[str], Indexes] | None = None

    @cached_property
    def rationale(self) -> NDArray[Any]:
        """Rationales stay as Arrow until something needs them row by row."""
        texts = np.full(len(self.score), None, object)
        if self._rationales.null_count < len(texts):
            texts[:] = self._rationales.to_pylist()
        return texts

    def put_rationales(self, indexes: Indexes, texts: pa.Array) -> None:
        is_whole = "rationale" not in vars(self) and np.array_equal(indexes, np.arange(len(self.score)))
        if is_whole and arrays.longest(texts) <= limits.RATIONALE_LENGTH:
            self._rationales = texts
        else:
            self.rationale[indexes] = texts.to_pylist()

    def put(self, indexes: Indexes, readings: Sequence[Reading]) -> None:
        self.score[indexes] = [each.score for each in readings]
        self.label[indexes] = [each.label for each in readings]
        self.rationale[indexes] = [each.rationale for each in readings]
        self.put_further("metadata", indexes, [each.metadata for each in readings])
        self.put_further("direction", indexes, [each.direction for each in readings])

    def put_further(self, part: str, indexes: Indexes, values: Sequence[str | None]) -> None:
        if part not in self.further and any(values):
            self.further[part] = np.full(len(self.score), None, object)
        if part in self.further:
            self.further[part][indexes] = values

    def clear(self, index: int | Indexes) -> None:
        if self._choices:
            self._choices[1][index] = -1
        self.score[index] = np.nan
        for texts in (self.label, self.rationale, *self.further.values()):
            texts[index] = None

    def conform(self, output: OutputConfig, pass_fail: bool) -> _Faults:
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
            yield from self._match_labels(output.values)
        low, high = (
            (-1e300 if output.lower is None else output.lower),
            (1e300 if output.upper is None else output.upper),
        )
        for index in np.flatnonzero((score < low) | (score > high)).tolist():
            yield index, f"The score {score[index]:g} is outside the bounds {low:g} to {high:g}."
        if output.requires_rationale:
            for index in np.flatnonzero(~np.isnan(score) & ~self.rationale.astype(np.bool_)).tolist():
                yield index, "The criteria requires a rationale, and the result has none."

    def _match_labels(self, values: Sequence[Choice]) -> _Faults:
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
            yield index, f"The {' with the '.join(given)} is not among the labels: {offered}."

    def passes(self, threshold: float, output: OutputConfig) -> "_Series":
        """Whether each score is the threshold or better."""
        lower_wins: Any = output.direction == "MINIMIZE"
        if "direction" in self.further and output.follows_results:
            lower_wins = self.further["direction"] == "MINIMIZE"
        passed = _Series(len(self.score))
        passed.score[:] = np.where(lower_wins, self.score <= threshold, self.score >= threshold)
        passed.score[np.isnan(self.score)] = np.nan
        list(passed.conform(PASS_FAIL, pass_fail=True))
        return passed

    def columns(self) -> dict[str, pa.Array]:
        return {
            "score": arrays.from_numpy(self.score, ~np.isnan(self.score)),
            "label": arrays.coded(*self._choices)
            if self._choices
            else _column(self.label.tolist(), limits.LABEL_LENGTH),
            "rationale": _column(self.rationale.tolist(), limits.RATIONALE_LENGTH)
            if "rationale" in vars(self)
            else self._rationales,
            **{part: arrays.texts(values.tolist()) for part, values in self.further.items()},
        }


class Results:
    """The results of a batch, filled in as its rows are scored. A row's error is one in every series."""

    def __init__(self, size: int) -> None:
        self.done, self.error = np.zeros(size, np.bool_), np.full(size, None, object)
        self.plain = _Series(size)
        self._series: dict[str | None, _Series] = {None: self.plain}

    @property
    def failures(self) -> int:
        return len(self.error) - int(self.error.tolist().count(None))

    def fail(self, index: int | Indexes, message: str) -> None:
        self.done[index], self.error[index] = True, message
        for series in self._series.values():
            series.clear(index)

    def _admit(self, keys: Sequence[str]) -> None:
        """Start the series of all these keys, or of none."""
        new = [key for key in keys if key not in self._series]
        if len(self._series) - 1 + len(new) > limits.SERIES:
            raise RowError(TOO_MANY)
        for key in new:
            if not is_key(key):
                raise RowError(f"{shown(key)} cannot name a score. Use 1 to {limits.NAME_LENGTH} printable characters.")
        self._series |= {key: _Series(len(self.done)) for key in new}

    def put_scores(self, indexes: Indexes, scores: NDArray[np.float64], key: str | None = None) -> None:
        if key is not None:
            if np.isnan(scores).all():
                return
            self._admit([key])
        self.done[indexes], self._series[key].score[indexes] = True, scores

    def _put_by_key(self, indexes: Indexes, outcomes: Sequence[Any]) -> bool:
        """Record dicts of numbers and a rationale by column, which is several times as fast. False for all else."""
        if set(map(type, outcomes)) != {dict} or "score" in outcomes[0] or "label" in outcomes[0]:
            return False
        keys = dict.fromkeys(chain.from_iterable(outcomes))
        if len(keys.keys() | self._series.keys()) > limits.SERIES or not keys.keys().isdisjoint(_NOT_SERIES):
            return False
        columns = {key: list(map(dict.get, outcomes, repeat(key))) for key in keys}
        rationales = columns.pop("rationale", [None])
        if not set(map(type, rationales)) <= {str, NoneType} or not all(
            type(key) is str and is_key(key) and set(map(type, column)) <= {bool, int, float, NoneType}
            for key, column in columns.items()
        ):
            return False
        try:
            scores = {key: np.array(column, np.float64) for key, column in columns.items()}
        except OverflowError:
            return False
        self.done[indexes], self.plain.rationale[indexes] = True, np.array(rationales, object)
        for key, column in scores.items():
            self.put_scores(indexes, column, key)
        return True

    def _put_alike(self, indexes: Indexes, outcomes: Sequence[Any]) -> bool:
        """Record readings that all have the same series, a series at a time. False for all else."""
        if set(map(type, outcomes)) != {Reading} or len({tuple(each.keyed or ()) for each in outcomes}) > 1:
            return False
        keys = list(outcomes[0].keyed or ())
        try:
            self._admit(keys)
        except RowError:
            return False
        self.done[indexes] = True
        self.plain.put(indexes, outcomes)
        for key in keys:
            self._series[key].put(indexes, [each.keyed[key] for each in outcomes])
        return True

    def put(self, indexes: Indexes, outcomes: Sequence[Any]) -> None:
        """Record what a function returned for these rows. A RowError stands for one that it raised."""
        with suppress(TypeError, ValueError, OverflowError):
            return self.put_scores(indexes, np.frombuffer(array("d", outcomes)))
        if self._put_by_key(indexes, outcomes) or self._put_alike(indexes, outcomes):
            return None
        readings, failed = [], {}
        keyed: dict[str, dict[int, Reading]] = {}
        for index, outcome in zip(indexes.tolist(), outcomes):
            try:
                if (reading := read(outcome)).keyed:
                    if not reading.keyed.keys() <= self._series.keys():
                        self._admit(list(reading.keyed))
                    for key, own in reading.keyed.items():
                        keyed.setdefault(key, {})[index] = own
            except RowError as error:
                reading, failed[index] = Reading(), error.message
            readings.append(reading)
        self.done[indexes] = True
        self.plain.put(indexes, readings)
        for key, by_index in keyed.items():
            self._series[key].put(np.fromiter(by_index, np.int64), list(by_index.values()))
        for index, message in failed.items():
            self.fail(index, message)
        return None

    def conform(self, output: OutputConfig, pass_fail: bool = False) -> None:
        """Hold each series to its output config. With `pass_fail`, a score of 1 is a pass and 0 a fail."""
        for key, series in list(self._series.items()):
            own = output.of(key)
            if key is not None and (refusal := _refusal(output, key)):
                self.fail(np.flatnonzero(~np.isnan(series.score) | series.label.astype(np.bool_)), refusal)
                del self._series[key]
                continue
            is_declared = key in (output.series or ())
            for index, fault in series.conform(own, own.values == PASS_FAIL.values if is_declared else pass_fail):
                self.fail(index, fault if key is None else f"{key}: {fault}")
        self.apply_thresholds(output)

    def apply_thresholds(self, output: OutputConfig) -> None:
        for key, series in list(self._series.items()):
            own = output.of(key)
            if own.threshold is not None and not np.isnan(series.score).all():
                self._series[passed_key(key)] = series.passes(own.threshold, own)

    def table(self, positions: Indexes, ids: pa.Array) -> pa.Table:
        """The rows that are done, as a piece."""
        columns = dict.fromkeys(SCHEMA.names) | {"position": arrays.from_numpy(positions), "id": ids}
        columns["error"] = _column(self.error.tolist(), limits.ERROR_LENGTH)
        for key, series in self._series.items():
            columns |= {pieces.column(part, key): v for part, v in series.columns().items()}
        return arrays.take(pieces.of(columns), np.flatnonzero(self.done))


def _refusal(output: OutputConfig, key: str) -> str | None:
    if output.abstain is not None:
        return f"A criteria takes one score, and the result has {shown(key)} in its place. Return `score`."
    if output.derives(key):
        return f"The key {shown(key)} names the series that the threshold gives. Use another key."
    return None
