"""Puts ground truth and an evaluator's results into the same terms, and measures their agreement."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.numerals import written_number
from marksheet.datasets.text import as_text
from marksheet.model.analysis import Agreement, Dispute
from marksheet.model.benchmarks import ABSTAIN_LABEL
from marksheet.model.classes import Confusion
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.output_configs import OutputConfig
from marksheet.stats import agreement, means
from marksheet.stats.scores import Floats, Scores
from marksheet.stats.totals import of_scores

_MOST_CLASSES = 200
# Whole numbers are read as grades up to a scale of 0 to 10.
_MOST_GRADES = 11


class Answer(NamedTuple):
    label: str
    score: float | None


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = {"true": 1, "false": 0}.get(
            text := value.strip().casefold(), written_number(text) if "," in text else text
        )
    try:
        return number if np.isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _of_number(number: float) -> Answer:
    return Answer(f"{number + 0.0:.15g}", number)


class Terms:
    """An evaluator's answers: its labels, or where it gives none, its numbers."""

    def __init__(self, name: str, output: OutputConfig, seen: list[Answer] | None = None) -> None:
        """`seen` are the labels in its results. Without results, one that declares nothing may be given anything."""
        self.name, self.output = name, output
        self.closed, self.abstain = bool(output.values), output.abstain
        self.answers = [Answer(choice.label, choice.score) for choice in output.values] or seen or []
        self._takes_text = not self.closed and (bool(seen) or (seen is None and output.kind != "continuous"))
        self._by_label = {answer.label.casefold(): answer for answer in self.answers}
        self._by_score = {answer.score: answer for answer in reversed(self.answers) if answer.score is not None}
        self._known: dict[str, Answer | None] = {}

    @classmethod
    def of(cls, scores: Scores) -> Self:
        series, table, seen = scores.series, scores.table, []
        if not series.output.values and table["label"].null_count < len(table):
            found = table.group_by("label", use_threads=False).aggregate([("score", "mean")]).to_pylist()
            seen = [Answer(row["label"], row["score_mean"]) for row in found if row["label"] is not None]
        return cls(series.name, series.output, seen)

    def takes(self, value: Any) -> bool:
        try:
            self.truth(value, "")
        except InvalidInput:
            return False
        return True

    def spelled(self, value: Any) -> str:
        """One spelling for all the ways to give the same answer, such as `true`, `1` and the label that scores 1."""
        try:
            return answer.label.casefold() if (answer := self.truth(value, "")) else ""
        except InvalidInput:
            return as_text(value)

    def _check_bounds(self, number: float, id_: str) -> None:
        lower, upper = self.output.lower, self.output.upper
        if (lower is not None and number < lower) or (upper is not None and number > upper):
            bounds = [f"{word} {bound:g}" for word, bound in (("least", lower), ("most", upper)) if bound is not None]
            raise InvalidInput(
                f"Row {shown(id_)} has the true label {number:g}, which is outside the bounds of {self.name!r}. "
                f"Give a number that is at {' and at '.join(bounds)}."
            )

    def truth(self, value: Any, id_: str) -> Answer | None:
        """What a true label means for this evaluator. None is no truth."""
        text = as_text(value).strip()
        if text not in self._known:
            number = _number(value)
            found = self._by_label.get(text.casefold()) or (None if number is None else self._by_score.get(number))
            if found is None and (
                value is None
                or not text
                or (self.abstain is not None and (text == ABSTAIN_LABEL or number == self.abstain))
            ):
                return None
            if found is None and (self.closed or (number is None and not self._takes_text)):
                remedy = (
                    choices(text, (answer.label for answer in self.answers)) if self.answers else "It gives numbers."
                )
                raise InvalidInput(
                    f"Row {shown(id_)} has the true label {shown(value)}, which {self.name!r} lacks. " + remedy
                )
            if found is None and number is not None:
                self._check_bounds(number, id_)
            self._known[text] = found or (Answer(text, None) if number is None else _of_number(number))
        return self._known[text]


