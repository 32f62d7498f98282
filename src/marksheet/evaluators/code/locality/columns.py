# ruff: noqa: SIM905
"""The operations on columns that work on each row alone, with the type that each gives."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from marksheet.evaluators.code.locality.values import (
    SETTLED,
    Column,
    Dtype,
    Imported,
    Plain,
    Unproven,
    Value,
    constant,
    gathered,
    varies,
)

BOOL, FLOAT, LOOSE = Column("bool", bits=1), Column("float"), Column("loose")
_EXACT_BITS = 52
_NUMBERS = {"bool", "int", "float", "number"}
_CASTS: dict[object, Dtype] = {"int": "int", "int64": "int", "float": "float", "float64": "float", "bool": "bool"}
_TEXT_TO_TEXT = """lower upper casefold title capitalize strip lstrip rstrip replace removeprefix removesuffix slice
    normalize""".split()
_TEXT_TESTS = """contains startswith endswith match fullmatch isdigit isalpha isalnum isspace islower isupper
    isnumeric""".split()
_TEXT_OPTIONS = {"pat", "repl", "case", "flags", "regex", "n", "start", "stop", "to_strip"}


def as_column(node: ast.AST, value: Value) -> Column:
    """A single value stands for a column of it. A list does not: it would be matched to the rows by position."""
    if isinstance(value, Column):
        return value
    if isinstance(value, Plain) and (column := gathered(value.kind, False)).dtype != "loose":
        return column
    raise Unproven(node)


def _operands(node: ast.AST, *values: Value) -> list[Column]:
    if any(isinstance(value, Column) and not value.indexed for value in values):
        raise Unproven(node)
    return [as_column(node, value) for value in values]


def compared(node: ast.AST, left: Value, right: Value) -> Column:
    dtypes = {column.dtype for column in _operands(node, left, right)}
    if dtypes == {"text"} or dtypes <= _NUMBERS:
        return BOOL
    if "masked" in dtypes and dtypes <= {"masked", "bool", "int", "float"}:
        return Column("masked")
    raise Unproven(node) if dtypes <= set(SETTLED) else varies(node)


def _bits(columns: Sequence[Column]) -> int:
    return max((column.bits for column in columns if column.dtype != "float"), default=0)


def _number(node: ast.AST, bits: int) -> Column:
    if bits > _EXACT_BITS:
        raise varies(node)
    return Column("number", bits=bits)


def combined(node: ast.AST, operator: ast.operator, left: Value, right: Value) -> Column:
    columns = _operands(node, left, right)
    dtypes = {column.dtype for column in columns}
    # Dividing whole numbers by zero turns them all into floats, and a negative power raises.
    positive = isinstance(right, Plain) and type(right.literal) is int and right.literal > 0
    match operator:
        case ast.BitAnd() | ast.BitOr() | ast.BitXor() if dtypes == {"bool"}:
            return BOOL
        case ast.Add() if dtypes == {"text"}:
            return Column("text", any(column.gaps for column in columns))
        case _ if not dtypes <= _NUMBERS or dtypes == {"bool"}:
            pass
        case ast.Div():
            return FLOAT
        case ast.Add() | ast.Sub() | ast.Mult() if "float" in dtypes:
            return FLOAT
        case ast.Add() | ast.Sub():
            bits = _bits(columns) + 1
            return _number(node, bits) if "number" in dtypes else Column("int", bits=bits)
        case ast.Mult() if "number" not in dtypes:
            return Column("int", bits=sum(column.bits for column in columns))
        case ast.Mod() | ast.FloorDiv() if positive and columns[0].dtype in ("int", "float"):
            return columns[0]
    raise Unproven(node) if dtypes <= set(SETTLED) else varies(node)


def chosen(node: ast.AST, condition: Value, first: Value, second: Value) -> Column:
    """`numpy.where`, whose type follows from the types of its choices."""
    columns = [as_column(node, first), as_column(node, second)]
    dtypes = {column.dtype for column in columns}
    if not isinstance(condition, Column) or condition.dtype != "bool":
        raise Unproven(node)
    if dtypes <= {"text", "text or none"}:
        return Column("text" if dtypes == {"text"} and not any(c.gaps for c in columns) else "text or none", False)
    if not dtypes <= _NUMBERS:
        raise varies(node)
    if "float" in dtypes:
        return FLOAT
    if "number" in dtypes:
        return _number(node, _bits(columns))
    return Column("int" if "int" in dtypes else "bool", bits=_bits(columns))


def method(node: ast.AST, column: Column, name: str, given: Sequence[Value], options: Mapping[str, Value]) -> Column:
    dtype, numeric = column.dtype, column.dtype in ("int", "float", "number")
    if options.keys() - ({"lower", "upper"} if name == "clip" else set()):
        raise Unproven(node)
    match name, [*given, *options.values()]:
        case "copy", []:
            return column
        case "isna" | "notna" | "isnull" | "notnull", []:
            return BOOL
        case "eq" | "ne" | "lt" | "le" | "gt" | "ge", [other]:
            return compared(node, column, other)
        case "between", [low, high]:
            compared(node, column, low)
            return compared(node, column, high)
        case "isin", [Plain()] if dtype in ("text", "bool", "int", "float"):
            return BOOL
        case "astype", [Imported(target) | Plain("text", target)]:
            return _cast(node, column, target)
        case "abs", [] if numeric:
            return column
        case "round", [] | [Plain("count")] if dtype == "float":
            return column
        case "clip", bounds if numeric and all(isinstance(bound, Plain) for bound in bounds):
            return _mixed(node, column, *bounds)
        case "fillna", [Plain("text")] if dtype == "text":
            return replace(column, gaps=False)
        case "fillna", [Plain() as other] if numeric:
            return _mixed(node, column, other)
        case "where" | "mask", [Column("bool"), *rest] if len(rest) < 2:
            if dtype == "text" and all(as_column(node, other).dtype == "text" for other in rest):
                return Column("text")
            if dtype == "bool" and not rest:
                return LOOSE
            return _mixed(node, column, *rest or [constant(math.nan)])
        case "tolist" | "to_list" | "to_numpy", [] if dtype in ("bool", "int", "float", "number"):
            return replace(column, indexed=False)
        case "tolist" | "to_list", [] if dtype == "text" and not column.gaps:
            return replace(column, indexed=False)
    raise Unproven(node)


def _mixed(node: ast.AST, column: Column, *others: Value) -> Column:
    """Numbers, some of them replaced. Whole numbers become floats only in a batch where a float is put in."""
    columns = _operands(node, column, *others)
    dtypes = {each.dtype for each in columns}
    if not dtypes <= {"int", "float", "number"}:
        raise Unproven(node)
    if dtypes == {"int"}:
        return Column("int", bits=_bits(columns))
    if column.dtype == "float" and _bits(columns) <= _EXACT_BITS:
        return FLOAT
    if any(each.dtype == "float" and not _is_small(other) for each, other in zip(columns[1:], others)):
        return LOOSE
    return _number(node, _bits(columns))


def _is_small(value: Value) -> bool:
    """A float that is whole is cast to a column's integers, so it counts towards their size."""
    return isinstance(value, Plain) and isinstance(value.literal, float) and not abs(value.literal) >= 2**32


