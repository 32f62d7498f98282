"""Puts ground truth and an evaluator's results into the same terms, and measures their agreement."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from marksheet.datasets.text import as_text
from marksheet.model.analysis import Agreement, Confusion, Dispute
from marksheet.model.benchmarks import ABSTAIN_LABEL
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.stats import agreement
from marksheet.stats.intervals import wilson
from marksheet.stats.scores import Scores

_MOST_CLASSES = 200


class Answer(NamedTuple):
    label: str
    score: float | None


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = {"true": 1, "false": 0}.get(value.strip().casefold(), value)
    try:
        return number if np.isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _of_number(number: float) -> Answer:
    return Answer(f"{number + 0.0:.15g}", number)


class Terms:
    """An evaluator's answers: its labels, or where it gives none, its numbers."""

    def __init__(self, scores: Scores) -> None:
        self.scores, output = scores, scores.execution.output
        self.closed, self.abstain = bool(output.values), output.abstain
        self.answers = [Answer(choice.label, choice.score) for choice in output.values]
        if not self.closed and scores.table["label"].null_count < len(scores.table):
            seen = scores.table.group_by("label", use_threads=False).aggregate([("score", "mean")]).to_pylist()
            self.answers = [Answer(row["label"], row["score_mean"]) for row in seen if row["label"] is not None]
        self._by_label = {answer.label.casefold(): answer for answer in self.answers}
        self._by_score = {answer.score: answer for answer in reversed(self.answers) if answer.score is not None}
        self._known: dict[str, Answer | None] = {}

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
            if found is None and (self.closed or (not self.answers and number is None)):
                remedy = (
                    choices(text, (answer.label for answer in self.answers)) if self.answers else "It gives numbers."
                )
                raise InvalidInput(
                    f"Row {shown(id_)} has the true label {shown(value)}, which {self.scores.execution.name!r} lacks. "
                    + remedy
                )
            self._known[text] = found or (Answer(text, None) if number is None else _of_number(number))
        return self._known[text]


def measure(scores: Scores, truths: Mapping[int, Any], most_disputes: int) -> Agreement:
    """`truths` are by index into the results."""
    terms, ids, labels = Terms(scores), scores.table["id"].to_pylist(), scores.table["label"].to_pylist()
    known = {index: truth for index, value in sorted(truths.items()) if (truth := terms.truth(value, ids[index]))}
    every = np.fromiter(known, np.int64, len(known))
    errors, indexes = int(scores.error[every].sum()), every[scores.scored[every]].tolist()
    counted: dict[str, Any] = {
        "name": scores.execution.name,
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
        accuracy=agreed / len(indexes),
        ci=wilson(agreed, len(indexes)),
        macro_f1=agreement.macro_f1(counts),
        kappa=kappa,
        confusion=Confusion(classes, counts.tolist()),
        disputes=[
            Dispute(ids[indexes[n]], int(scores.position[indexes[n]]), true[n].label, given[n])
            for n in np.flatnonzero(rows != columns)[:most_disputes].tolist()
        ],
        notes=["Kappa is undefined, because every label on both sides is the same."] if kappa is None else [],
    )
