"""How well a ranking finds the relevant documents. The measures are those of NIST's trec_eval, cut at `k`."""

import re
from collections.abc import Callable
from functools import lru_cache
from math import log2
from typing import Annotated, Any

from marksheet.evaluators import paths
from marksheet.evaluators.builtin.definition import Batch, Objection, Prepared, Screen, Trait, builtin
from marksheet.evaluators.builtin.parameters import SHARE
from marksheet.evaluators.json_text import opened
from marksheet.evaluators.suggested_paths import spelled_step
from marksheet.model.errors import RowError, shown
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.remedies import remedy

_SERIES = {**dict.fromkeys(("recall", "precision", "ndcg", "map", "mrr"), SHARE), "hit": PASS_FAIL}
_UNDEFINED = {**dict.fromkeys(_SERIES), "rationale": "No document is relevant, so there is nothing to find."}
_SHAPES = {
    "retrieved": "a list of ids or texts, best first",
    "relevant": 'a list of ids or texts, or ids with grades such as {"a": 2, "b": 1}',
}
# Fewer may be a title that serves as an id.
_PASSAGE_WORDS = 6
_MAY_BE_SEVERAL = re.compile(r"[\s,;|]|^[\[{(]").search


def _name(document: Any) -> str:
    """An id is the same as a number and as text, since the keys of JSON can only be text."""
    if type(document) is str:
        return document
    if type(document) is int or (type(document) is float and document.is_integer()):
        return str(int(document))
    raise ValueError


def _documents(value: Any) -> list[str]:
    if type(value) is not list and type(value := opened(value)) is not list:
        if value is None or value == "":
            return []
        if _MAY_BE_SEVERAL(only := _name(value)):
            raise ValueError
        return [only]
    try:
        # The quickest proof that all are text.
        "".join(value)
    except TypeError:
        return list(map(_name, value))
    return value


def _gains(value: Any) -> dict[str, float]:
    """The relevant documents, each with its grade."""
    if type(value) is str:
        value = opened(value)
    if type(value) is dict and "id" in value and value.keys() <= {"id", "grade"}:
        value = [value]
    if type(value) is list and value and type(value[0]) is dict:
        value = _by_id(value)
    if type(value) is not dict:
        return dict.fromkeys(_documents(value), 1)
    try:
        return {document: grade for document, grade in value.items() if grade > 0}
    except TypeError:
        raise ValueError from None


def _by_id(graded: list[Any]) -> dict[str, Any]:
    grades: dict[str, Any] = {}
    for each in graded:
        is_graded = type(each) is dict and "id" in each and "grade" in each
        if not is_graded or grades.setdefault(_name(each["id"]), each["grade"]) != each["grade"]:
            raise ValueError
    return grades


_READERS: dict[str, Callable[[Any], Any]] = {"relevant": _gains, "retrieved": _documents}


def _reads(name: str, value: Any) -> bool:
    try:
        _READERS[name](value)
    except ValueError:
        return False
    return True


def _misshapen(name: str, value: Any, path: str | None = None) -> str:
    problem = f"Input {name!r} is {shown(value)}, but must be {_SHAPES[name]}."
    if type(value := opened(value)) is str:
        return f'{problem} This text may be one document or several. Write it as a JSON list, such as ["a", "b"].'
    steps = []
    if path and type(value) is dict:
        steps = [spelled_step(key) for key, inner in value.items() if type(inner) in (list, dict)]
    elif path and type(value) is list and type(first := value[0]) is dict:
        each = "[*]" if isinstance(paths.parse(path, [] if "[" in path else [path]), paths.Singular) else ""
        steps = [each + spelled_step(key) for key, inner in first.items() if type(inner) in (str, int)]
    offers = " or ".join(remedy("map", name, f"{path}{step}") for step in steps[:3])
    return f"{problem} Map the documents inside it, as in {offers}." if offers else problem


