"""Which rows meet a rule that may name the results of a run as well as fields."""

import operator
import re

import numpy as np
from msgspec import structs

from marksheet.datasets import arrays
from marksheet.evaluators.conditions import ORDERS, UNLIKE, YES, Unclear, test_of
from marksheet.evaluators.rules import Matcher
from marksheet.model.benchmarks import Rule
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.rules import parse_rule
from marksheet.model.runs import Series, split_name
from marksheet.service.views import RunView, VersionView, indexes_in
from marksheet.stats.scores import Mask

_COMPARISONS = {"==": operator.eq, "!=": operator.ne, **ORDERS}


def meeting(view: VersionView, text: str) -> Mask:
    """By position. A row that lacks a value, a score or a label meets no condition on it."""
    keep, of_fields = np.ones(view.size, np.bool_), []
    for condition in parse_rule(text).conditions:
        if isinstance(view, RunView) and (named := _result_named(view, condition.path)):
            keep &= _by_result(view, condition, *named)
        else:
            of_fields.append(condition)
    if of_fields:
        matcher = Matcher(structs.replace(of_fields[0], also=tuple(of_fields[1:])), view.version.fields)
        keep &= np.concatenate([matcher.mask(rows, {}) for rows in view.batches(matcher.fields)])
        matcher.finish()
    return keep


def _result_named(view: RunView, path: str) -> tuple[Series, str | None] | None:
    """The series that a path names, if any, with "score" or "label" if it says which."""
    fields, known = view.version.fields, {each.name: each for each in view.run.series}
    if path not in fields and (call := re.fullmatch(r"(score|label)\((.+)\)", path)):
        return view.run.series_named(call[2].strip()), call[1]
    name, _, last = path.rpartition(".")
    name, part = (name, last) if path not in known and last in ("score", "label") else (path, None)
    evaluator = split_name(name)[0]
    if all(each.name != evaluator for each in view.run.executions):
        return None
    if path not in fields and evaluator not in fields:
        return view.run.series_named(name), part
    if name not in known:
        return None
    as_field = f"$[{path!r}]" if path in fields else f"$.{path}"
    raise InvalidInput(
        f"In {view.title}, {shown(path)} could mean a field or a result. Write {as_field} for the field, "
        f"or {part or 'score'}({name}) for the result."
    )


def _by_result(view: RunView, rule: Rule, series: Series, part: str | None) -> Mask:
    scores, met = view.scores(series, ("position", "score", "label")), np.zeros(view.size, np.bool_)
    if not scores.scored.any():
        return met
    labels = arrays.whole(scores.table["label"]).unique().drop_null().to_pylist()
    has_numbers = not np.isnan(scores.score).all()
    # True and false are the labels of those names, where there are such, and otherwise 1 and 0.
    is_label = type(rule.value) is str or (type(rule.value) is bool and {"true", "false"} & set(map(str.lower, labels)))
    if (part or ("label" if is_label or not has_numbers else "score")) == "score":
        if not has_numbers:
            raise InvalidInput(f"{series.name} gave labels and no scores. Write label({series.name}).")
        if isinstance(rule.value, str) or rule.operator not in _COMPARISONS:
            raise InvalidInput(f"The rule {shown(rule.text)} is about a score. Compare it with a number.")
        met[scores.position] = _COMPARISONS[rule.operator](scores.score, rule.value) & ~np.isnan(scores.score)
        return met
    if not labels:
        raise InvalidInput(f"{series.name} gave no labels. Compare it with a number, as in '{series.name} < 0.5'.")
    given = [*labels, *(each.label for each in series.output.values)]
    if series.output.values and rule.operator in ("==", "!=") and type(rule.value) is str and rule.value not in given:
        raise InvalidInput(
            f"{series.name} has no label {shown(rule.value)}. {choices(rule.value, dict.fromkeys(given))}"
        )
    test = test_of(rule, False)
    try:
        wanted = [label for label in labels if test(label) in ((YES, UNLIKE) if rule.operator == "!=" else (YES,))]
    except Unclear as why:
        raise InvalidInput(f"{series.name} gave a label {why}") from None
    met[scores.position] = indexes_in(scores.table["label"], arrays.texts(wanted)) >= 0
    return met
