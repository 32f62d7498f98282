"""The folders that a file adds to `sys.path`, worked out without running it."""

import ast
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marksheet.capture.imports import is_installed
from marksheet.model.errors import InvalidInput

_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(os.path, name) for name in ("abspath", "dirname", "expanduser", "join", "normpath", "realpath")},
    "Path": Path,
    "str": str,
    "fspath": os.fspath,
    "getcwd": os.getcwd,
    "cwd": Path.cwd,
    "home": Path.home,
    "getenv": os.getenv,
}
_METHODS = {"absolute", "as_posix", "expanduser", "joinpath", "resolve", "with_name"}


def inherited() -> list[Path]:
    """The user's own folders on `PYTHONPATH`."""
    folders = (Path(entry).absolute() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry)
    return [folder for folder in folders if not is_installed(str(folder)) and not (folder / "marksheet").is_dir()]


def extended(roots: Sequence[Path], tree: ast.Module, filename: str) -> list[Path]:
    """The roots, with the folders that the source puts before and after them."""
    found = list(roots)
    for node in sorted(filter(_addition, ast.walk(tree)), key=lambda node: getattr(node, "lineno", 0)):
        first, expression = _addition(node)  # type: ignore[misc]
        try:
            value = _Folders(tree, filename).value(expression)
            folders = [Path(os.path.abspath(each)) for each in (value if isinstance(value, list) else [value])]
        except (LookupError, TypeError, ValueError, RecursionError):
            raise InvalidInput(
                f"{filename}, line {expression.lineno}: the folder that is added to sys.path is known only when the "
                "file runs, so the modules in it cannot be stored with the version. Write it as text or from "
                "`__file__`, or put it on PYTHONPATH."
            ) from None
        own = [folder for folder in folders if not is_installed(str(folder))]
        found = [*own, *found] if first else [*found, *own]
    return found


def _addition(node: ast.AST) -> tuple[bool, ast.expr] | None:
    """Whether a node puts folders first on the path, and the expression for them."""
    match node:
        case ast.Call(ast.Attribute(target, "insert" | "append" | "extend" as how), [*_, added]) if _is_path(target):
            return how == "insert", added
        case ast.Call(ast.Attribute(_, "addsitedir"), [added]):
            return False, added
        case ast.AugAssign(target, ast.Add(), added) if _is_path(target):
            return False, added
        case ast.Assign([ast.Subscript(target) | (ast.Attribute() as target)], ast.List() as added) if _is_path(target):
            return True, added
        case ast.Assign([target], ast.BinOp(left, ast.Add(), right)) if _is_path(target):
            return (True, left) if _is_path(right) else (False, right)
    return None


def _is_path(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(ast.Name(module), "path"):
            return module.strip("_") == "sys"
        case ast.Attribute(ast.Attribute(_, "sys"), "path"):
            return True
    return False


class _Folders:
    """Evaluates the usual ways to spell a folder, and raises LookupError at anything else."""

    def __init__(self, tree: ast.Module, filename: str) -> None:
        self.tree, self.filename = tree, filename

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Name("__file__"):
                return self.filename
            case ast.Name(name):
                return self._variable(name)
            case ast.Attribute(_, "pardir" | "sep" as name):
                return getattr(os, name)
            case ast.Attribute(_, "environ"):
                return os.environ
            case ast.Attribute(inner, "parent" | "parents" as name):
                return getattr(Path(self.value(inner)), name)
            case ast.Subscript(inner, ast.Constant(key)):
                return self.value(inner)[key]
            case ast.BinOp(left, ast.Div(), right):
                return Path(self.value(left), self.value(right))
            case ast.BinOp(left, ast.Add(), right):
                return self.value(left) + self.value(right)
            case ast.JoinedStr(parts):
                return "".join(
                    str(self.value(part.value if isinstance(part, ast.FormattedValue) else part)) for part in parts
                )
            case ast.Call(ast.Attribute(ast.Attribute(_, "environ"), "get"), arguments, []):
                return os.getenv(*map(self.value, arguments))
            case ast.Call(ast.Attribute(inner, name), arguments, []) if name in _METHODS and not (
                name in _FUNCTIONS and arguments
            ):
                return getattr(Path(self.value(inner)), name)(*map(self.value, arguments))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments, []):
                return _FUNCTIONS[name](*map(self.value, arguments))
        raise LookupError

    def _variable(self, name: str) -> Any:
        def is_target(node: ast.AST) -> bool:
            return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)

        nodes = list(ast.walk(self.tree))
        if sum(map(is_target, nodes)) == 1:
            for node in nodes:
                match node:
                    case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value) if is_target(
                        target
                    ):
                        return self.value(value)
        raise LookupError
