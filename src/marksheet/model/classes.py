"""The figures of a classification, which are of all its rows together and are no mean of their scores."""

from msgspec import Struct

# The built-in, and the key under which its macro F1 is reported, compared and gated.
CLASSIFICATION, MACRO_F1 = "classification", "macro_f1"
# What stands for an empty answer, and for the answers that have no column in a confusion matrix.
NO_ANSWER, OTHER_ANSWERS = "(no answer)", "(other)"


class Answer(Struct, frozen=True):
    """The metadata of a row's result."""

    expected: str
    predicted: str


class Confusion(Struct, frozen=True):
    """`counts[i][j]` rows have the true label `labels[i]`, and were given `labels[j]`."""

    labels: list[str]
    counts: list[list[int]]


class ClassFigures(Struct, frozen=True):
    """`rows` are of this class, and `predicted` were said to be. A class that is never predicted has no precision."""

    name: str
    rows: int
    predicted: int
    precision: float | None
    recall: float
    f1: float


class Classes(Struct, frozen=True):
    """The classes are the values of `expected`. The labels of `confusion` go on with answers that are none of them."""

    evaluator: str
    classes: list[ClassFigures]
    macro_precision: float
    macro_recall: float
    macro_f1: float
    ci: tuple[float, float] | None
    confusion: Confusion | None
    notes: list[str]
