"""Proves that plain Python keeps no state and sees no frame, and finds the kind of value that it gives."""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from marksheet.evaluators.code.locality import allowed
from marksheet.evaluators.code.locality.names import (
    Comprehension,
    bindings,
    check_annotations,
    imported,
    library_name,
    looked_up,
    parameters,
)
from marksheet.evaluators.code.locality.values import (
    NUMERIC,
    Function,
    Imported,
    Kind,
    Names,
    Plain,
    Row,
    Unproven,
    constant,
    either,
    element,
)

Argument = Plain | Row
_MOST_CALLS = 500
_KEEPS_STATE = "may change a value that other rows use"


@dataclass(frozen=True)
class Stateless:
    """Checks code in one scope, and raises `Unproven` at the first thing that is not allowed.

    `own` names hold only what this call has made, so they may be changed. `single` names are bound in one place.
    `calls` has what each function gives for some arguments.
    """

    names: Names
    calls: dict[tuple[Function, tuple[Argument, ...]], Kind] = field(default_factory=dict)
    own: frozenset[str] = frozenset()
    single: frozenset[str] = frozenset()
    returned: list[Kind] = field(default_factory=list)

    def define(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        """Check what runs when a function is defined. Its body is checked where it is used."""
        if isinstance(node, ast.FunctionDef):
            if node.decorator_list:
                raise Unproven(node.decorator_list[0])
            check_annotations(node.returns, *(each.annotation for each in parameters(node)))
        self.each(*node.args.defaults, *node.args.kw_defaults)
        return Function(node, self.names)

    def applied(self, node: ast.expr, arguments: Sequence[Argument]) -> Kind:
        """What calling `node` gives."""
        found = self.define(node) if isinstance(node, ast.Lambda) else looked_up(node, self.names)
        if isinstance(found, Function):
            return self._called(found, tuple(arguments))
        if any(isinstance(argument, Row) for argument in arguments):
            raise Unproven(node)
        if isinstance(found, Imported) and found.name in allowed.FUNCTIONS:
            return _library_kind(found.name, [argument.kind for argument in arguments if isinstance(argument, Plain)])
        if isinstance(node, ast.Attribute) and node.attr in allowed.METHODS:
            self.kind(node.value)
            return allowed.METHODS[node.attr]
        if isinstance(found, Plain):
            # Whatever callable it holds was checked where it was named.
            return "any"
        raise Unproven(node)

    def _called(self, function: Function, arguments: tuple[Argument, ...]) -> Kind:
        key, node = (function, arguments), function.node
        if key in self.calls:
            return self.calls[key]
        if len(self.calls) > _MOST_CALLS:
            raise Unproven(node, "is one of too many calls to follow")
        self.calls[key] = "any"
        body = node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)]
        declared = [each.arg for each in parameters(node)]
        places = Counter([*declared, *bindings(body)])
        names = function.names.new_child(dict.fromkeys(places, Plain()))
        positional = declared[: len(node.args.posonlyargs) + len(node.args.args)]
        for number, argument in enumerate(arguments):
            if number < len(positional) and places[positional[number]] == 1:
                names[positional[number]] = argument
            elif isinstance(argument, Row):
                raise Unproven(node)
        single = frozenset(name for name, count in places.items() if count == 1)
        inner = Stateless(names, self.calls, _made_here(body, places, names), single)
        inner._run(body)
        if not _always_leaves(body):
            inner.returned.append("none")
        self.calls[key] = either(*inner.returned)
        return self.calls[key]

    def _run(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            match node:
                case ast.Return(value):
                    self.returned.append(self.kind(value) if value else "none")
                case ast.Assign(targets, value):
                    for target in targets:
                        self._assign(target, self.kind(value))
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self.kind(value))
                case ast.AugAssign(target, operator, value):
                    # A list is changed in place, but not by adding a number.
                    adds = self.kind(value) in (*NUMERIC, "bool") and isinstance(operator, ast.Add | ast.Sub)
                    if not (adds or self._is_own(target)):
                        raise Unproven(node, _KEEPS_STATE)
                    self._assign(target, "any")
                case ast.If(test, first, second) | ast.While(test, first, second):
                    self._condition(test)
                    self._run([*first, *second])
                case ast.For(target, source, first, second):
                    self.consumed(source)
                    self._assign(target, "any")
                    self._run([*first, *second])
                case ast.Try(first, handlers, second, last):
                    self.each(*(handler.type for handler in handlers))
                    self._run([*first, *(line for handler in handlers for line in handler.body), *second, *last])
                case ast.Expr(value):
                    self.kind(value)
                case ast.Raise(value, other) | ast.Assert(value, other):
                    self.each(value, other)
                case ast.Import() | ast.ImportFrom() if self.single.issuperset(bindings([node])):
                    if any(module.name.partition(".")[0] not in allowed.MODULES for _, module in imported(node)):
                        raise Unproven(node)
                    self.names.update(imported(node))
                case ast.Pass() | ast.Break() | ast.Continue():
                    pass
                case _:
                    raise Unproven(node)

    def _is_own(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in self.own

    def _assign(self, target: ast.expr, kind: Kind) -> None:
        match target:
            case ast.Name(name):
                if name in self.single:
                    self.names[name] = Plain(kind)
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._assign(part, "any")
            case ast.Subscript(owner, key) if self._is_own(owner):
                self.kind(key)
            case _:
                raise Unproven(target, _KEEPS_STATE)

    def _condition(self, node: ast.expr) -> None:
        match node:
            case ast.Call(function, [value], []) if library_name(function, self.names) in allowed.GAP_TESTS:
                self.kind(value)
            case ast.BoolOp(_, parts):
                for part in parts:
                    self._condition(part)
            case ast.NamedExpr(target, value) if target.id in self.single:
                self._assign(target, self.kind(value))
            case _:
                self.kind(node)

    def each(self, *nodes: ast.expr | None) -> list[Kind]:
        return [self.kind(node) for node in nodes if node]

    def kind(self, node: ast.expr) -> Kind:
        match node:
            case ast.Constant(value) if not isinstance(value, bytes | complex):
                return constant(value).kind
            case ast.Subscript(owner, ast.Constant(str(name))) | ast.Attribute(owner, name) if row := self._row(owner):
                if isinstance(node, ast.Attribute) and not allowed.is_field_attribute(name):
                    raise Unproven(node)
                return _cell(node, row, name)
            case ast.Name() | ast.Attribute() | ast.Lambda():
                return self._named(node)
            case ast.Call():
                return self._call(node)
            case ast.Compare(left, _, others):
                self.each(left, *others)
                return "bool"
            case ast.UnaryOp(ast.Not(), value):
                self._condition(value)
                return "bool"
            case ast.UnaryOp(ast.USub(), value):
                return kind if (kind := self.kind(value)) in NUMERIC else "any"
            case ast.BoolOp(_, parts):
                return either(*self.each(*parts))
            case ast.IfExp(test, first, second):
                self._condition(test)
                return either(*self.each(first, second))
            case ast.BinOp(left, operator, right):
                kinds = self.each(left, right)
                # A fractional power can be a complex number.
                if isinstance(operator, ast.Pow) and kinds[1] != "count":
                    raise Unproven(node)
                return _arithmetic(operator, set(kinds))
            case ast.JoinedStr(parts):
                self.each(*parts)
                return "text"
            case ast.Dict(keys, values):
                self.each(*keys)
                return "names" if set(self.each(*values)) == {"text"} else "table"
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                self._comprehended(node)
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                self.each(*parts)
            case ast.Subscript(owner, key):
                return "text" if self.each(owner, key)[0] == "text" else "any"
            case ast.FormattedValue(value, _, form):
                self.each(value, form)
            case ast.Slice(lower, upper, step):
                self.each(lower, upper, step)
            case _:
                raise Unproven(node)
        return "any"

    def _row(self, node: ast.expr) -> Row | None:
        return found if isinstance(found := looked_up(node, self.names), Row) else None

    def _named(self, node: ast.Name | ast.Attribute | ast.Lambda) -> Kind:
        found = looked_up(node, self.names)
        if isinstance(found, Plain):
            return found.kind
        if isinstance(found, Imported) and found.name in allowed.CONSTANTS:
            return allowed.CONSTANTS[found.name]
        self.applied(node, ())
        return "any"

    def _call(self, node: ast.Call) -> Kind:
        function, given = node.func, node.args
        self.each(*(keyword.value for keyword in node.keywords))
        match function, given:
            case ast.Attribute(owner, "get"), [ast.Constant(str(name)), *rest] if row := self._row(owner):
                self.each(*rest)
                return _cell(node, row, name)
            case ast.Attribute(owner, method), _ if method in allowed.CHANGES and not library_name(owner, self.names):
                if not self._is_own(owner):
                    raise Unproven(node, _KEEPS_STATE)
                self.each(*given)
                return "any"
            case ast.Attribute(_, "join"), [source]:
                self.consumed(source)
                return self.applied(function, ())
        name = library_name(function, self.names) or ""
        if name in allowed.CONSUMERS and given and (len(given) == 1 or name == "next"):
            self.each(*given[1:])
            counts = self.consumed(given[0]) == "bool" and name == "sum" and not node.keywords
            return "count" if counts else allowed.FUNCTIONS[name]
        kind = self.applied(function, [self._row(argument) or Plain(self.kind(argument)) for argument in given])
        return "any" if node.keywords and name in ("round", "min", "max") else kind

    def consumed(self, node: ast.expr) -> Kind:
        """Check something that is iterated at once. Gives the kind of its items."""
        if isinstance(node, ast.GeneratorExp | ast.ListComp):
            return self._comprehended(node)
        if isinstance(node, ast.Call) and library_name(node.func, self.names) in allowed.ITERATORS:
            self.each(*(keyword.value for keyword in node.keywords))
            for argument in node.args:
                self.consumed(argument)
        else:
            self.kind(node)
        return "any"

    def within(self, target: ast.expr, given: Sequence[Argument] = ()) -> "Stateless":
        """The scope of a comprehension, whose `target` names get the `given` values."""
        if not all(isinstance(part, ast.Name | ast.Tuple | ast.Store) for part in ast.walk(target)):
            raise Unproven(target, _KEEPS_STATE)
        bound = list(bindings([target]))
        names = self.names.new_child(dict(zip(bound, given or [Plain()] * len(bound))))
        return replace(self, names=names, own=self.own.difference(bound), single=frozenset())

    def _comprehended(self, node: Comprehension) -> Kind:
        self.consumed(node.generators[0].iter)
        inner = self.within(ast.Tuple([loop.target for loop in node.generators], ast.Store()))
        for loop in node.generators[1:]:
            inner.consumed(loop.iter)
        for test in (test for loop in node.generators for test in loop.ifs):
            inner._condition(test)
        return inner.each(*([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]))[0]


def _cell(node: ast.expr, row: Row, name: str) -> Kind:
    if name not in row.frame.columns:
        raise Unproven(node, "is not a field")
    # A row has one type for all its cells, so a whole number may come as a float.
    return "text" if element(node, row.frame.columns[name]).kind == "text" else "any"


def _library_kind(name: str, given: list[Kind]) -> Kind:
    if name == "int" and given in (["bool"], ["count"]):
        return "count"
    if name == "round" and given == ["float", "count"]:
        return "float"
    if (name in ("min", "max") and len(given) > 1) or (name == "abs" and given):
        return either(*given) if NUMERIC.issuperset(given) else "any"
    return allowed.FUNCTIONS[name]


def _arithmetic(operator: ast.operator, kinds: set[Kind]) -> Kind:
    if isinstance(operator, ast.Div) or ("float" in kinds and kinds <= {*NUMERIC, "bool"}):
        return "float"
    return "text" if isinstance(operator, ast.Add) and kinds == {"text"} else "any"


def _made_here(body: Sequence[ast.stmt], places: Counter[str], names: Names) -> frozenset[str]:
    """The names that are only ever given a new container or a constant."""
    new: Counter[str] = Counter()
    for node in (part for line in body for part in ast.walk(line)):
        match node:
            case ast.AugAssign(ast.Name(name)):
                new[name] += 1
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                new[name] += isinstance(
                    value, ast.Constant | ast.JoinedStr | ast.List | ast.Set | ast.Dict | Comprehension
                ) or (isinstance(value, ast.Call) and library_name(value.func, names) in allowed.CONTAINERS)
    return frozenset(name for name, count in places.items() if new[name] == count)


def _always_leaves(body: Sequence[ast.stmt]) -> bool:
    match body[-1] if body else None:
        case ast.If(_, first, second):
            return _always_leaves(first) and _always_leaves(second)
        case ast.Try(first, handlers, [], []):
            return all(map(_always_leaves, [first, *(handler.body for handler in handlers)]))
        case last:
            return isinstance(last, ast.Return | ast.Raise)
