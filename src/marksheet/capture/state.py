"""Finds in stored source a variable that a row function may change, of which each process would have its own copy."""

import ast
from collections.abc import Iterator
from typing import Any

from marksheet.capture import effects
from marksheet.capture.source_nodes import Def
from marksheet.evaluators.code.signature import parse
from marksheet.model.evaluators import Code

_Function = Def | ast.Lambda
_FIXED = {"frozenset", "compile", "getLogger", "Path", "getenv", "int", "float", "str", "bool", "read_text", "object"}
_READING = {"len", "set", "frozenset", "sum", "any", "all", "str", "int", "float", "bool", "print", "range", "join"}
_HANDING_OUT = {"get", "values", "items", "copy"}
_SEEDING = {"seed", "Random", "RandomState", "default_rng", "Generator"}


def kept_by(code: Code) -> str | None:
    return next(_Program(code).kept(), None)


class _Program:
    """The file and its modules as one namespace, in which a name means all that any of them binds to it."""

    def __init__(self, code: Code) -> None:
        self.entry = code.function
        self.own = {part for name in code.modules for part in name.split(".")}
        self.bound: dict[str, list[ast.AST]] = {}
        self.modules: set[str] = set()
        self.seeded: list[str] = []
        sources = [(code.source, code.filename), *((each.source, each.filename) for each in code.modules.values())]
        for source in sources:
            tree = parse(*source)
            self.seeded += _seedings(tree)
            imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
            libraries = {name for node in imports for name in self._import(node)}
            for name, node in _bindings(tree):
                if name not in libraries:
                    self.bound.setdefault(name, []).append(node)
        self.variables = {name for name, made in self.bound.items() if any(map(_is_changeable, made))}

    def _import(self, node: ast.Import | ast.ImportFrom) -> list[str]:
        """Note what an import takes from the user's own code, and return the names that it gives to libraries."""
        libraries = []
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            home = node.module or "" if isinstance(node, ast.ImportFrom) else alias.name
            if not getattr(node, "level", 0) and home.partition(".")[0] not in self.own:
                libraries.append(name)
            elif isinstance(node, ast.Import) or alias.name in self.own:
                self.modules.add(name)
            elif name != alias.name:
                self.bound.setdefault(name, []).append(ast.Name(alias.name))
        return libraries

    def _reached(self) -> Iterator[tuple[Any, set[str], bool]]:
        """Each function that a call may run, the enclosing variables that outlive the call, and whether `self` does."""
        waiting, seen = [(self.entry, False)], set()
        # A decorator of the user's may put a function in a table, from which it is called under no name.
        for name, made in self.bound.items():
            decorators = (each for node in made for each in getattr(node, "decorator_list", []))
            waiting += [(name, False) for each in decorators if self.bound.keys() & _mentioned(each)]
        while waiting:
            if (each := waiting.pop()) in seen:
                continue
            seen.add(each)
            name, at_import = each
            for node in self.bound.get(name, []):
                lasting = at_import or not isinstance(node, _Function | ast.ClassDef)
                called = _outermost(node) if lasting and not isinstance(node, ast.Lambda) else [node]
                enclosing = effects.own_names(node) if isinstance(node, _Function) and called != [node] else set()
                if isinstance(node, ast.ClassDef):
                    called = _outermost(node)
                    waiting += [(used, at_import) for base in node.bases for used in _mentioned(base)]
                for function in called:
                    yield function, enclosing, lasting
                    waiting += [(used, False) for used in _mentioned(function, enclosing)]
                makers = [node] if lasting else getattr(node, "decorator_list", [])
                waiting += [(used, True) for maker in makers for used in _mentioned(maker)]
                # A function that is only named at import may be called on a row.
                waiting += [(used, False) for maker in makers for used in _uncalled(maker)]

    def kept(self) -> Iterator[str]:
        yield from self.seeded
        outside = dict.fromkeys([*self.bound, *self.modules], True)
        outside |= {name: False for name, made in self.bound.items() if all(map(_is_fixed, made))}
        changes, loose = False, list[str]()
        for function, enclosing, lasting in self._reached():
            around = enclosing - effects.own_names(function)
            yield from _rebound(function, enclosing)
            parameters = [part.arg for part in ast.walk(function.args) if isinstance(part, ast.arg)]
            defaults = _changeable_defaults(function)
            held = defaults | ({"self", "cls"} if lasting else {"cls"}) & set(parameters)
            passed = defaults if getattr(function, "name", None) == self.entry else set(parameters)
            flow = effects.Flow(function, outside | dict.fromkeys(around, True), self.modules, passed)
            for name, direct in flow.changes():
                changes = True
                if direct or name in held:
                    yield name
            loose += self._handed_on(function, (self.variables - effects.own_names(function)) | around | held)
        if changes:
            yield from loose

    def _handed_on(self, function: Any, variables: set[str]) -> Iterator[str]:
        """The variables that get another name or go to another function, through which they could be changed."""
        parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}
        for node in effects.body_of(function):
            match node:
                case ast.Name(name) if name in variables:
                    pass
                case ast.Attribute(ast.Name(module), name) if module in self.modules and name in self.variables:
                    pass
                case _:
                    continue
            flat = name in self.bound and all(map(_is_flat, self.bound[name]))
            if not _is_only_read(node, parents, flat):
                yield name


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a module binds, each with its definition or the expression that its value comes from."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, child
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()])):
                pass
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                yield from ((name, value) for target, value in zip(targets, values) for name in _mentioned(target))
            case ast.Assign(targets, value):
                yield from ((name, value) for target in targets for name in _mentioned(target))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method), added)) if method in effects.CHANGING:
                yield name, ast.List(added)
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                yield name, value
            case ast.stmt() | ast.ExceptHandler():
                yield from _bindings(child)


