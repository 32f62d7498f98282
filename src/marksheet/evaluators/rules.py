"""Which rows meet a slice's rule."""

import re
from collections.abc import Collection
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marksheet.datasets import arrays
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.distinct import factorized
from marksheet.datasets.numerals import UNSETTLED
from marksheet.datasets.rows import Rows
from marksheet.datasets.text import as_text
from marksheet.evaluators import paths
from marksheet.evaluators.conditions import MISSING, NO, ORDERS, UNLIKE, YES, Unclear, length_of, test_of
from marksheet.evaluators.suggested_paths import offered_within
from marksheet.model.benchmarks import Rule
from marksheet.model.errors import InvalidInput, choices, shown

# Each path's different values in one batch, and which of them each row has.
Columns = dict[str, tuple[list[Any], Indexes]]
# Arrow's kernels are worth their import only for many rows.
_MANY = 1000


class Inapplicable(InvalidInput):
    """A slice has no certain members among some rows, so it has no size or figures there."""


def _spelled(value: Any) -> str:
    return shown(value) if type(value) is str else shown(as_text(value))[1:].removesuffix("'")


def _flags(column: pa.Array) -> NDArray[np.bool_]:
    return arrays.to_numpy(column.cast(pa.int64())).astype(np.bool_)


class Matcher:
    """One rule on its way through one version's rows. Each step raises `Inapplicable` rather than guess."""

    def __init__(self, rule: Rule, fields: Collection[str]) -> None:
        self._conditions = [_Condition(each, fields) for each in rule.conditions]
        # The top-level fields that are read, or None for all.
        self.fields = paths.read_by(each.path.fields for each in self._conditions)

    def mask(self, rows: Rows, columns: Columns) -> NDArray[np.bool_]:
        """Rules that are given the same `columns` read a path once between them."""
        return reduce(np.logical_and, [each.mask(rows, columns) for each in self._conditions])

    def finish(self) -> str | None:
        """Refuse a rule that no row could answer. Returns a note on the rows that have no value."""
        return " It ".join(dict.fromkeys(filter(None, [each.finish() for each in self._conditions]))) or None


class _Condition:
    def __init__(self, rule: Rule, fields: Collection[str]) -> None:
        self._measured = None if rule.path in fields else re.fullmatch(r"length\((.+)\)", rule.path, re.DOTALL)
        self._text = self._measured[1] if self._measured else rule.path
        self.rule, self.path, self._fields = rule, paths.parse(self._text, fields), fields
        self._test = test_of(rule, isinstance(self.path, paths.Plural) and not self._measured)
        by_text = rule.operator in ("contains", "mentions") or (
            rule.operator in ("==", "!=") and type(rule.value) is str
        )
        self._by_number = not (by_text or self._measured)
        self._answers = np.zeros(MISSING + 1, np.int64)
        self._first: Rows | None = None
        self._unlike: Any = None

    def _by_column(self, rows: Rows) -> NDArray[np.bool_] | None:
        """Ranges and words, whose values are mostly all different, without making each a Python object."""
        field, operator, value = paths.field_of(self.path), self.rule.operator, self.rule.value
        if field is None or len(rows.parts) != 1 or len(rows) < _MANY or operator not in (*ORDERS, "mentions"):
            return None
        if (column := rows.parts[0].array(field)) is None or column.null_count:
            return None
        from pyarrow import compute

        is_text = column.type == pa.large_string()
        if operator == "mentions":
            if (
                self._measured
                or not is_text
                or not re.fullmatch(r"\w+", str(value), re.ASCII)
                or type(value) is not str
            ):
                return None
            met = _flags(compute.match_substring_regex(column, rf"\b{value}\b", ignore_case=True))
            # Arrow's words and cases are ours only in ASCII.
            others = np.flatnonzero(~_flags(compute.string_is_ascii(column)))
            met[others] = list(map(self._test, column.take(arrays.from_numpy(others)).to_pylist()))
            return met
        if self._measured:
            column = compute.utf8_length(column) if is_text else None
        if column is None or column.type not in (pa.int64(), pa.float64()) or type(value) not in (int, float):
            return None
        numbers = arrays.to_numpy(column)
        # Past this, a float cannot hold every whole number.
        is_exact = max(numbers.max(), -float(numbers.min()), abs(float(str(value)))) < 2**53
        return ORDERS[operator](numbers, value) if is_exact else None

    def _values(self, rows: Rows) -> list[Any]:
        if not self._measured:
            return self.path.values(rows)
        values = self.path.values(rows)
        return list(map(len if set(map(type, values)) == {str} else length_of, values))

    def mask(self, rows: Rows, columns: Columns) -> NDArray[np.bool_]:
        text = self.rule.path
        if self._by_number and (field := paths.field_of(self.path)) and (unsettled := rows.unsettled(field)):
            row, value = rows.ids[unsettled[0]], rows.values(field)[unsettled[0]]
            raise Inapplicable(f"Row {shown(row)} has {shown(value)} at {shown(text)}, {UNSETTLED}.")
        if (direct := self._by_column(rows)) is not None:
            self._answers[[NO, YES]] += np.bincount(direct, minlength=2)
            return direct
        values, codes = columns[text] = columns.get(text) or factorized(self._values(rows))
        given: list[int] = []
        try:
            given.extend(map(self._test, values))
        except Unclear as why:
            row = rows.ids[int(np.argmax(codes == len(given)))]
            raise Inapplicable(f"Row {shown(row)} has {_spelled(values[len(given)])} at {shown(text)}, {why}") from None
        answers = np.array(given, np.int8)[codes]
        self._answers += (counts := np.bincount(answers, minlength=MISSING + 1))
        self._first = self._first or rows
        if counts[UNLIKE] and self._unlike is None:
            self._unlike = values[given.index(UNLIKE)]
        met: NDArray[np.bool_] = answers == YES
        return met | (answers == UNLIKE) if self.rule.operator == "!=" else met

    def finish(self) -> str | None:
        text, missing = self._text, int(self._answers[MISSING])
        if self._answers[YES] or self._answers[NO]:
            rows = "1 row that has" if missing == 1 else f"{missing:,} rows that have"
            return f"leaves out {rows} no value at {shown(text)}." if missing else None
        if self._answers[UNLIKE]:
            raise Inapplicable(
                f"{shown(text)} holds values such as {_spelled(self._unlike)}, and none of the type of "
                f"{_spelled(self.rule.value)}. Write the rule's value as the rows do."
            )
        raise Inapplicable(f"No row has {shown(text)}. {choices(text, self._offered())}")

    def _offered(self) -> Collection[str]:
        present = [name for name in self.path.fields or () if name in self._fields]
        if not present or not self._first:
            return self._fields
        found = offered_within(present, self._first)
        if isinstance(self.path, paths.Plural):
            found = list(dict.fromkeys(each.replace("[0]", "[*]").replace("[-1]", "[*]") for each in found))
        return [each for each in found if each != self._text] or self._fields
