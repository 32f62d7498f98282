"""The built-in evaluators: those bundled here, and those that other packages add through an entry point."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from types import MappingProxyType, ModuleType

from marksheet.evaluators.builtin import (
    agents,
    answers,
    claims,
    classes,
    json_fields,
    judges,
    overlap,
    retrieval,
    similarity,
    strings,
    structured,
)
from marksheet.evaluators.builtin.definition import BuiltinDefinition, Objection, Prepared, Screen, builtin

__all__ = ["BuiltinDefinition", "Objection", "Prepared", "Screen", "builtin", "bundled", "find", "registry"]

ENTRY_POINT_GROUP = "marksheet.builtins"


def _definitions(source: object) -> Iterable[BuiltinDefinition]:
    members = vars(source).values() if isinstance(source, ModuleType) else [source]
    found = [member for member in members if isinstance(member, BuiltinDefinition)]
    if not found:
        raise TypeError("it is neither a @builtin function nor a module that has one")
    return found


@cache
def bundled() -> Mapping[str, BuiltinDefinition]:
    """Marksheet's own built-ins, by key."""
    modules = (
        strings,
        structured,
        json_fields,
        retrieval,
        answers,
        overlap,
        classes,
        agents,
        similarity,
        claims,
        judges,
    )
    return MappingProxyType({each.key: each for module in modules for each in _definitions(module)})


@cache
def registry() -> Mapping[str, BuiltinDefinition]:
    """Every installed built-in, by key. A plugin that is broken, or that takes a used name, is logged and left out."""
    from importlib.metadata import entry_points

    found = dict(bundled())
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            for added in _definitions(entry.load()):
                if any(added.key == each.key or added.name == each.name for each in found.values() if each != added):
                    raise ValueError(f"the name {added.name!r} is taken")
                found[added.key] = added
        except (Exception, SystemExit) as error:
            logging.getLogger(__name__).warning("Skipped the plugin %s (%s): %s", entry.name, entry.value, error)
    return MappingProxyType(found)


def find(key: str) -> BuiltinDefinition | None:
    """One built-in. A bundled one is found without scanning the installed packages, which takes about 35 ms."""
    return bundled().get(key) or registry().get(key)
