"""Writes the import that brings a live object back, and tells installed code from the user's own."""

import ast
import functools
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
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
    """The module and member of the user's own import of a name, if the name still holds what that import gave."""
    events = scope.events(name)
    if isinstance(value, list | dict | set) and not all(event.binds for event in events):
        return None
    for node in reversed([event.node for event in scope.events("*") + events]):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            if isinstance(node, ast.Import):
                module, member = alias.name if alias.asname else alias.name.partition(".")[0], None
            else:
                module, member = absolute(node, scope.package), name if alias.name == "*" else alias.name
            if (alias.asname or member or module) == name and module in sys.modules and module != "__main__":
                held = getattr(sys.modules[module], member, MISSING) if member else sys.modules[module]
                if held is not MISSING and (value is MISSING or held is value):
                    return module, member
    return None


def by_identity(value: Any, home: str) -> tuple[str, str | None] | None:
    """The most public module, other than `home`, that holds a class or function under its own name."""
    if isinstance(value, ModuleType):
        return None if value.__name__ == "__main__" else (value.__name__, None)
    owner, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(owner, str) or not isinstance(name, str) or owner in (home, "__main__"):
        return None
    parts = owner.split(".")
    for module in [owner.lstrip("_"), *(".".join(parts[:depth]) for depth in range(1, len(parts) + 1))]:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
            return module, name
    return None


def overridden(name: str, value: object, scope: Scope) -> dict[str, Any]:
    """What the importer has set on one of the user's own modules, which that module's source does not show."""
    filename = getattr(value, "__file__", None) if isinstance(value, ModuleType) else None
    if not filename or is_installed(filename):
        return {}
    parts = [part for event in scope.events(name) for part in ast.walk(event.node) if isinstance(part, ast.Attribute)]
    keys = [part.attr for part in parts if isinstance(part.ctx, ast.Store) and ast.unparse(part.value) == name]
    return {key: vars(value)[key] for key in keys if key in vars(value)}


def submodules(module: ModuleType, path: list[str]) -> Iterator[str]:
    """The imports that `module.a.b` needs beyond that of the module."""
    name = ".".join([module.__name__, *path])
    parent = sys.modules.get(name.rpartition(".")[0])
    # NumPy loads its own on demand.
    if name in sys.modules and hasattr(parent, "__path__") and module.__name__ != "numpy":
        yield f"import {name}"