def _wrong_shapes(batch: Batch) -> Objection | None:
    """An input that no row has in a shape that can be read. Beside good rows, a bad one is its own error."""
    for name in _READERS:
        column = batch.column(name)
        if any(column) and not any(_reads(name, value) for value in column if value):
            indexes = [index for index, value in enumerate(column) if value]
            return Objection(indexes, _misshapen(name, column[indexes[0]], batch.path(name)))
    return _texts_against_ids(batch)


def _texts_against_ids(batch: Batch) -> Objection | None:
    """A passage never equals an id, so every row would score 0."""

    def all_are(name: str, fits: Callable[[int], bool]) -> bool:
        read = (_READERS[name](value) for value in batch.column(name) if _reads(name, value))
        answers = (fits(len(document.split())) for documents in read for document in documents)
        return next(answers, False) and all(answers)

    for texts, ids in (("retrieved", "relevant"), ("relevant", "retrieved")):
        if all_are(texts, lambda words: words >= _PASSAGE_WORDS) and all_are(ids, lambda words: words == 1):
            problem = f"Input {texts!r} holds passages and {ids!r} holds ids, which are never equal."
            indexes = [index for index, value in enumerate(batch.column(texts)) if value]
            return Objection(indexes, f"{problem} Map both to the documents' ids, or both to their texts.")
    return None


def _cutoff(k: float) -> int:
    if not (k >= 1 and k == int(k)):
        raise ValueError(f"must be a whole number of 1 or more, but is {k}")
    return int(k)


@lru_cache(maxsize=4096)
def _best_gain(grades: tuple[float, ...], k: int) -> float:
    return sum(grade / log2(rank + 1) for rank, grade in enumerate(sorted(grades, reverse=True)[:k], 1))


@builtin(SHARE, series=_SERIES, screen=Screen("retrieved", _wrong_shapes))
def retrieval(
    retrieved: Annotated[Any, Trait.MUST_MATCH, "A list of ids or texts, best first."],
    relevant: Annotated[
        Any,
        Trait.MUST_MATCH,
        'A list of ids or texts, or ids with grades: `{"a": 2}` or `[{"id": "a", "grade": 2}]`. Above 0 counts.',
    ],
    k: Annotated[int, Prepared("number", _cutoff), Trait.ONLY_MAPPED, "How many documents are looked at."] = 10,
) -> dict[str, Any]:
    """How well the first `k` documents cover the relevant ones, as trec_eval defines it. Precision is out of `k`,
    even if fewer came back. The gain in `ndcg` is the grade. Repeats of a document are removed before the cut. A row
    with no relevant document abstains. The rationale names what was missed."""
    try:
        gains, ranking = _gains(relevant), _documents(retrieved)
    except ValueError:
        name, value = ("retrieved", retrieved) if _reads("relevant", relevant) else ("relevant", relevant)
        raise RowError(_misshapen(name, value)) from None
    if not (wanted := len(gains)):
        return _UNDEFINED
    best = _best_gain(tuple(gains.values()), k)
    found, first, gain, precisions = 0, 0, 0.0, 0.0
    if len(set(top := ranking[:k])) < len(top):
        top = list(dict.fromkeys(ranking))[:k]
    for rank, document in enumerate(top, 1):
        if document in gains:
            found += 1
            first = first or rank
            gain += gains.pop(document) / log2(rank + 1)
            precisions += found / rank
    rationale = f"Found {found} of {wanted} in the first {k}" + (f", from rank {first}." if first else ".")
    if gains:
        missed = repr(list(gains)[:5])[1:-1]
        rationale += f" Missed {missed}." if len(gains) <= 5 and len(missed) <= 300 else f" Missed {missed[:300]}…"
    return {
        "recall": found / wanted,
        "precision": found / k,
        "ndcg": min(gain / best, 1.0),
        "map": precisions / wanted,
        "mrr": 1 / first if first else 0.0,
        "hit": found > 0,
        "rationale": rationale,
    }
