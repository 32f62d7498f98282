"""Paths into a datapoint: RFC 9535 JSONPath, and the shorthands that users type.

A step from a text that holds a JSON object or list goes into that.
"""

import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.text import as_text, field_named, well_formed
from marksheet.evaluators.json_text import all_opened
from marksheet.model import limits
from marksheet.model.errors import InvalidInput, shown

if TYPE_CHECKING:
    from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathQuery

# Wider than the RFC's names, which have no hyphen and no leading digit.
_NAME = r"(?:[\w-]|[^\x00-\x7f])+"
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STEP = re.compile(rf"\.({_NAME})|\['([^'\\\x00-\x1f]*)'\]|\[(0|-?[1-9][0-9]{{0,14}})\]")
# An unclosed quote takes all the rest, or each later quote would search to the end again.
_TOKEN = re.compile(rf"""{_STRING}|['"](?s:.*)|[\[\]]|(\.\.?)({_NAME})""")
_FIRST_NAME = re.compile(r"""[^\s.\[\]*$@'"\\][^.\[\]*\\'\x00-\x1f]*""")


class Singular(NamedTuple):
    """Names and indexes that lead to at most one value. With no steps, that is the whole datapoint."""

    steps: tuple[str | int, ...]

    @property
    def fields(self) -> frozenset[str] | None:
        """The top-level fields that are read, or None for all."""
        return frozenset(step for step in self.steps[:1] if isinstance(step, str)) if self.steps else None

    def values(self, rows: Rows, as_typed: bool = False) -> list[Any]:
        """Each row's value, or ABSENT. The list may be one that `rows` has cached."""
        if not self.steps:
            return rows.objects(as_typed)
        if isinstance(self.steps[0], int):
            return [ABSENT] * len(rows)
        if len(self.steps) == 1:
            return rows.values(self.steps[0], as_typed=as_typed)
        return [value for cells in rows.slices(self.steps[0], as_typed) for value in self._within(cells)]

    def _within(self, values: list[Any]) -> list[Any]:
        for step in self.steps[1:]:
            values = all_opened(values)
            if isinstance(step, str):
                values = [value.get(step, ABSENT) if type(value) is dict else ABSENT for value in values]
            else:
                least = step + 1 if step >= 0 else -step
                values = [value[step] if type(value) is list and len(value) >= least else ABSENT for value in values]
        return values


class Plural(NamedTuple):
    """A path with a wildcard, slice, filter, union or descent, which gives a list for every row."""

    query: "JSONPathQuery"
    fields: frozenset[str] | None

    def values(self, rows: Rows, as_typed: bool = False) -> list[Any]:
        from marksheet.evaluators.path_steps import steps_of

        if self.fields and len(self.fields) == 1 and (steps := steps_of(self.query)):
            (field,) = self.fields
            found = []
            for cells in rows.slices(field, as_typed):
                matches = [[] if cell is ABSENT else [cell] for cell in cells]
                for step in steps[1:]:
                    matches = step(matches)
                found += matches
            return found
        if self.fields is None:
            objects = rows.objects(as_typed)
        else:
            names = list(self.fields)
            columns = [rows.values(name, as_typed=as_typed) for name in names]
            objects = [{name: cell for name, cell in zip(names, row) if cell is not ABSENT} for row in zip(*columns)]
        return [[node.value for node in self.query.finditer(datapoint)] for datapoint in objects]


Path = Singular | Plural


def field_of(path: Path) -> str | None:
    """The top-level field that a path names, if it goes no further."""
    steps = path.steps if isinstance(path, Singular) else ()
    return steps[0] if len(steps) == 1 and isinstance(steps[0], str) else None


def read_by(needs: Iterable[Collection[str] | None]) -> set[str] | None:
    """The top-level fields that some paths read between them, given those of each. None stands for all."""
    listed = list(needs)
    return None if None in listed else {name for need in listed for name in need or ()}


def whole_field(text: str, fields: Collection[str]) -> str | None:
    return field_of(parse(text, fields))


