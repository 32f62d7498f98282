"""Follows a frame function line by line, and allows only what makes each row's result from that row."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace

from marksheet.evaluators.code.locality import allowed, columns
from marksheet.evaluators.code.locality.names import check_annotations, imported, library_name, looked_up
from marksheet.evaluators.code.locality.stateless import Argument, Stateless
from marksheet.evaluators.code.locality.values import (
    SETTLED,
    Column,
    Frame,
    Function,
    Imported,
    Index,
    Plain,
    Row,
    Unproven,
    Value,
    constant,
    element,
    gathered,
    varies,
)

_TEXTS = ("label", "rationale", "explanation")


class FrameCode:
    """There are no branches or loops here, since taking one is a decision for all the rows of a batch."""

    def __init__(self, plain: Stateless) -> None:
        self.plain, self.names = plain, plain.names

    def run(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            match node:
                case ast.Return(ast.expr() as value):
                    return _check_result(value, self.value(value))
                case ast.Assign([target], value):
                    self._assign(target, self.value(value))
                case ast.AnnAssign(target, annotation, ast.expr() as value):
                    check_annotations(annotation)
                    self._assign(target, self.value(value))
                case ast.FunctionDef(name):
                    self._bind(node, name, self.plain.define(node))
                case ast.Import() | ast.ImportFrom():
                    for name, module in imported(node):
                        self._bind(node, name, module)
                case ast.Assert(ast.Call(ast.Attribute(tested, "all"), [], []), message):
                    # It fails for a batch only if it fails for one of its rows.
                    if self._column(tested).dtype not in ("bool", "int"):
                        raise Unproven(node)
                    self.plain.each(message)
                case ast.Expr(value):
                    self.value(value)
                case _:
                    raise Unproven(node)
        raise Unproven(body[-1], "is not a `return`")

    def _bind(self, node: ast.AST, name: str, value: Value) -> None:
        # A function that was checked with one value of the name could run with another.
        if isinstance(self.names.maps[0].get(name), Plain | Function | Imported):
            raise Unproven(node, "is set twice")
        self.names[name] = value

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self._bind(target, name, value)
            case ast.Subscript(owner, key) if isinstance(frame := self.value(owner), Frame):
                frame.columns[self._name(key)] = _placed(target, value)
            case _:
                raise Unproven(target)

    def _name(self, node: ast.expr) -> str:
        if isinstance(found := self.value(node), Plain) and isinstance(found.literal, str):
            return found.literal
        raise Unproven(node)

    def _column(self, node: ast.expr) -> Column:
        if isinstance(found := self.value(node), Column) and found.indexed:
            return found
        raise Unproven(node)

    def _has_rows(self, node: ast.expr) -> bool:
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        return any(isinstance(self.names.get(name), Column | Frame | Index) for name in names)

    def value(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Lambda):
            return self.plain.define(node)
        found = looked_up(node, self.names)
        if isinstance(found, Imported) and found.name in allowed.CONSTANTS:
            return constant(math.nan) if found.name.endswith(".nan") else Plain(allowed.CONSTANTS[found.name])
        if found:
            return found
        if not self._has_rows(node):
            return plain_value(self.plain, node)
        match node:
            case ast.Attribute(owner, name):
                return self._attribute(node, self.value(owner), name)
            case ast.Subscript(ast.Attribute(owner, "str"), ast.Slice() as part):
                self.plain.kind(part)
                return columns.text_method(node, self._column(owner), "slice", [], {})
            case ast.Subscript(owner, key) if isinstance(frame := self.value(owner), Frame):
                if not isinstance(key, ast.List):
                    return _field(node, frame, self._name(key))
                if len(set(names := [self._name(each) for each in key.elts])) == len(names):
                    return Frame({name: _field(node, frame, name) for name in names})
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                return columns.compared(node, self.value(left), self.value(right))
            case ast.BinOp(left, operator, right):
                return columns.combined(node, operator, self.value(left), self.value(right))
            case ast.UnaryOp(operator, operand):
                column = self._column(operand)
                if (type(operator), column.dtype) in ((ast.Invert, "bool"), (ast.USub, "int"), (ast.USub, "float")):
                    return column
            case ast.ListComp(item, [ast.comprehension(target, source, [], 0)]):
                return gathered(self.plain.within(target, self._items(target, source)).kind(item), False)
            case ast.Call() if all(keyword.arg for keyword in node.keywords):
                return self._call(node, {str(keyword.arg): keyword.value for keyword in node.keywords})
        raise Unproven(node)

    def _attribute(self, node: ast.expr, owner: Value, name: str) -> Value:
        if isinstance(owner, Frame | Column) and name == "index" and getattr(owner, "indexed", True):
            return Index()
        if isinstance(owner, Frame) and allowed.is_field_attribute(name):
            return _field(node, owner, name)
        if isinstance(owner, Column) and owner.indexed and name == "values":
            return columns.method(node, owner, "to_numpy", [], {})
        raise Unproven(node)

    def _items(self, target: ast.expr, source: ast.expr) -> list[Argument]:
        """What each name of a comprehension's target gets."""
        parts = target.elts if isinstance(target, ast.Tuple) else []
        if not all(isinstance(part, ast.Name) for part in parts):
            raise Unproven(target)
        match source:
            case ast.Call(function, given, options) if library_name(function, self.names) == "zip":
                self.plain.each(*(option.value for option in options))
                if len(given) == len(parts):
                    return [self._item(each) for each in given]
            case ast.Call(ast.Attribute(owner, "iterrows"), [], []) if len(parts) == 2:
                return [Plain(), _row(source, self.value(owner))]
            case _:
                item = self._item(source)
                return [Plain()] * len(parts) or [item]
        raise Unproven(source)

    def _item(self, node: ast.expr) -> Plain:
        # The items of an array are NumPy's own types, which behave otherwise.
        return element(node, self._column(node))

    def _call(self, node: ast.Call, options: dict[str, ast.expr]) -> Value:
        if name := library_name(node.func, self.names):
            return self._library(node, name, options)
        match node.func:
            case ast.Attribute(ast.Attribute(owner, "str"), method):
                return columns.text_method(node, self._column(owner), method, *self._arguments(node, options))
            case ast.Attribute(owner, method):
                found = self.value(owner)
                if isinstance(found, Frame):
                    return self._frame_method(node, found, method, options)
                if isinstance(found, Column) and found.indexed:
                    return self._column_method(node, found, method, options)
        raise Unproven(node)

    def _arguments(self, node: ast.Call, options: dict[str, ast.expr]) -> tuple[list[Value], dict[str, Value]]:
        return [self.value(each) for each in node.args], {name: self.value(each) for name, each in options.items()}

    def _column_method(self, node: ast.Call, column: Column, method: str, options: dict[str, ast.expr]) -> Value:
        match method, node.args:
            case "map" | "apply", [function] if not options:
                item, found = element(node, column), looked_up(function, self.names)
                if isinstance(function, ast.Dict) or isinstance(found, Plain):
                    # `apply` takes a text or a dict as the names of aggregates.
                    if method == "apply" or (kind := self.plain.kind(function)) not in ("names", "table"):
                        raise Unproven(node)
                    return gathered("text or none" if kind == "names" else "any")
                return gathered(self.plain.applied(function, [item]))
            case "to_frame", [name] if not options:
                return Frame({self._name(name): column})
            case "to_frame", [] if options.keys() == {"name"}:
                return Frame({self._name(options["name"]): column})
            case "rename", [name] if not options and self._name(name):
                return column
        return columns.method(node, column, method, *self._arguments(node, options))

    def _frame_method(self, node: ast.Call, frame: Frame, method: str, options: dict[str, ast.expr]) -> Value:
        across = options.keys() == {"axis"} and getattr(options["axis"], "value", None) in (1, "columns")
        match method, node.args:
            case "copy", [] if not options:
                return Frame(dict(frame.columns))
            case "assign", []:
                return Frame(frame.columns | {name: _placed(each, self.value(each)) for name, each in options.items()})
            case "apply", [function] if across:
                return gathered(self.plain.applied(function, [_row(node, frame)]))
            case "all" | "any", [] if across and {column.dtype for column in frame.columns.values()} == {"bool"}:
                return columns.BOOL
        raise Unproven(node)

    def _library(self, node: ast.Call, name: str, options: dict[str, ast.expr]) -> Value:
        if name in ("pandas.DataFrame", "pandas.Series"):
            given = dict(zip(("data", "index"), node.args)) | options
            indexed = "index" in given
            if len(node.args) > 2 or given.keys() - {"data", "index"}:
                raise Unproven(node)
            if indexed and self.value(given["index"]) != Index():
                raise Unproven(given["index"])
            return self._built(node, name, given.get("data"), indexed)
        match name, *self._arguments(node, options):
            case "numpy.where", [condition, first, second], rest if not rest:
                return replace(columns.chosen(node, condition, first, second), indexed=False)
            case "numpy.abs", [Column(indexed=True) as column], rest:
                return columns.method(node, column, "abs", [], rest)
            case _, [Column(indexed=True) as column], rest if name in allowed.GAP_TESTS:
                return columns.method(node, column, "isna", [], rest)
        raise Unproven(node)

    def _built(self, node: ast.Call, name: str, data: ast.expr | None, indexed: bool) -> Value:
        if name == "pandas.Series" and data and indexed:
            return _placed(data, self.value(data))
        if name == "pandas.DataFrame" and data is None and indexed:
            return Frame({})
        if name == "pandas.DataFrame" and isinstance(data, ast.Dict) and all(data.keys):
            given = {self._name(key): self.value(each) for key, each in zip(data.keys, data.values) if key}
            if indexed or any(isinstance(each, Column) and each.indexed for each in given.values()):
                return Frame({key: _placed(node, each) for key, each in given.items()})
        raise Unproven(node)


def plain_value(plain: Stateless, node: ast.expr) -> Plain:
    kind = plain.kind(node)
    return constant(node.value) if isinstance(node, ast.Constant) else Plain(kind)


def _placed(node: ast.AST, value: Value) -> Column:
    return replace(columns.as_column(node, value), indexed=True)


def _field(node: ast.AST, frame: Frame, name: str) -> Column:
    if name not in frame.columns:
        raise Unproven(node, "is not a field")
    return frame.columns[name]


def _row(node: ast.AST, frame: Value) -> Row:
    """A row takes the one type that holds all its cells, which text or objects settle."""
    if not isinstance(frame, Frame):
        raise Unproven(node)
    dtypes = {column.dtype for column in frame.columns.values()}
    if not dtypes or not (dtypes & {"text", "object"} or dtypes <= set(SETTLED)):
        raise varies(node)
    return Row(Frame(dict(frame.columns)))


def _check_result(node: ast.expr, result: Value) -> None:
    if isinstance(result, Frame):
        for name in result.columns.keys() & _TEXTS:
            if result.columns[name].dtype not in (*SETTLED, "text or none"):
                raise Unproven(node, f"has a {name} that is not known to be text")
    elif not (isinstance(result, Column) and result.indexed):
        raise Unproven(node)
