"""Precision, recall and F1 by class, and macro F1 with its interval, alone or as the difference of two runs."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.analysis import Interval
from marksheet.model.classes import OTHER_ANSWERS, Classes, ClassFigures, Confusion
from marksheet.stats import beta
from marksheet.stats.intervals import clipped, hull, t_quantile
from marksheet.stats.scores import Floats
from marksheet.stats.units import spread

NONE = -1
MOST_IN_MATRIX = 200
_STRAYS_IN_MATRIX = 5
# A class with few cases, or with no mistake, shows less spread than it has. So each class adds the variance that this
# many unseen cases would bring. That is a heuristic, whose coverage the tests simulate.
_UNSEEN = 1.5


class Answers(NamedTuple):
    """Each row's true and predicted class, as indexes of names, or NONE."""

    truth: Indexes
    given: Indexes

    def at(self, rows: Indexes) -> "Answers":
        return Answers(self.truth[rows], self.given[rows])


class Estimate(NamedTuple):
    """`p` is that of the value's being 0."""

    value: float
    ci: Interval | None = None
    p: float | None = None


def _among(classes: Indexes, answers: Answers) -> Answers:
    """As indexes of `classes`. Any other answer has the next index."""
    place = np.full(max(answers.truth.max(), answers.given.max()) + 2, len(classes))
    place[classes] = np.arange(len(classes))
    return Answers(place[answers.truth], place[answers.given])


def _distinct(keys: Indexes) -> tuple[Indexes, Indexes]:
    """The different keys, and which each is. Sorting is spared where the keys are dense."""
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def _left_out(answers: Answers, units: Indexes, copies: Floats) -> tuple[float, Floats, float]:
    """Macro F1, how it moves without each unit, and the variance of unseen cases. Unit i occurs `copies[i]` times."""
    classes = _distinct(answers.truth)[0]
    (truth, given), k = _among(classes, answers), len(classes)
    named, right = given < k, truth == given
    # F1 is the share of a class's mentions, as truth or as answer, that are in rows where the two agree.
    keys, which = _distinct(np.append(units * k + truth, (units * k + given)[named]))
    unit, class_ = np.divmod(keys, k)
    own_hits, own_mentions = np.bincount(which, np.append(right, right[named])), np.bincount(which)
    hits, mentions, cases = (np.bincount(class_, each * copies[unit]) for each in (own_hits, own_mentions, 1.0))
    f1 = hits / mentions
    moved = (hits[class_] - own_hits) / np.maximum(mentions[class_] - own_mentions, 1) - f1[class_]
    return float(f1.mean()), np.bincount(unit, moved) / k, _UNSEEN * float(np.square(1 / (k * (cases + 1))).sum())


def _jackknife(sides: Sequence[Answers], units: Indexes, copies: Floats, df: int) -> Estimate:
    """Rare classes bias the value, so the interval spans those with and without the correction for that."""
    value, shifts, unseen = _left_out(sides[-1], units, copies)
    if len(sides) > 1:
        base = _left_out(sides[0], units, copies)
        value, shifts, unseen = value - base[0], shifts - base[1], max(unseen, base[2])
    if (count := float(copies.sum())) < 2:
        return Estimate(value)
    mean = float(shifts @ copies) / count
    error = math.sqrt(float(np.square(shifts - mean) @ copies) * (count - 1) / count + unseen)
    low, high = sorted((value, value - (count - 1) * mean))
    margin, t = t_quantile(df) * error, max(low, -high, 0.0) / error
    return Estimate(value, (low - margin, high + margin), beta.t_test_p(t, df))


def macro_f1_value(answers: Answers) -> float:
    truth, given = answers
    size = max(truth.max(), given.max()) + 1
    rows, said, right = (
        np.bincount(each, minlength=size) for each in (truth, given[given != NONE], truth[truth == given])
    )
    return float((2 * right[rows > 0] / (rows + said)[rows > 0]).mean())