def parse(text: str, fields: Collection[str]) -> Path:
    """What a path means in a dataset with these top-level fields."""
    if (name := field_named(text, fields)) in fields:
        return Singular((name,))
    path = _parsed(text)
    if not path.fields or len(path.fields) > 1 or (name := field_named(first := min(path.fields), fields)) == first:
        return path
    if isinstance(path, Singular):
        return Singular((name, *path.steps[1:]))
    rooted = _rooted(text)
    step = _STEP.match(rooted, 1)
    return _parsed(f"$[{as_text([name])[1:-1]}]{rooted[step.end() :]}") if step else path


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Path:
    rooted = _rooted(text)
    steps: list[str | int] = []
    position = 1
    while step := _STEP.match(rooted, position):
        steps.append(int(step[3]) if step[3] else step[1] or step[2])
        position = step.end()
    return Singular(tuple(steps)) if position == len(rooted) else _compiled(text, _bracketed(rooted))


def _rooted(text: str) -> str:
    if text.startswith("$"):
        return text
    if first := _FIRST_NAME.match(text):
        return f"$['{first[0]}']{text[first.end() :]}"
    return f"${text}" if text.startswith(("[", ".")) else f"$.{text}"


def _bracketed(rooted: str) -> str:
    """The path with `.user-id` as `['user-id']`. Filters are left alone, since a dot there may be in a number."""
    depth = 0

    def standard(token: re.Match[str]) -> str:
        nonlocal depth
        depth += (token[0] == "[") - (token[0] == "]")
        if depth or not token[2]:
            return token[0]
        return f"{'..' if token[1] == '..' else ''}['{token[2]}']"

    return _TOKEN.sub(standard, rooted)


@cache
def _environment() -> "JSONPathEnvironment":
    from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathNodeList
    from jsonpath_rfc9535.function_extensions import Count, Value

    # Where `@` is a scalar, the library passes these two the scalar itself and not a list of one node.
    class AnyCount(Count):
        def __call__(self, node_list: object) -> int:
            return len(node_list) if isinstance(node_list, JSONPathNodeList) else 1

    class AnyValue(Value):
        def __call__(self, nodes: object) -> object:
            return super().__call__(nodes) if isinstance(nodes, JSONPathNodeList) else nodes

    class Environment(JSONPathEnvironment):
        max_recursion_depth = limits.NESTING + 2

    environment = Environment()
    environment.function_extensions.update(count=AnyCount(), value=AnyValue())
    return environment


def _compiled(text: str, standard: str) -> Path:
    from jsonpath_rfc9535 import JSONPathError
    from jsonpath_rfc9535.segments import JSONPathChildSegment
    from jsonpath_rfc9535.selectors import NameSelector

    from marksheet.evaluators.path_steps import open_texts

    if well_formed(text) != text:
        raise InvalidInput(f"{shown(text)} is not a valid path: it has half a surrogate pair. Remove that.")
    try:
        query = _environment().compile(standard)
    except (JSONPathError, ValueError, OverflowError, RecursionError) as error:
        # The library's own message adds a column of the rewritten path, which the user never saw.
        reason = str(error.args[0] if error.args else error).partition("\n")[0]
        raise InvalidInput(
            f"{shown(text)} is not a valid path ({reason}). Write a field's name, or JSONPath such as turns[-1].text."
        ) from None
    if query.singular_query():
        selectors: list[Any] = [segment.selectors[0] for segment in query.segments]
        return Singular(tuple(each.name if isinstance(each, NameSelector) else each.index for each in selectors))
    unquoted = re.sub(_STRING, "", standard[1:])
    # The library follows steps by recursion, those in a filter too.
    if unquoted.count(".") + unquoted.count("[") > limits.NESTING:
        raise InvalidInput(f"{shown(text)} is not a valid path: it has over {limits.NESTING} steps. Shorten it.")
    first = query.segments[0]
    names = [selector.name for selector in first.selectors if isinstance(selector, NameSelector)]
    returns_to_root = "$" in unquoted
    is_narrow = isinstance(first, JSONPathChildSegment) and len(names) == len(first.selectors) and not returns_to_root
    open_texts(query)
    return Plural(query, frozenset(names) if is_narrow else None)
