"""Proves from its source that a frame function only picks columns by name, so that the others need not be loaded."""

import ast
import re
from collections.abc import Collection

from marksheet.evaluators.code.live import is_unstored
from marksheet.evaluators.code.signature import parse
from marksheet.evaluators.returned import RESERVED
from marksheet.model.evaluators import Code


def picked_fields(code: Code, fields: Collection[str]) -> set[str] | None:
    """The fields without which the function would behave differently, or None if that may be any."""
    # A cache's keys are made of whole rows. A field named as a part of a result is told from one by all the others.
    if code.cache or is_unstored(code) or any(name in fields for name in RESERVED):
        return None
    tree = parse(code.source, code.filename)
    names = [name for node in ast.walk(tree) for name in _names(node)]
    function = next((node for node in tree.body if getattr(node, "name", None) == code.function), None)
    if not isinstance(function, ast.FunctionDef) or function.decorator_list or names.count(code.function) > 1:
        return None
    frame = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs][0].arg
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    # A query or a formula can name the frame in a text.
    if {"locals", "vars", "f_locals", "*"} & set(names) or re.search(rf"\b{frame}\b", "\n".join(texts)):
        return None
    if any(map(_binds_len, ast.walk(tree))):
        return None
    for parent in ast.walk(function):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Name) and node.id == frame and not _only_picks(parent, node, function):
                return None
    # A result's column that has a field's name is compared with that field, so any name that is spelled counts.
    return {name for name in fields if name in texts or name in code.source}


def _names(node: ast.AST) -> list[object]:
    return [getattr(node, part) for part in ("id", "attr", "name", "asname", "arg") if hasattr(node, part)]


def _binds_len(node: ast.AST) -> bool:
    return "len" in _names(node) and not isinstance(getattr(node, "ctx", None), ast.Load)


def _only_picks(parent: ast.AST, frame: ast.Name, function: ast.FunctionDef) -> bool:
    match parent:
        case ast.Subscript(value, key) if value is frame:
            keys = key.elts if isinstance(key, ast.List) else [key]
            return all(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in keys)
        case ast.Attribute(attr="index") | ast.Call(ast.Name("len")):
            return True
    return isinstance(parent, ast.Return) and parent in function.body