def macro_f1(sides: Sequence[Answers], units: Indexes | None = None) -> Estimate:
    """Of one run's answers, or the second's minus the first's on the same rows. `units` are those of sampling."""
    rows = len(sides[0].truth)
    # Rows that are alike move the value alike, so one stands for them all.
    kinds = np.zeros(rows, np.int64)
    for column in (column for side in sides for column in side):
        kinds = _distinct(kinds * (column.max() + 2) + column + 1)[1]
    copies = np.bincount(kinds).astype(np.float64)
    examples = np.empty(len(copies), np.int64)
    examples[kinds] = np.arange(rows)
    value, ci, p = _jackknife([side.at(examples) for side in sides], np.arange(len(copies)), copies, max(rows - 1, 1))
    if units is not None and len(sizes := np.bincount(units := _distinct(units)[1])) < rows:
        by_unit = _jackknife(sides, units, np.ones(len(sizes)), spread(sizes, sizes).df)
        # Units can agree by chance, so they never make a figure surer than its rows do.
        ci, p = ci and by_unit.ci and hull(ci, by_unit.ci), by_unit.p and max(p or 0.0, by_unit.p)
    return Estimate(value, ci and clipped(ci, (-1.0 if len(sides) > 1 else 0.0, 1.0)), p)


def _natural(name: str) -> list[str | int]:
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name))]


def columns(answers: Answers, names: Sequence[str]) -> tuple[Indexes, Indexes]:
    """The classes by name, and the answers that are no class, commonest first."""
    classes = np.array(sorted(_distinct(answers.truth)[0].tolist(), key=lambda code: _natural(names[code])))
    counts = np.bincount(answers.given, minlength=len(names))
    counts[classes] = 0
    return classes, np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def unlisted(answers: Answers, names: Sequence[str]) -> Indexes:
    """The answers that share the last column of the confusion matrix."""
    return columns(answers, names)[1][_STRAYS_IN_MATRIX:]


def _confusion(answers: Answers, names: Sequence[str], classes: Indexes, strays: Indexes) -> Confusion:
    listed = np.append(classes, strays[:_STRAYS_IN_MATRIX])
    labels = [names[code] for code in listed.tolist()] + [OTHER_ANSWERS] * (len(strays) > _STRAYS_IN_MATRIX)
    (truth, given), size = _among(listed, answers), len(labels)
    return Confusion(labels, np.bincount(truth * size + given, minlength=size * size).reshape(size, size).tolist())


def figures(evaluator: str, answers: Answers, names: Sequence[str], ci: Interval | None, notes: list[str]) -> Classes:
    (classes, strays), notes = columns(answers, names), [*notes]
    counted = answers.truth, answers.given, answers.truth[answers.truth == answers.given]
    rows, said, right = (np.bincount(each, minlength=len(names))[classes].tolist() for each in counted)
    each = [
        ClassFigures(names[code], n, m, hits / m if m else None, hits / n, 2 * hits / (n + m))
        for code, n, m, hits in zip(classes, rows, said, right)
    ]
    k, f1 = len(each), math.fsum(one.f1 for one in each)
    if len(strays):
        notes.append(
            f"Answers that are no expected class count as wrong: {sum(rows) - sum(said):,}. Were each different one a "
            f"class too, as in scikit-learn by default, macro F1 would be {f1 / (k + len(strays)):.4f}."
        )
    if 0 in said:
        notes.append("A class that is never predicted has no precision, and counts as 0 in the macro precision.")
    if k > MOST_IN_MATRIX:
        notes.append(f"A confusion matrix has at most {MOST_IN_MATRIX} classes, and there are {k:,}.")
    confusion = _confusion(answers, names, classes, strays) if k <= MOST_IN_MATRIX else None
    precision, recall = sum(one.precision or 0.0 for one in each) / k, sum(one.recall for one in each) / k
    return Classes(evaluator, each, precision, recall, f1 / k, ci, confusion, notes)
