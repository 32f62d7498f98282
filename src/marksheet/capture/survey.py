"""Pickles a live callable for child processes, and finds on the way whether a copy of it could behave differently.

A child has none of the caller's memory. So the user's own functions, classes and modules go by value, as they are now,
and whatever cannot be shown to arrive intact is a reason to call the original instead.
"""

import dis
import functools
import inspect
import io
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import BuiltinMethodType, FunctionType, MethodWrapperType, ModuleType
from typing import Any

import cloudpickle

from marksheet.capture import definitions, effects, imports, libraries, source_nodes
from marksheet.capture.literals import CACHED
from marksheet.evaluators.code.loading import FREE_IMPORTS
from marksheet.model import limits

# The pickle goes to a child with each job.
_LARGEST = 16 * limits.MB
_LEFT_OUT = tuple, ()
_REFLECTIVE = {"globals", "eval", "exec", "__import__"}
_DRAWING = {"random", "sample", "rvs"}
_ONE_AT_A_TIME = {"random", "sqlite3", "duckdb", "playwright"}
_LOCKS = type(threading.Lock()), type(threading.RLock())
_registering = threading.Lock()


@dataclass
class Survey:
    """`in_caller` says why there is no pickle to send, and `unstorable` why source would not be all of it either.

    A callable that is `in_turn` must get its rows in order, on the caller's thread. One that `writes` may change what
    it uses, and `state` names a variable that it does change. With `lacks_imports` it relies on a free `pd` or `np`.
    One that `sends` uses a library that may reach another program. `settings` are plain values in its libraries.
    """

    pickled: bytes | None = None
    in_caller: str | None = None
    unstorable: str | None = None
    in_turn: bool = False
    writes: bool = False
    sends: bool = False
    state: str | None = None
    lacks_imports: bool = False
    files: set[str] = field(default_factory=set)
    settings: list[tuple[str, str, Any]] = field(default_factory=list)


