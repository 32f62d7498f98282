"""Which parts of a field a task read, where it did not read all of it."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from marksheet.datasets.rewriting import plain
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.evaluators import mapping, paths
from marksheet.evaluators.json_text import opened
from marksheet.model.datasets import Reach, Writing
from marksheet.model.generation import Generation
from marksheet.model.links import InputMapping

if TYPE_CHECKING:
    from marksheet.evaluators.kinds import Kind

_encode = msgspec.json.Encoder(order="sorted").encode


def within(kind: "Kind[Any]", given: InputMapping, fields: Collection[str]) -> dict[str, tuple[Reach, ...]]:
    """The fields of which a task reads only parts, each with those."""
    known = mapping.known_names(given, fields)
    if (takes := kind.signature(known)).frame:
        return {}
    found, whole, variables = dict[str, dict[Reach, None]](), set[str](), _variables(kind.definition, known)
    for input_, text, path in mapping.sources(given, takes.inputs, fields):
        if path.fields is None:
            return {}
        for variable in variables.get(input_.name, [""]):
            if len(path.fields) != 1 or (paths.field_of(path) and not variable):
                whole |= path.fields
            else:
                found.setdefault(min(path.fields), {})[Reach(text, variable)] = None
    return {name: tuple(own) for name, own in found.items() if name not in whole}


def _variables(task: object, known: Collection[str]) -> dict[str, list[str]]:
    """For each input of a prompt, the variables that go into it. An empty one takes all of it."""
    if not isinstance(task, Generation):
        return {}
    from marksheet.evaluators.judge import template

    found = {} if task.conversation is None else {task.conversation: [""]}
    for _, nodes in template.parse_all(task.messages, task.template_format):
        for name, _ in template.names(nodes):
            key = name if name in known else template.root(name)
            found.setdefault(key, []).append("" if key == name else name)
    return found


class _Lone(Rows):
    """One value as a row for a path to read, without the cost of a block."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __len__(self) -> int:
        return 1

    def values(self, name: str, missing: Any = ABSENT, as_typed: bool = False) -> list[Any]:
        return [self._value]

    def slices(self, name: str, as_typed: bool = False) -> Iterable[list[Any]]:
        return [[self._value]]


def _reached(reach: Reach, name: str, value: Any) -> list[Any]:
    (found,) = paths.parse(reach.path, [name]).values(_Lone(value))
    if found is not ABSENT and reach.variable:
        from marksheet.evaluators.judge import template

        found = template.find(reach.variable, [{template.root(reach.variable): opened(found)}])
    return [] if found is ABSENT else [found]


def seen(writing: Writing, name: str, value: Any) -> Any:
    """What the task would be given of a field that held this value."""
    parts = writing.within.get(name)
    return [_reached(each, name, plain(value)) for each in parts] if parts else plain(value)


def differs(writing: Writing, name: str, old: Any, new: Any) -> bool:
    """Whether the task would notice that a field changed from one value to a different one."""
    return name not in writing.within or _encode(seen(writing, name, old)) != _encode(seen(writing, name, new))