def _seedings(node: ast.AST) -> Iterator[str]:
    """The calls by which a module seeds random numbers as it loads. Each process would draw the same ones."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Call) and _called(child) in _SEEDING and (child.args or child.keywords):
            yield ast.unparse(child.func)
        elif not isinstance(child, _Function):
            yield from _seedings(child)


def _outermost(node: ast.AST) -> list[Any]:
    """The functions inside a node, without those inside them."""
    children = ast.iter_child_nodes(node)
    return [each for child in children for each in ([child] if isinstance(child, _Function) else _outermost(child))]


def _mentioned(node: ast.AST, enclosing: set[str] | None = None) -> list[str]:
    own = effects.own_names(node) | (enclosing or set()) if isinstance(node, _Function) else set()
    own -= {part.asname or part.name for part in ast.walk(node) if isinstance(part, ast.alias)}
    names = [part.id for part in ast.walk(node) if isinstance(part, ast.Name) and part.id not in own]
    return names + [part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)]


def _uncalled(node: ast.AST) -> list[str]:
    called = {part.func for part in ast.walk(node) if isinstance(part, ast.Call)}
    named = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute) and part not in called)
    return [part.id if isinstance(part, ast.Name) else part.attr for part in named]


def _rebound(function: Any, enclosing: set[str]) -> Iterator[str]:
    """Outer variables that are assigned, unless that is done once, to a value that owes nothing to the row."""
    nodes, own = effects.body_of(function), effects.own_names(function)
    outer = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    outer |= {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names} & enclosing
    own -= {part.asname or part.name for part in nodes if isinstance(part, ast.alias)}
    once: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.If(
                ast.Compare(ast.Name(name), [ast.Is()], [ast.Constant(None)]),
                [*_, ast.Assign([ast.Name() as target], ast.Call() as value)],
            ) if target.id == name and not own & {part.id for part in ast.walk(value) if isinstance(part, ast.Name)}:
                once.add(target)
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in outer and not isinstance(node.ctx, ast.Load) and node not in once:
            yield node.id


def _changeable_defaults(function: Any) -> set[str]:
    arguments = function.args
    pairs = [
        *zip([*arguments.posonlyargs, *arguments.args][::-1], arguments.defaults[::-1]),
        *zip(arguments.kwonlyargs, arguments.kw_defaults),
    ]
    return {each.arg for each, default in pairs if default and _is_changeable(default)}


def _called(node: ast.Call) -> str | None:
    return getattr(node.func, "attr", getattr(node.func, "id", None))


def _is_fixed(node: ast.AST) -> bool:
    match node:
        case ast.Call():
            return _called(node) in _FIXED
        case ast.Tuple(parts):
            return all(map(_is_fixed, parts))
        case ast.UnaryOp(_, value):
            return _is_fixed(value)
        case ast.BinOp(left, _, right):
            return _is_fixed(left) and _is_fixed(right)
    # None may stand for a value that is made on first use.
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and node.value is not None)


def _is_changeable(node: ast.AST) -> bool:
    return not (_is_fixed(node) or isinstance(node, _Function | ast.ClassDef))


def _is_flat(node: ast.AST) -> bool:
    """Whether a value is a container in which nothing can be changed."""
    match node:
        case ast.List(parts) | ast.Dict(_, parts):
            return bool(parts) and all(map(_is_fixed, parts))
        case ast.Call():
            return _called(node) in ("set", "split", "splitlines")
    return isinstance(node, ast.Set | ast.SetComp)


def _is_only_read(node: ast.AST, parents: dict[ast.AST, ast.AST], flat: bool) -> bool:
    match parent := parents[node]:
        case ast.Compare() | ast.FormattedValue() | ast.UnaryOp():
            return True
        case ast.Attribute(_, name) if isinstance(call := parents[parent], ast.Call) and call.func is parent:
            return flat or name not in _HANDING_OUT or _is_only_read(call, parents, False)
        case ast.Attribute() | ast.Subscript():
            return flat or _is_only_read(parent, parents, False)
        case ast.Call() if _called(parent) in _READING:
            return True
        case ast.Call(ast.Name("list" | "sorted" | "dict" | "tuple" | "min" | "max" | "zip" | "enumerate")):
            return flat
    return flat and isinstance(parent, ast.For | ast.comprehension | ast.BinOp | ast.Starred)