def _cast(node: ast.AST, column: Column, target: object) -> Column:
    if target == "str" and column.dtype in ("text", "bool", "int", "float"):
        return Column("text", column.gaps if column.dtype == "text" else column.dtype == "float")
    if target not in _CASTS:
        raise Unproven(node)
    if column.dtype in _NUMBERS:
        return Column(_CASTS[target], bits=64 if column.dtype in ("float", "number") else column.bits)
    if _CASTS[target] == "float" and column.dtype in ("masked", "loose"):
        return FLOAT
    raise Unproven(node) if column.dtype in SETTLED else varies(node)


def text_method(
    node: ast.AST, column: Column, name: str, given: Sequence[Value], options: Mapping[str, Value]
) -> Column:
    """A method of `column.str`."""
    known = {*_TEXT_OPTIONS, *(["na"] if options.get("na") in (Plain("bool", True), Plain("bool", False)) else [])}
    if options.keys() - known or not all(isinstance(value, Plain) for value in (*given, *options.values())):
        raise Unproven(node)
    length = Column("number" if column.gaps else "int", bits=32)
    # Splitting a batch that has only gaps gives floats, which have no `.str`.
    if column.dtype == "words" and name == "len" and not column.gaps:
        return length
    if column.dtype != "text":
        raise varies(node)
    # A function as the replacement need not give text.
    if name in _TEXT_TO_TEXT and (name != "replace" or _is_text([*given[1:2], options.get("repl")])):
        return column
    if name in _TEXT_TESTS and len(given) < 2:
        return BOOL
    if name in ("len", "count", "find"):
        return length
    if name in ("split", "findall"):
        return Column("words", column.gaps)
    raise Unproven(node)


def _is_text(values: Sequence[Value | None]) -> bool:
    return all(isinstance(value, Plain) and value.kind == "text" for value in values if value)
