"""What a column of cells is, which only the whole file can say: text, booleans, or numbers in some notation.

Each block lists the forms that its cells have, and the lists are joined at the file's end.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from marksheet.datasets.blocks import Block
from marksheet.datasets.numerals import PATTERNS
from marksheet.datasets.text import as_number
from marksheet.model.datasets import Field, Kind, Mark, ReadOptions
from marksheet.model.errors import shown
from marksheet.model.remedies import remedy

# A form says what a cell is with a decimal point, and then with a decimal comma: a Whole number or a Fraction, each
# in capitals if it has digit groups, or nothing. So `1,200` is "Wf", `3,5` is "-f" and `1,200.25` is "F-".
# "x" is a fraction such as `.5` or `1e5`, which only --type reads.
TEXT = frozenset({"--"})

_NUMBERS = {"int", "long", "huge", "float"}
_SIDES: dict[Mark, int] = {"point": 0, "comma": 1}
_MARKS: dict[Mark, str] = {"point": ".", "comma": ","}
_NOT_DIGITS = re.compile(r"\D")
# A float holds this many.
_DIGITS = 15
_ALIKE = str.maketrans("23456789", "1" * 8)


def _reading(cell: str, mark: Mark) -> str:
    if not PATTERNS[mark].fullmatch(cell):
        return "x" if mark == "point" and type(as_number(cell)) is float else "-"
    whole, has_fraction, _ = cell.lstrip("+-").partition(_MARKS[mark])
    if not has_fraction and len(_NOT_DIGITS.sub("", whole)) > _DIGITS:
        return "-"
    letter = "f" if has_fraction else "w"
    return letter if whole.isdigit() else letter.upper()


def forms_of(cells: Iterable[str]) -> frozenset[str]:
    # Digits from 1 to 9 are alike to the patterns, which leaves few different cells to try.
    samples = set("\n".join(cell.strip(" ").replace("\n", "?") for cell in cells).translate(_ALIKE).split("\n")) - {""}
    forms = frozenset(_reading(sample, "point") + _reading(sample, "comma") for sample in samples)
    return TEXT if forms >= TEXT else forms


def forms_of_numbers(cells: Iterable[str], kinds: frozenset[Kind]) -> frozenset[str]:
    """The same for cells that print back as typed, of which only the first few need a look."""
    if not kinds <= {"int", "float", "gap"}:
        return TEXT
    forms = {"ww"} if "int" in kinds else set()
    if "float" in kinds:
        grouped = all(PATTERNS["comma"].fullmatch(cell) for cell in cells if cell)
        forms.add("fW" if grouped else "f-")
    return frozenset(forms)


class Typed(NamedTuple):
    """The columns that are read as numbers or booleans, the decimal marks that they need, and all the fields."""

    names: tuple[str, ...]
    marks: dict[str, Mark]
    fields: dict[str, Field]
    notes: list[str]
    unsettled: list[str]


class Columns:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._forms: dict[str, frozenset[str]] = {}
        self._semicolons = False

    def add(self, block: Block) -> None:
        self._semicolons |= block.semicolons
        for name in block.cells:
            self._forms[name] = self._forms.get(name, frozenset()) | block.forms.get(name, TEXT)

    def _readings(self, name: str, mark: Mark) -> set[str]:
        return {form[_SIDES[mark]] for form in self._forms[name]}

    def _mark(self, name: str) -> Mark | None:
        """The decimal mark, if the column fits just one and uses a notation that code could not read as it is."""
        fitting = [mark for mark in _SIDES if not self._readings(name, mark) & {"-", "x"}]
        if (stated := self._options.decimal) is not None:
            plain = {"w", "f"} if stated == "point" else {"w"}
            return stated if stated in fitting and not self._readings(name, stated) <= plain else None
        if fitting == ["point"] and self._readings(name, "point") & {"W", "F"}:
            return "point"
        # Elsewhere `1,2` is as likely a list, and `10.100.200.250` is an address anywhere.
        proofs = {"f", "F"} if self._semicolons else {"F"}
        return "comma" if fitting == ["comma"] and self._readings(name, "comma") & proofs else None

    def typed(self, fields: Mapping[str, Field]) -> Typed:
        marks = {name: mark for name in self._forms if (mark := self._mark(name))}
        found = Typed((), marks, dict(fields), [], [])
        has_points = any(forms & {"f-", "F-"} and not forms >= TEXT for forms in self._forms.values())
        # Then `1.234` may be a whole number.
        commas_likely = "comma" in marks.values() or (self._semicolons and not has_points)
        names = []
        for name, forms in self._forms.items():
            kinds, filled = fields[name].kinds, fields[name].kinds - {"gap"}
            either = bool(forms & {"Wf", "fW", "WW"}) and not any("-" in form for form in forms)
            doubtful = either and commas_likely and self._options.decimal is None
            if name in marks:
                number: Kind = "float" if self._readings(name, marks[name]) & {"f", "F"} else "int"
                kinds = kinds - filled | {number}
            elif doubtful or not (filled and (filled <= _NUMBERS or filled == {"bool"})):
                kinds = frozenset({"text"})
                found.notes.extend(self._why_text(name, either))
                if self._options.decimal == "comma" or (commas_likely and self._options.decimal is None):
                    found.unsettled.append(name)
            if "text" not in kinds:
                names.append(name)
            found.fields[name] = Field(kinds, fields[name].wide)
        for mark, example in (("point", "digit groups, as in 1,200.25"), ("comma", "a decimal comma, as in 3,5")):
            if listed := ", ".join(shown(name) for name in marks if marks[name] == mark):
                found.notes.append(f"the numbers in {listed} were read with {example}.")
        return found._replace(names=tuple(names))

    def _why_text(self, name: str, either: bool) -> list[str]:
        start, forms = f"the column {shown(name)} stays text, since", self._forms[name]
        if either or ("-f" in forms and "-" not in self._readings(name, "comma")):
            advice = f"If it holds numbers, give {remedy('decimal', 'point')} or {remedy('decimal', 'comma')}."
            return [f"{start} its commas, points or spaces can be read in two ways. {advice}"]
        if forms & {"f-", "x-"} and "-" not in self._readings(name, "point"):
            advice = f"To compute with it in a DataFrame, give {remedy('types', name, 'number')}."
            return [f"{start} numbers such as 1.50 would not read back as typed. {advice}"]
        return []