def survey(function: Callable[..., Any]) -> Survey:
    buffer = io.BytesIO()
    with _registering, ExitStack() as stack:
        pickler = _Pickler(buffer, function, stack)
        try:
            pickler.dump(function)
            pickler.dump((pickler.look_at_libraries(), sorted(pickler.found.files)))
        except Exception as error:
            # Its text may quote a value, and this reason is stored.
            pickler.keep(f"it holds something that cannot be pickled ({type(error).__name__})", in_turn=True)
    if buffer.tell() > _LARGEST:
        pickler.keep(f"it holds more than {_LARGEST // limits.MB} MB")
    pickler.found.pickled = None if pickler.found.in_caller else buffer.getvalue()
    return pickler.found


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, function: Callable[..., Any], stack: ExitStack) -> None:
        super().__init__(buffer)
        self.found, self.stack = Survey(), stack
        # These get a row's own values, and nothing that was bound to them.
        self.entries = [function, inspect.unwrap(function)]
        self.names: set[str] = set()
        self.libraries = {"builtins"}

    def keep(self, reason: str, in_turn: bool = False) -> None:
        if not self.found.in_caller or (in_turn and not self.found.in_turn):
            self.found.in_caller = reason
        self.found.in_turn |= in_turn

    def may_change(self, reason: str) -> None:
        self.keep(reason, in_turn=True)
        self.found.writes = True

    def refuse(self, reason: str) -> None:
        self.keep(reason)
        self.found.unstorable = self.found.unstorable or reason

    def reducer_override(self, value: Any) -> Any:
        if _holds_state(value):
            self.keep(f"it holds a {type(value).__name__}, which changes as it is used", in_turn=True)
            return _LEFT_OUT
        if _changes_its_owner(value):
            self.may_change(f"it holds the `{value.__name__}` of a {type(value.__self__).__name__}")
            self.found.state = self.found.state or value.__name__
        if type(value) in _LOCKS:
            self.keep("it holds a lock")
            return _LEFT_OUT
        home = imports.home_of(value)
        if not imports.is_own(home) and not self._use_library(home):
            # What a decorator of that library wraps may still keep state.
            return tuple, (definitions.layers(value)[1:] if type(value) is FunctionType else [],)
        if isinstance(value, ModuleType) and imports.is_own(home):
            state = {name: held for name, held in vars(value).items() if name not in ("__builtins__", "__spec__")}
            return ModuleType, (home,), state | {"__loader__": None}
        if type(value) is CACHED and imports.is_own(value.__module__):
            if value.cache_info().currsize:
                name = getattr(value, "__name__", "function")
                self.refuse(f"the cache of `{name}` holds results, which `{name}.cache_clear()` would drop")
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, FunctionType | type):
            self._by_value(value.__module__)
        if isinstance(value, FunctionType) and imports.is_own(home):
            self._read(value)
        return super().reducer_override(value)

    def _by_value(self, module: str) -> None:
        registered = cloudpickle.list_registry_pickle_by_value()
        if module in sys.modules and module not in registered and imports.is_own(module):
            cloudpickle.register_pickle_by_value(sys.modules[module])
            self.stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])

    def _use_library(self, module: str) -> bool:
        self.libraries.add(module)
        if not (stateless := libraries.is_stateless(module)):
            package = module.partition(".")[0].strip("_")
            self.keep(f"it uses `{package}`, whose state in this process cannot be copied", package in _ONE_AT_A_TIME)
        return stateless

    def _read(self, function: FunctionType) -> None:
        self.found.files.add(function.__code__.co_filename)
        for code in source_nodes.nested(function.__code__):
            self.names.update(code.co_names)
            for step in dis.get_instructions(code):
                if step.opname == "LOAD_GLOBAL" and step.argval not in function.__globals__:
                    self.found.lacks_imports |= step.argval in FREE_IMPORTS
                    if step.argval in _REFLECTIVE:
                        self.keep(f"it calls `{step.argval}`, which can reach anything", in_turn=True)
                    elif step.argval == "hash":
                        self.keep("it calls `hash`, which differs from process to process")
                elif step.opname == "IMPORT_NAME" and libraries.is_stateless(step.argval):
                    self.libraries.add(step.argval)
                elif step.opname == "IMPORT_NAME":
                    self.libraries.add(step.argval)
                    # Its code is out of sight, so a module of the user's may keep state.
                    unseen = imports.is_own(step.argval) or step.argval in _ONE_AT_A_TIME
                    self.keep(f"it imports `{step.argval or '.'}` when it is called", unseen)
        for name, direct in effects.changes(function, any(function is entry for entry in self.entries)):
            self.may_change(f"`{function.__name__}` may change `{name}` from one row to the next")
            self.found.state = self.found.state or (name if direct else None)

    def look_at_libraries(self) -> list[tuple[ModuleType, str, Any]]:
        """The values that a child must set in the libraries, if their state allows a child at all."""
        used = {name for name in self.libraries if not imports.is_own(name)}
        self.found.sends = any(map(libraries.may_send, used))
        if setting := libraries.changed_setting(used):
            self.refuse(f"{setting} was changed in this process")
        if self.names & _DRAWING and {name.partition(".")[0] for name in used} & {"numpy", "pandas", "scipy"}:
            self.keep("it may draw from NumPy's shared random numbers", in_turn=True)
        if "sys" in used and self.names & {"argv", "modules", "stdin"}:
            self.keep("it reads this process's own `sys`")
        modules = libraries.reached(used, self.names)
        for module in modules:
            if member := libraries.replaced(module, self.names):
                self.refuse(f"`{member}` was replaced in this process")
                self.found.in_turn = True
        named = [each for module in modules for each in libraries.named_values(module, self.names)]
        plain = [(module.__name__, name, value) for module, name, value in named if not callable(value)]
        self.found.settings = plain + libraries.settings(used)
        return [] if self.found.in_caller else named


def _changes_its_owner(value: Any) -> bool:
    bound = type(value) in (BuiltinMethodType, MethodWrapperType) and not isinstance(value.__self__, ModuleType | None)
    return bound and value.__name__ in effects.CHANGING


def _holds_state(value: Any) -> bool:
    kind = type(value)
    changing = issubclass(kind, Iterator | io.IOBase | defaultdict | threading.local)
    return changing or kind.__module__.startswith("numpy.random") or libraries.is_mock(value)
