"""What a name means where a definition was written: its value now, and the statements that gave it that value."""

import ast
import builtins
import functools
import inspect
import re
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from marksheet.capture import source_nodes
from marksheet.capture.excerpts import first_line
from marksheet.capture.source_nodes import Def, SourceNode, Unit

MISSING: Any = object()

_CHANGING = re.compile(r"(partial_fit|fit|train|add|append|extend|insert|update|set|load|pop|remove|register)(_|$)")
_HARMLESS = {"print", "display", "repr", "len", "type", "help"}


class Event(NamedTuple):
    """A statement that binds a name, or that may change the object behind it."""

    name: str
    node: Any
    binds: bool


class Scope:
    def __init__(
        self, namespace: dict[str, Any], source_node: SourceNode | None, functions: Iterable[FunctionType] = ()
    ) -> None:
        self.namespace = namespace
        self.package: str | None = namespace.get("__package__")
        self._source_node = source_node
        self._outer = [node for node in reversed(source_node.parents if source_node else ()) if isinstance(node, Def)]
        self.enclosed: dict[str, Any] = {}
        # Decorators and base classes are in no closure, so only a call that is still running has them.
        for node in reversed(self._outer):
            frames = (f for f in self._frames() if (f.f_code.co_name, f.f_code.co_firstlineno) == _place(node))
            self.enclosed.update(next((frame.f_locals for frame in frames), {}))
        self.free: set[str] = set()
        for function in functions:
            self.free.update(function.__code__.co_freevars)
            self.enclosed |= dict.fromkeys(function.__code__.co_freevars, MISSING) | source_nodes.enclosed(function)

    def _frames(self) -> Iterator[FrameType]:
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_globals is self.namespace:
                yield frame

    @functools.cached_property
    def units(self) -> list[Unit]:
        return source_nodes.units(self.namespace) or ([self._source_node.unit] if self._source_node else [])

    @functools.cached_property
    def module(self) -> "Scope":
        return (
            Scope(self.namespace, self._source_node._replace(parents=())) if self._source_node and self._outer else self
        )

    def _local_events(self, name: str) -> list[Event]:
        for node in self._outer:
            if any(event.binds for event in _index(node).get(name, [])):
                return _index(node)[name]
        return []

    def is_local(self, name: str) -> bool:
        return name in self.enclosed or bool(self._local_events(name))

    def value(self, name: str) -> Any:
        if self.is_local(name):
            return self.enclosed.get(name, MISSING)
        return self.namespace.get(name, vars(builtins).get(name, MISSING))

    def name_of(self, value: object) -> str | None:
        """A variable that holds the value. A notebook's `_` and `_3` hold whatever it has shown."""
        variables = [*self.enclosed.items(), *self.namespace.items()]
        return next((name for name, held in variables if held is value and not re.fullmatch(r"_+\d*", name)), None)

    def events(self, name: str) -> list[Event]:
        if self.is_local(name):
            return self._local_events(name)
        found: list[Event] = []
        for unit in self.units:
            events = _index(unit.tree).get(name, [])
            # A cell that binds a name again replaces the cells before it, unless it builds on their value.
            fresh = any(event.binds and name not in names_read(event.node) for event in events)
            found = [*([] if fresh else found), *events]
        return found

    def behind(self, nodes: list[ast.AST]) -> list[ast.AST]:
        """These statements, and those that made the names in them."""
        reached, seen = list(nodes), set()
        for node in reached:
            for name in names_read(node):
                if name not in seen:
                    seen.add(name)
                    reached += [event.node for event in self.events(name)]
        return reached

    @functools.cached_property
    def strings(self) -> set[str]:
        """All the text that is written in this file or notebook."""
        return {text for unit in self.units for text in _written(unit)}


def strings(node: ast.AST) -> list[str]:
    values = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    texts = (value for value in values if isinstance(value, str | bytes))
    return [text if isinstance(text, str) else text.decode("latin-1") for text in texts]


@functools.lru_cache(maxsize=2_048)
def _written(unit: Unit) -> set[str]:
    texts = strings(unit.tree)
    return {*texts, *(word for text in texts for word in text.split())}


def names_read(node: ast.AST) -> list[str]:
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    own = {name.id for part in ast.walk(node) if isinstance(part, ast.comprehension) for name in _targets(part.target)}
    updated = node.target if isinstance(node, ast.AugAssign) else None
    return [name.id for name in names if (isinstance(name.ctx, ast.Load) or name is updated) and name.id not in own]


def _targets(node: ast.AST) -> list[ast.Name]:
    return [part for part in ast.walk(node) if isinstance(part, ast.Name)]


def _place(node: Def) -> tuple[str, int]:
    return node.name, first_line(node)


@functools.lru_cache(maxsize=8_192)
def _index(owner: ast.Module | Def) -> dict[str, list[Event]]:
    found: dict[str, list[Event]] = {}

    def visit(node: ast.AST, statement: ast.AST) -> None:
        statement = node if isinstance(node, ast.stmt | ast.arg) else statement
        for name, binds in _effects(node):
            found.setdefault(name, []).append(Event(name, statement, binds))
        if not isinstance(node, Def | ast.ClassDef | ast.Lambda):
            for child in ast.iter_child_nodes(node):
                if not (isinstance(node, ast.comprehension) and child is node.target):
                    visit(child, statement)

    for part in [*([owner.args] if isinstance(owner, Def) else []), *owner.body]:
        visit(part, part)
    for name, events in found.items():
        if any(isinstance(event.node, ast.Global | ast.Nonlocal) for event in events):
            found[name] = [event._replace(binds=False) for event in events]
    return found


def _effects(node: ast.AST) -> Iterator[tuple[str, bool]]:
    changed: list[ast.expr] = []
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            yield name, True
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name, True
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0], True
        case ast.Global(names) | ast.Nonlocal(names):
            yield from ((name, False) for name in names)
        case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            changed = [node]
        case ast.Expr(ast.Call(function, arguments) | ast.Await(ast.Call(function, arguments))):
            # A call whose result is dropped was made for its effect.
            if not (isinstance(function, ast.Name) and function.id in _HARMLESS):
                changed = [argument for argument in arguments if isinstance(argument, ast.Name)]
                changed += [function] if isinstance(function, ast.Attribute) else []
        case ast.Call(ast.Attribute(receiver, method)) if _CHANGING.match(method):
            changed = [receiver]
    for part in changed:
        while isinstance(part, ast.Attribute | ast.Subscript):
            part = part.value
        if isinstance(part, ast.Name):
            yield part.id, False
