"""What the proof knows of a value, without running the code."""

import ast
from collections import ChainMap
from dataclasses import dataclass
from typing import Literal

# A "count" is a whole number under 2**32, and a "number" is a count or a float.
# A "table" is a dict, and "names" is one whose values are all texts.
Kind = Literal["bool", "count", "float", "number", "text", "none", "text or none", "table", "names", "any"]

# pandas infers some types from the values at hand, so they differ between batches, and a later step can show it:
# a 5 beside a gap prints as "5.0". A "number" is int64 or float64, "masked" is Int64 or boolean, "words" are the lists
# that splitting text gives, and a "loose" column may have any type.
Dtype = Literal["bool", "int", "float", "text", "object", "masked", "number", "words", "text or none", "loose"]
SETTLED = ("bool", "int", "float", "text", "object")


class Unproven(Exception):
    """The source does something that is not known to keep rows apart."""

    def __init__(self, node: ast.AST, why: str = "is not known to keep rows apart") -> None:
        super().__init__(why)
        self.node, self.why = node, why


@dataclass(frozen=True)
class Plain:
    """A Python value that holds nothing of other rows, and that no call changes. `literal` is its value, if known."""

    kind: Kind = "any"
    literal: object = None


@dataclass(frozen=True)
class Imported:
    name: str


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    names: "Names"


@dataclass(frozen=True)
class Column:
    """One value for each row, in order, each made from that row alone. A list or an array is not `indexed`.

    `bits` bounds its whole numbers, which past 53 change when they become floats. `gaps` is kept for text only.
    """

    dtype: Dtype
    gaps: bool = True
    bits: int = 64
    indexed: bool = True


@dataclass(frozen=True, eq=False)
class Frame:
    """Two names for one frame share its `columns`."""

    columns: dict[str, Column]


@dataclass(frozen=True)
class Row:
    """One row of a frame, as `apply(axis=1)` gives it."""

    frame: Frame


@dataclass(frozen=True)
class Index:
    """The index of the rows."""


Value = Plain | Imported | Function | Column | Frame | Row | Index
# None is a local name that has no value yet.
Names = ChainMap[str, Value | None]

NUMERIC = frozenset({"count", "float", "number"})


def either(*kinds: Kind) -> Kind:
    found = set(kinds)
    if len(found) == 1:
        return kinds[0]
    if found and found <= NUMERIC:
        return "number"
    return "text or none" if found and found <= {"text", "none", "text or none"} else "any"


def constant(value: object) -> Plain:
    kinds: dict[type, Kind] = {bool: "bool", float: "float", str: "text", type(None): "none"}
    return Plain("count" if type(value) is int and abs(value) < 2**32 else kinds.get(type(value), "any"), value)


def element(node: ast.AST, column: Column) -> Plain:
    """What Python code gets for one of a column's values."""
    if column.dtype not in SETTLED:
        raise varies(node)
    if column.dtype == "text" and not column.gaps:
        return Plain("text")
    if column.dtype == "int" and column.bits <= 32:
        return Plain("count")
    return Plain(column.dtype if column.dtype in ("bool", "float") else "any")


def gathered(kind: Kind, indexed: bool = True) -> Column:
    """The column that pandas makes of values of one kind."""
    dtypes: dict[Kind, Dtype] = {
        "bool": "bool",
        "count": "int",
        "float": "float",
        "number": "number",
        "text": "text",
        "none": "text or none",
        "text or none": "text or none",
    }
    return Column(dtypes.get(kind, "loose"), kind != "text", 32, indexed)


def varies(node: ast.AST) -> Unproven:
    return Unproven(node, "uses values whose type pandas may choose differently for each batch")
