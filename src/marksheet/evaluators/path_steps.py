"""The steps that paths into chat transcripts are made of, taken over a whole column at once.

They give what the JSONPath library gives, which makes a node for each value that it passes and is many times slower.
"""

from collections.abc import Callable, Iterable
from typing import Any

from jsonpath_rfc9535 import JSONPathNode, JSONPathQuery
from jsonpath_rfc9535.filter_expressions import ComparisonExpression, RelativeFilterQuery, StringLiteral
from jsonpath_rfc9535.segments import JSONPathChildSegment, JSONPathRecursiveDescentSegment, JSONPathSegment
from jsonpath_rfc9535.selectors import FilterSelector, NameSelector, WildcardSelector

from marksheet.evaluators.json_text import opened

# What each row has matched so far.
Matches = list[list[Any]]
Step = Callable[[Matches], Matches]


def _opened(nodes: Iterable[JSONPathNode]) -> Iterable[JSONPathNode]:
    for node in nodes:
        if (value := opened(node.value)) is not node.value:
            node = JSONPathNode(value=value, location=node.location, parent=node.parent, root=node.root)
        yield node


class _Child(JSONPathChildSegment):
    def resolve(self, nodes: Iterable[JSONPathNode]) -> Iterable[JSONPathNode]:
        return super().resolve(_opened(nodes))


class _Descent(JSONPathRecursiveDescentSegment):
    def resolve(self, nodes: Iterable[JSONPathNode]) -> Iterable[JSONPathNode]:
        return super().resolve(_opened(nodes))


def open_texts(part: Any) -> None:
    """Make the library's own steps go into JSON text, in a query and in the queries of its filters."""
    if isinstance(part, JSONPathQuery):
        part.segments = tuple(
            (_Child if isinstance(each, JSONPathChildSegment) else _Descent)(
                env=each.env, token=each.token, selectors=each.selectors
            )
            for each in part.segments
        )
    for name in ("segments", "selectors", "args", "expression", "left", "right", "query"):
        inner = getattr(part, name, ())
        for each in inner if isinstance(inner, tuple | list) else [inner]:
            open_texts(each)


def steps_of(query: JSONPathQuery) -> list[Step] | None:
    """None unless every step is a name, a wildcard, or a filter such as `[?@.role == 'user']`."""
    steps = list(filter(None, map(_step, query.segments)))
    return steps if len(steps) == len(query.segments) else None


def _selector(segment: JSONPathSegment) -> object:
    return segment.selectors[0] if isinstance(segment, JSONPathChildSegment) and len(segment.selectors) == 1 else None


def _step(segment: JSONPathSegment) -> Step | None:
    match _selector(segment):
        case NameSelector(name=name):
            return lambda rows: [[v[name] for v in map(opened, row) if type(v) is dict and name in v] for row in rows]
        case WildcardSelector():
            return lambda rows: [[child for value in row for child in _children(value)] for row in rows]
        case FilterSelector(expression=test):
            return _filter(test.expression)
    return None


def _filter(test: object) -> Step | None:
    match test:
        case ComparisonExpression(
            left=RelativeFilterQuery(query=query), operator="==", right=StringLiteral(value=text)
        ):
            match list(map(_selector, query.segments)):
                case [NameSelector(name=name)]:
                    return lambda rows: [
                        [c for value in row for c in _children(value) if type(c) is dict and c.get(name) == text]
                        for row in rows
                    ]
    return None


def _children(value: Any) -> Iterable[Any]:
    if type(value) is str:
        value = opened(value)
    return value if type(value) is list else value.values() if type(value) is dict else ()