def _is_continuous(terms: Terms, scores: Scores, true: list[Answer], true_numbers: Floats) -> bool:
    """Whether the scores are amounts, which can be near the truth, and not classes, which are right or wrong."""
    if terms.closed or set(true) <= set(terms.answers):
        return False
    values = np.unique(np.append(scores.score[~np.isnan(scores.score)], true_numbers))
    if np.isin(values, (0, 1)).all():
        return False
    return terms.output.kind == "continuous" or len(values) > _MOST_GRADES or bool((values % 1).any())


def measure(scores: Scores, truths: Mapping[int, Any], listed: slice, units: Indexes | None = None) -> Agreement:
    """`truths` are by index into the results, and so are `units` of sampling, if rows are trials."""
    terms, ids, labels = Terms.of(scores), scores.table["id"].to_pylist(), scores.table["label"].to_pylist()
    known = {index: truth for index, value in sorted(truths.items()) if (truth := terms.truth(value, ids[index]))}
    every = np.fromiter(known, np.int64, len(known))
    errors, indexes = int(scores.error[every].sum()), every[scores.scored[every]].tolist()
    counted: dict[str, Any] = {
        "name": scores.series.name,
        "n": len(indexes),
        "errors": errors,
        "abstained": len(known) - len(indexes) - errors,
    }
    if not indexes:
        return Agreement(**counted, notes=["No row has both a true label and a result."])
    true, numbers = [known[index] for index in indexes], scores.score[indexes]
    given = [labels[index] or _of_number(number).label for index, number in zip(indexes, numbers.tolist())]
    true_numbers = np.array([answer.score for answer in true], np.float64)
    if not np.isnan(true_numbers + numbers).any():
        counted["spearman"] = agreement.spearman(true_numbers, numbers)
        if _is_continuous(terms, scores, true, true_numbers):
            gaps = np.abs(numbers - true_numbers)
            furthest = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
            pearson = agreement.pearson(true_numbers, numbers)
            return Agreement(
                **counted,
                pearson=pearson,
                disputed=len(furthest),
                mean_absolute_error=float(gaps.mean()),
                disputes=[
                    Dispute(ids[indexes[n]], int(scores.position[indexes[n]]), true[n].label, f"{numbers[n]:.6g}")
                    for n in furthest[listed].tolist()
                ],
                notes=["A correlation is undefined, because one side never varies."] if pearson is None else [],
            )
    seen = {*given, *(answer.label for answer in true)}
    if len(seen) > _MOST_CLASSES:
        return Agreement(
            **counted, notes=[f"There are over {_MOST_CLASSES} different answers, so they are not counted as labels."]
        )
    classes = [a.label for a in terms.answers if terms.closed] or sorted(
        seen, key=lambda each: (_number(each) or 0, each)
    )
    code = {label: number for number, label in enumerate(classes)}
    rows, columns = np.array([code[answer.label] for answer in true]), np.array([code[label] for label in given])
    counts = np.bincount(rows * len(classes) + columns, minlength=len(classes) ** 2).reshape(len(classes), -1)
    agreed, kappa = int(counts.trace()), agreement.kappa(counts)
    return Agreement(
        **counted,
        agreed=agreed,
        disputed=len(indexes) - agreed,
        accuracy=agreed / len(indexes),
        ci=means.of(of_scores((rows == columns) * 1.0, None if units is None else units[indexes]), (0, 1), True).ci,
        macro_f1=agreement.macro_f1(counts),
        kappa=kappa,
        confusion=Confusion(classes, counts.tolist()),
        disputes=[
            Dispute(ids[indexes[n]], int(scores.position[indexes[n]]), true[n].label, given[n])
            for n in np.flatnonzero(rows != columns)[listed].tolist()
        ],
        notes=["Kappa is undefined, because every label on both sides is the same."] if kappa is None else [],
    )
