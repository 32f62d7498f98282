"""Whether one of the user's loaded modules still is what its source makes."""

import ast
import inspect
import re
import sys
from enum import EnumType
from types import ModuleType
from typing import Any

from marksheet.capture import source_nodes
from marksheet.capture.imports import home_of, is_library
from marksheet.capture.literals import Uncapturable
from marksheet.capture.scopes import MISSING
from marksheet.evaluators.code.signature import parse


def check_as_imported(name: str, source: str) -> None:
    """Refuse a module of the user's that is loaded, unless running its source again is sure to give what it holds."""
    if (module := sys.modules.get(name)) is None:
        return
    written: dict[str, Any] = {}
    for node in ast.walk(tree := parse(source, name)):
        if isinstance(node, ast.alias):
            written[node.asname or node.name.partition(".")[0]] = node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node in tree.body:
            written[node.name] = node
    written |= dict(source_nodes.attributes(tree))
    for key, value in vars(module).items():
        if not key.startswith(("__", "@")) and not _is_as_written(value, written.get(key), name):
            raise Uncapturable(f"`{name}.{key}` may not be what importing `{name}` again would give")


def _is_as_written(value: Any, node: Any, module: str) -> bool:
    if isinstance(value, ModuleType) or is_library(value):
        return True
    if isinstance(node, ast.alias):
        # The module that it came from is checked in its turn.
        return any(vars(other).get(node.name, MISSING) is value for other in _others(module))
    if isinstance(node, ast.ClassDef):
        bound = dict(source_nodes.attributes(node))
        data = {key: held for key, held in vars(value).items() if key[0] != "_" and not hasattr(held, "__get__")}
        plain = (_is_as_written(held, bound.get(key), module) for key, held in data.items())
        return home_of(value) == module and (isinstance(value, EnumType) or all(plain))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        inner = inspect.unwrap(value)
        return home_of(inner) == module and getattr(inner, "__name__", None) == node.name
    if isinstance(value, re.Pattern) and isinstance(node, ast.Call) and node.args:
        value, node = value.pattern, node.args[0]
    try:
        return type(literal := ast.literal_eval(node)) is type(value) and bool(literal == value)
    except (ValueError, TypeError):
        return False


def _others(module: str) -> list[ModuleType]:
    return [each for name, each in sys.modules.copy().items() if name != module and isinstance(each, ModuleType)]
