"""Writes the import that brings a live object back, and tells installed code from the user's own."""

import ast
import functools
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from marksheet.capture.excerpts import absolute
from marksheet.capture.scopes import MISSING, Scope

# Marksheet's own folder counts, since an editable install is not under site-packages.
_INSTALLED = [
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), Path(__file__).parents[1])
]


@functools.lru_cache(maxsize=1_024)
def is_installed(filename: str) -> bool:
    path = Path(filename).resolve()
    if filename.startswith("<frozen") or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    return any(path.is_relative_to(folder) for folder in _INSTALLED)


def is_own(module: str) -> bool:
    """Whether a module is the user's own Python, which no new process has in the same state."""
    if module == "__main__" or (loaded := sys.modules.get(module)) is None:
        return module.partition(".")[0].strip("_") not in sys.stdlib_module_names and not _in_library(module)
    members = getattr(loaded, "__dict__", {})
    if isinstance(filename := members.get("__file__"), str):
        return filename.endswith(".py") and not is_installed(filename)
    if folders := list(members.get("__path__") or ()):
        return not is_installed(str(folders[0]))
    return members.get("__spec__") is None and not _in_library(module)


def _in_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package != module and package in sys.modules and not is_own(package)


def home_of(value: Any) -> str:
    """The module whose code gives a value its behaviour."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return str(value.__name__)
    if kind is FunctionType:
        return str(value.__globals__.get("__name__"))
    return str((issubclass(kind, type | BuiltinFunctionType) and value.__module__) or kind.__module__)


def is_library(value: Any) -> bool:
    """Whether a value is an installed module, or a class or function of one."""
    return issubclass(type(value), ModuleType | type | FunctionType | BuiltinFunctionType) and not (
        is_own(home_of(value)) or isinstance(getattr(value, "__self__", None), list | set | dict)
    )


def own_roots(source: str) -> list[Path]:
    """The folders from which the source may import the user's own modules."""
    roots = [Path(entry).absolute() for entry in sys.path]
    # A module that is loaded may have come from a folder that has since left the path.
    for name in sorted(set(source.replace(".", " ").split()) & sys.modules.keys()):
        if isinstance(filename := getattr(sys.modules[name], "__file__", None), str):
            roots.append(Path(filename).parents[1 if filename.endswith("__init__.py") else 0])
    return [root for root in dict.fromkeys(roots) if not is_installed(str(root)) and not _holds_marksheet(root)]


def _holds_marksheet(root: Path) -> bool:
    return root == Path(__file__).parents[2]


def statement(module: str, member: str | None, name: str) -> str:
    text = f"from {module} import {member}" if member else f"import {module}"
    return text if name == (member or module) else f"{text} as {name}"


def as_written(name: str, value: object, scope: Scope) -> tuple[str, str | None] | None:
    """The library and member of the user's import of a name, if the name still holds what that import gave."""
    events = scope.events(name)
    if isinstance(value, list | dict | set) and not all(event.binds for event in events):
        return None
    for node in reversed([event.node for event in scope.events("*") + events]):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            if isinstance(node, ast.Import):
                module, member = alias.name if alias.asname else alias.name.partition(".")[0], None
            else:
                module, member = absolute(node, scope.package), name if alias.name == "*" else alias.name
            if (alias.asname or member or module) == name and module in sys.modules and not is_own(module):
                held = getattr(sys.modules[module], member, MISSING) if member else sys.modules[module]
                if held is not MISSING and (value is MISSING or held is value):
                    return module, member
    return None


def by_identity(value: Any, home: str) -> tuple[str, str | None] | None:
    """The most public module, other than `home`, that holds a class or function under its own name."""
    if isinstance(value, ModuleType):
        return None if value.__name__ == "__main__" else (value.__name__, None)
    owner, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(owner, str) or not isinstance(name, str) or owner == home or is_own(owner):
        return None
    parts = owner.split(".")
    for module in [owner.lstrip("_"), *(".".join(parts[:depth]) for depth in range(1, len(parts) + 1))]:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
            return module, name
    return None


def overridden(name: str, scope: Scope) -> str | None:
    """A member of an imported name that its importer assigns to, which no import would bring back."""
    parts = (part for event in scope.events(name) if not event.binds for part in ast.walk(event.node))
    targets = (part for part in parts if isinstance(part, ast.Attribute | ast.Subscript))
    paths = (ast.unparse(part) for part in targets if isinstance(part.ctx, ast.Store))
    # A child gets the environment.
    return next((path for path in paths if re.match(rf"{name}[.\[]", path) and "environ" not in path), None)


def submodules(module: ModuleType, path: list[str]) -> Iterator[str]:
    """The imports that `module.a.b` needs beyond that of the module."""
    name = ".".join([module.__name__, *path])
    parent = sys.modules.get(name.rpartition(".")[0])
    # NumPy loads its own on demand.
    if name in sys.modules and hasattr(parent, "__path__") and module.__name__ != "numpy":
        yield f"import {name}"
