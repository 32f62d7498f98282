"""Relates a live function or class to its statement: which decorators made it, and what has changed since."""

import ast
import inspect
import sys
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from marksheet.capture import imports, source_nodes
from marksheet.capture.literals import Uncapturable
from marksheet.capture.scopes import MISSING, Scope
from marksheet.capture.source_nodes import Def, SourceNode


class Definition(NamedTuple):
    """`subject` is what the bare statement makes. `decorated` says that the value is what its decorators return."""

    subject: Any
    source_node: SourceNode
    scope: Scope
    decorated: bool


def find(value: Any, home: dict[str, Any]) -> Definition | None:
    """The statement of the user's that made a value. `home` is the evaluator's own namespace."""

    def is_own(namespace: dict[str, Any]) -> bool:
        filename = namespace.get("__file__")
        return namespace is home or namespace.get("__name__") == "__main__" or not imports.is_installed(filename or "")

    if isinstance(value, type):
        module = sys.modules.get(value.__module__)
        namespace = home if value.__module__ == home.get("__name__") or module is None else vars(module)
        if not is_own(namespace):
            return None
        source_node = source_nodes.of_class(value, namespace)
        return Definition(value, source_node, Scope(namespace, source_node, source_nodes.methods(value)), True)
    for inner in layers(value)[1:]:
        if isinstance(inner, FunctionType) and is_own(inner.__globals__):
            with suppress(Uncapturable):
                if _decorates(value, found := _of_function(inner)):
                    return found._replace(decorated=True)
    # A decorator that returned the function itself has already had its effect, and is left out.
    return _of_function(value) if isinstance(value, FunctionType) and is_own(value.__globals__) else None


def _of_function(function: FunctionType) -> Definition:
    source_node = source_nodes.of_function(function)
    return Definition(function, source_node, Scope(function.__globals__, source_node, [function]), False)


def layers(value: Any) -> list[Any]:
    """A callable, then those that it wraps. A wrapper made without `functools.wraps` holds them in its closure."""
    found = [value]
    for layer in found:
        inner = [inspect.getattr_static(layer, "__wrapped__", None)]
        if inner[0] is None and isinstance(layer, FunctionType):
            inner += source_nodes.enclosed(layer).values()
        found += [part for part in inner if callable(part) and not any(part is seen for seen in found)]
    return found


def _decorates(value: Any, inner: Definition) -> bool:
    node = inner.source_node.node
    if not getattr(node, "decorator_list", None):
        return False
    current = inner.scope.value(node.name)
    if any(layer is inner.subject for layer in layers(current)):
        return current is value
    # The name is gone or was defined again, so only the wrapper's own word remains.
    return inspect.unwrap(value) is inner.subject


def evaluated(subject: Any, node: Any) -> Iterator[tuple[str, ast.expr, Any]]:
    """The expressions that ran once with the statement, each with its name and the value that it stands for now."""
    if isinstance(subject, FunctionType) and isinstance(node, Def | ast.Lambda):
        names = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
        yield from zip(reversed(names), reversed(node.args.defaults), reversed(subject.__defaults__ or ()))
        keywords = subject.__kwdefaults__ or {}
        for parameter, default in zip(node.args.kwonlyargs, node.args.kw_defaults):
            if default and parameter.arg in keywords:
                yield parameter.arg, default, keywords[parameter.arg]
    elif isinstance(subject, type):
        state = _state(subject)
        yield from ((node.name, part, held) for part, held in _named_code(subject, node))
        for name, expression in dict(source_nodes.attributes(node)).items():
            # A dataclass replaces `field(...)` with its default.
            if expression and name in state and not (is_dataclass(subject) and isinstance(expression, ast.Call)):
                yield name, expression, state[name]
        methods = {part.name: part for part in node.body if isinstance(part, Def)}
        for method in source_nodes.methods(subject):
            if method.__qualname__ == f"{subject.__qualname__}.{method.__name__}" and method.__name__ in methods:
                yield from evaluated(method, methods[method.__name__])


def _named_code(cls: type, node: ast.ClassDef) -> Iterator[tuple[ast.expr, Any]]:
    """The bases, functions and classes that a class names. A notebook may have defined those names again since."""
    members = vars(cls)
    named: list[tuple[ast.expr | None, Any]] = list(zip(node.bases, members.get("__orig_bases__", cls.__bases__)))
    for name, expression in dict(source_nodes.attributes(node)).items():
        if isinstance(expression, ast.Name) and (expression.id == name or expression.id not in members):
            named.append((expression, members.get(name)))
    return ((part, held) for part, held in named if _is_plain(cls) and isinstance(part, ast.Name) and callable(held))


def added(value: Any, definition: Definition) -> dict[str, Any]:
    """The attributes that were set on a function or class after its statement."""
    if isinstance(value, type):
        body = [part for statement in definition.source_node.node.body for part in ast.walk(statement)]
        written = {part.id for part in body if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        return {name: held for name, held in _state(value).items() if name not in written}
    own = vars(value) if value is definition.subject else {}
    return {name: held for name, held in own.items() if not name.startswith("__")}


def member(value: Any, is_item: bool, key: Any, node: ast.expr) -> Any:
    """What `value[key]`, `value.get(key)` or `value.key` gives, if no code computes it. Otherwise `MISSING`."""
    kind = type(value)
    if is_item and kind in (list, tuple) and isinstance(node, ast.Subscript):
        return value[key] if type(key) is int and key < len(value) else MISSING
    if is_item:
        arguments = map(ast.literal_eval, node.args) if isinstance(node, ast.Call) else (key, MISSING)
        return value.get(*arguments) if kind is dict else MISSING
    computed = isinstance(inspect.getattr_static(kind, "__getattribute__"), FunctionType)
    if computed or callable(value) or isinstance(value, ModuleType | Enum):
        return MISSING
    if hasattr(inspect.getattr_static(kind, key, None), "__get__"):
        return MISSING
    return getattr(value, "__dict__", {}).get(key, MISSING)


def _is_plain(cls: type) -> bool:
    """What an enum or a model keeps on its class is its metaclass's business."""
    return type(cls) in (type, ABCMeta) and not issubclass(cls, tuple)


def _state(cls: type) -> dict[str, Any]:
    """A class's plain data."""
    if not _is_plain(cls):
        return {}
    members = {name: held for name, held in vars(cls).items() if not name.startswith(("__", "_abc_", "_is_"))}
    return {name: held for name, held in members.items() if not callable(held) and not hasattr(held, "__get__")}
