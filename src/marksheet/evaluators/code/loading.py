"""Runs a stored version's source, and describes what it raises. For child processes only."""

import importlib
import linecache
import sys
import traceback
from collections.abc import Callable, Mapping
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from marksheet.evaluators.code import denials
from marksheet.model.errors import RowError
from marksheet.model.evaluators import Code, Module

_MAIN = "marksheet_evaluator"
FREE_IMPORTS = {"pd": "pandas", "np": "numpy"}

user_files: set[str] = set()


class _StoredModules(MetaPathFinder, Loader):
    def __init__(self, modules: Mapping[str, Module]) -> None:
        self.modules = modules

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in self.modules:
            return None
        file = Path(self.modules[fullname].filename)
        spec = ModuleSpec(fullname, self, origin=str(file))
        spec.has_location = True
        if file.name == "__init__.py":
            spec.submodule_search_locations = [str(file.parent)]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        stored = self.modules[module.__name__]
        user_files.add(stored.filename)
        # Tracebacks must show the stored lines, whatever the file holds today.
        linecache.cache[stored.filename] = (0, None, stored.source.splitlines(keepends=True), stored.filename)
        for alias, library in FREE_IMPORTS.items():
            if module.__name__ == _MAIN and f"{alias}." in stored.source:
                setattr(module, alias, importlib.import_module(library))
        exec(compile(stored.source, stored.filename, "exec", dont_inherit=True), vars(module))


def load(code: Code) -> Callable[..., Any]:
    sys.meta_path.insert(0, _StoredModules({**code.modules, _MAIN: Module(code.filename, code.source)}))
    function: Callable[..., Any] = getattr(importlib.import_module(_MAIN), code.function)
    return function


def describe(error: BaseException) -> str:
    """An error's message, then the user's own lines that led to it."""
    if isinstance(error, RowError):
        return error.message
    message = next(line for line in traceback.format_exception_only(error) if not line.startswith(" ")).strip()
    mine = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename in user_files
    ]
    lines = (line.rstrip() for line in traceback.StackSummary.extract(iter(mine[-8:])).format())
    return "\n".join([message[:2000], *denials.remedies(error), *lines])
