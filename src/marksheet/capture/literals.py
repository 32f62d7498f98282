"""Writes a value as a Python expression that a person can read."""

import dataclasses
import functools
import logging
import math
import re
import sys
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from pathlib import Path, PurePath
from types import BuiltinMethodType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from marksheet.model import limits

_WIDTH = 100
_ARRAY_ITEMS = 100_000
CACHED = type(functools.cache(len))


class Uncapturable(Exception):
    """Why a value cannot be written, as words that follow "because"."""


class Literals:
    """`refer` gives the expression for what has a name instead of a literal: a class, a function or a module."""

    def __init__(self, refer: Callable[[Any], str]) -> None:
        self.refer = refer

    def write(self, value: Any) -> str:
        if (text := self._nested(value)) is None:
            raise Uncapturable(f"its value, of type {type(value).__name__}, cannot be written as source")
        if len(text) > limits.SOURCE_BYTES:
            raise Uncapturable(f"its value is larger than {limits.SOURCE_BYTES // limits.MB} MB")
        return text

    def _nested(self, value: Any) -> str | None:
        try:
            return self._scalar(value) or self._container(value) or self._record(value) or self._numeric(value)
        except RecursionError:
            raise Uncapturable("it contains itself, or is nested too deeply") from None

    def item(self, value: Any) -> str:
        return self._nested(value) or self.refer(value)

    def _call(self, function: Any, /, *arguments: Any, **keywords: Any) -> str:
        return self._applied(self.refer(function), arguments, keywords)

    def _applied(self, function: str, arguments: Iterable[Any], keywords: Mapping[str, Any]) -> str:
        named = [f"{k}={self.item(v)}" if k.isidentifier() else f"**{self.item({k: v})}" for k, v in keywords.items()]
        return _listed(f"{function}(", [*map(self.item, arguments), *named], ")")

    def _scalar(self, value: Any) -> str | None:
        kind = type(value)
        if kind is int and value.bit_length() > 2_000:
            # Python limits the decimal digits that it converts.
            return hex(value)
        if kind is float and not math.isfinite(value):
            return self._call(float, str(value))
        if value is None or value is ... or kind in (bool, int, float, str, bytes):
            return "..." if value is ... else repr(value)
        if kind is complex:
            return self._call(complex, value.real, value.imag)
        if kind in (Decimal, Fraction, UUID, ZoneInfo):
            return self._call(kind, str(value))
        if isinstance(value, PurePath):
            return self._call(Path if isinstance(value, Path) else kind, str(value))
        if kind is re.Pattern:
            flags = [f"{self.refer(re)}.{flag.name}" for flag in re.RegexFlag(value.flags & ~re.UNICODE)]
            return f"{self.refer(re)}.compile({value.pattern!r}{', ' if flags else ''}{' | '.join(flags)})"
        if kind in (date, time, datetime):
            day = () if kind is time else (value.year, value.month, value.day)
            clock = () if kind is date else (value.hour, value.minute, value.second, value.microsecond)
            return self._call(kind, *day, *clock, **_set_among(value, "tzinfo", "fold"))
        if kind is logging.Logger:
            return self._call(logging.getLogger, value.name)
        if kind is timedelta:
            return self._call(kind, **_set_among(value, "days", "seconds", "microseconds"))
        if kind is timezone:
            return self._call(kind, *value.__getinitargs__())
        if isinstance(value, Enum):
            if isinstance(value, Flag) and value.name not in kind.__members__:
                return self._call(kind, value.value)
            return self.refer(kind) + (f".{value.name}" if value.name.isidentifier() else f"[{value.name!r}]")
        return None

    def _container(self, value: Any) -> str | None:
        kind = type(value)
        if kind is list:
            return _listed("[", [self.item(part) for part in value], "]")
        if kind is tuple:
            items = [self.item(part) for part in value]
            return f"({items[0]},)" if len(items) == 1 else _listed("(", items, ")")
        if kind is dict:
            return _listed("{", [f"{self.item(key)}: {self.item(part)}" for key, part in value.items()], "}")
        if kind in (set, frozenset):
            # A set's own order differs from process to process.
            members = _listed("{", sorted(map(self.item, value)), "}") if value else ""
            return members if members and kind is set else f"{self.refer(kind)}({members})"
        if kind in (OrderedDict, Counter, MappingProxyType, ChainMap):
            return self._call(kind, dict(value))
        if kind is defaultdict:
            return self._call(kind, value.default_factory, dict(value))
        if kind is deque:
            return self._call(kind, list(value), value.maxlen)
        if kind in (range, slice):
            return self._call(kind, value.start, value.stop, value.step)
        return self._call(kind, bytes(value)) if kind is bytearray else None

    def _record(self, value: Any) -> str | None:
        kind = type(value)
        if kind is functools.partial:
            return self._call(kind, value.func, *value.args, **value.keywords)
        if kind is SimpleNamespace:
            return self._call(kind, **vars(value))
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return self._call(kind, **dict(zip(kind._fields, value)))
        if dataclasses.is_dataclass(kind) and not hasattr(kind, "__post_init__"):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.init}
            # The call must rebuild all of the state, and no code of the user's may change it on the way.
            generated = getattr(kind.__init__, "__code__", None)
            if generated and generated.co_filename == "<string>" and set(getattr(value, "__dict__", ())) <= set(state):
                return self._call(kind, **state)
        if isinstance(value, MethodType | BuiltinMethodType) and not isinstance(value.__self__, ModuleType | None):
            return f"{self.item(value.__self__)}.{value.__name__}"
        return None

    def _numeric(self, value: Any) -> str | None:
        # A library that was never imported made no values.
        np, pd = sys.modules.get("numpy"), sys.modules.get("pandas")
        if pd and (value is pd.NA or value is pd.NaT):
            return f"{self.refer(pd)}.{'NA' if value is pd.NA else 'NaT'}"
        if not np or not (type(value) is np.ndarray or isinstance(value, np.generic)):
            return None
        if value.size > _ARRAY_ITEMS or value.dtype.kind not in "biufcSUMm" or value.dtype.char in "gG":
            return None
        module = self.refer(np)
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return self._applied(f"{module}.{value.dtype.name}", [value.item()], {})
        items = value.astype(str) if value.dtype.kind == "M" else value
        text = self._applied(f"{module}.array", [items.tolist()], {"dtype": str(value.dtype)})
        if isinstance(value, np.generic):
            return f"{text}[()]"
        return text if value.size else f"{text}.reshape({value.shape})"

    def named_tuple(self, value: Any) -> str | None:
        """A class that a call of `namedtuple` made, which has no statement of its own."""
        if not isinstance(value, type) or value.__bases__ != (tuple,) or getattr(value, "__annotations__", None):
            return None
        if not hasattr(value, "_fields"):
            return None
        defaults = list(vars(value)["_field_defaults"].values())
        return self._call(namedtuple, value.__name__, value._fields, rename=True, defaults=defaults)

    def cached(self, value: Any) -> str | None:
        """A function that was passed to `lru_cache` by a call, where no decorator shows it."""
        if type(value) is not CACHED:
            return None
        return self._applied(self._call(functools.lru_cache, **value.cache_parameters()), [value.__wrapped__], {})


def _set_among(value: Any, *names: str) -> dict[str, Any]:
    return {name: part for name in names if (part := getattr(value, name, None))}


def _listed(opening: str, items: list[str], closing: str) -> str:
    line = ", ".join(items)
    if len(line) <= _WIDTH and "\n" not in line:
        return f"{opening}{line}{closing}"
    return opening + "".join(f"\n{item}," for item in items).replace("\n", "\n    ") + f"\n{closing}"
