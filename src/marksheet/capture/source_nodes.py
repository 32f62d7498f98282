"""Finds the text that defined a live function or class, in a file or a notebook cell."""

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from marksheet.capture.excerpts import compiled, first_line, span, within
from marksheet.capture.literals import Uncapturable
from marksheet.evaluators.code.signature import parse
from marksheet.model.errors import InvalidInput

Def = ast.FunctionDef | ast.AsyncFunctionDef


class SourceNode(NamedTuple):
    """`parents` are the definitions around the node, outermost first."""

    unit: "Unit"
    node: Any
    parents: tuple[Any, ...]

    @property
    def qualified_name(self) -> str:
        outer = [f"{p.name}.<locals>." if isinstance(p, Def) else f"{getattr(p, 'name', '')}." for p in self.parents]
        return "".join([*outer, self.node.name])


class Unit:
    """A file or a cell."""

    def __init__(self, text: str) -> None:
        # Python ends lines at fewer characters than `splitlines` does.
        self.lines = [f"{line}\n" for line in text.split("\n")]
        self.tree = ast.Module([], [])
        # A notebook's history keeps the cells that did not parse.
        with suppress(InvalidInput):
            self.tree = parse(text, "")
        self.postpones = any(
            isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in self.tree.body[:3]
        )

    @functools.cached_property
    def definitions(self) -> list[SourceNode]:
        found = []
        waiting: list[tuple[ast.AST, tuple[Any, ...]]] = [(self.tree, ())]
        while waiting:
            node, parents = waiting.pop()
            if isinstance(node, Def | ast.ClassDef | ast.Lambda):
                found.append(SourceNode(self, node, parents))
                parents = (*parents, node)
            waiting.extend((child, parents) for child in ast.iter_child_nodes(node))
        return sorted(found, key=lambda source_node: span(source_node.node))

    @functools.cached_property
    def fingerprints(self) -> set[object]:
        with suppress(SyntaxError):
            return set(map(_fingerprint, nested(compiled(self.tree))))
        return set()

    def defining(self, code: CodeType) -> SourceNode | None:
        found = [
            source_node
            for source_node in self.definitions
            if getattr(source_node.node, "name", "<lambda>") == code.co_name
            and first_line(source_node.node) == code.co_firstlineno
        ]
        if len(found) > 1:
            steps: list[Any] = [(a, c, b, d) for a, b, c, d in code.co_positions() if d]
            found = [
                source_node
                for source_node in found
                if steps and all(within(s, span(source_node.node.body)) for s in steps)
            ]
        return found[-1] if found else None


_unit = functools.lru_cache(maxsize=2_048)(Unit)


def _file(filename: str, namespace: dict[str, Any]) -> Unit:
    linecache.checkcache(filename)
    return _unit("".join(linecache.getlines(filename, namespace)))


def units(namespace: dict[str, Any]) -> list[Unit]:
    """The text that ran in a namespace, oldest first."""
    # linecache holds cells too, but in an order that a cell run twice does not change.
    if isinstance(history := namespace.get("_ih"), list):
        return [_unit(cell) for cell in history]
    return [_file(filename, namespace)] if (filename := namespace.get("__file__")) else []


def of_function(function: FunctionType) -> SourceNode:
    code = function.__code__
    unit = _file(code.co_filename, function.__globals__)
    if not unit.tree.body:
        raise Uncapturable(
            f"Python kept no source for it (it was defined in {code.co_filename}, not in a file or a notebook cell)"
        )
    source_node = unit.defining(code)
    # Other loaders, such as pytest's, rewrite what they compile.
    plain = type(function.__globals__.get("__loader__")) is SourceFileLoader
    is_file = code.co_filename == function.__globals__.get("__file__")
    if source_node is None or (plain and is_file and _fingerprint(code) not in unit.fingerprints):
        raise Uncapturable(f"{code.co_filename} has changed since it was loaded, and must be loaded again")
    return source_node


def enclosed(function: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions that a function uses, and that have a value."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def methods(cls: type) -> Iterator[FunctionType]:
    """The functions written in a class's body, and in the bodies of the classes there."""
    prefix = f"{cls.__qualname__}."
    for member in vars(cls).values():
        if isinstance(member, type) and member.__qualname__.startswith(prefix):
            yield from methods(member)
        elif isinstance(member, property):
            yield from (part for part in (member.fget, member.fset) if isinstance(part, FunctionType))
        else:
            inner = inspect.unwrap(member.func if isinstance(member, functools.cached_property) else member)
            if isinstance(inner, FunctionType) and inner.__code__.co_qualname.startswith(prefix):
                yield inner


def of_class(cls: type, namespace: dict[str, Any]) -> SourceNode:
    """A class does not record its place, so a method gives it away, or else its name and members."""
    for method in methods(cls):
        with suppress(Uncapturable):
            inner = of_function(method)
            for source_node in inner.unit.definitions:
                if source_node.node in inner.parents and _names_class(source_node, cls):
                    return source_node
    named = [
        source_node for unit in units(namespace) for source_node in unit.definitions if _names_class(source_node, cls)
    ]
    if not named:
        raise Uncapturable(f"no `class {cls.__name__}` statement was found for it")
    return max(named[::-1], key=lambda source_node: _likeness(source_node.node, cls))


def attributes(node: ast.ClassDef | ast.Module) -> Iterator[tuple[str, ast.expr | None]]:
    for statement in node.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            yield from ((target.id, statement.value) for target in targets if isinstance(target, ast.Name))


def _names_class(source_node: SourceNode, cls: type) -> bool:
    return isinstance(source_node.node, ast.ClassDef) and source_node.qualified_name == cls.__qualname__


def _likeness(node: ast.ClassDef, cls: type) -> tuple[int, int]:
    written = dict(attributes(node))
    members = {*vars(cls), *getattr(cls, "__annotations__", ())}
    differing = {name for name in members ^ set(written) if not name.startswith("_")}
    live = {name: getattr(member, "_value_", member) for name, member in vars(cls).items()}
    same = [n for n, old in written.items() if isinstance(old, ast.Constant) and repr(old.value) == repr(live.get(n))]
    return -len(differing), len(same)


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from nested(inner)


def _fingerprint(code: CodeType) -> object:
    """What an edit to a body changes. Inner definitions compile differently when annotations are postponed."""
    if any(isinstance(constant, CodeType) and constant.co_name.isidentifier() for constant in code.co_consts):
        return code.co_name, code.co_firstlineno, code.co_varnames
    parts = [(part.co_code, part.co_names, part.co_consts) for part in nested(code)]
    return tuple((steps, names, *(c for c in kept if not isinstance(c, CodeType))) for steps, names, kept in parts)
