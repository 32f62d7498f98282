"""Which rows meet a slice's rule."""

import operator
from collections.abc import Callable
from typing import Any

from marksheet.datasets.rows import ABSENT
from marksheet.datasets.text import as_number, as_text
from marksheet.model.benchmarks import Rule

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def test_of(rule: Rule) -> Callable[[Any], bool]:
    """A row without the value is in no slice. A number is compared with numbers, written as text or not.

    `contains` ignores case.
    """
    wanted, text = rule.value, as_text(rule.value)
    numbers = (int, float) if type(wanted) in (int, float) else ()

    def comparable(value: Any) -> Any:
        return as_number(value) if numbers and type(value) is str else value

    def equal(value: Any) -> bool:
        number = comparable(value)
        return bool(number == wanted if type(number) in numbers else as_text(value) == text)

    def test(value: Any) -> bool:
        if value is None or value is ABSENT:
            return False
        if rule.operator == "contains":
            return any(map(equal, value)) if type(value) is list else text.lower() in as_text(value).lower()
        if rule.operator in _ORDERS:
            value = comparable(value)
            return type(value) in (numbers or (type(wanted),)) and bool(_ORDERS[rule.operator](value, wanted))
        return equal(value) == (rule.operator == "==")

    return test
