"""The spans of a trace's row, laid out as a tree on one axis of time."""

from collections import defaultdict
from typing import Annotated, Any, NamedTuple

import msgspec

from marksheet.server.web.charts import place

# These bound the time that a page takes, and the room that indents take.
_MOST_SPANS = 500
_DEEPEST = 12
_Seconds = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]


class _Span(msgspec.Struct):
    span_id: str
    name: str
    offset: _Seconds | None
    latency: _Seconds | None
    parent_id: str | None = None
    kind: str | None = None
    status: str | None = None


class Line(NamedTuple):
    """`left` and `width` are percents of the trace's time. An orphan's parent is not among the spans."""

    span: _Span
    details: dict[str, Any]
    depth: int
    left: float
    width: float
    is_orphan: bool


class Tree(NamedTuple):
    lines: list[Line]
    seconds: float
    omitted: int


def _details(span: dict[str, Any]) -> dict[str, Any]:
    drawn = ("name", "kind", "offset", "latency", "attributes")
    attributes = span.get("attributes")
    rest = {name: value for name, value in span.items() if name not in drawn and value}
    if type(attributes) is dict and rest.keys().isdisjoint(attributes):
        return attributes | rest
    return {"attributes": attributes} | rest if attributes else rest


def tree(value: Any) -> Tree | None:
    """None unless the value is spans, which a field of any dataset may only seem to be."""
    try:
        spans = msgspec.convert(value, list[_Span])
    except msgspec.ValidationError:
        return None
    if not spans:
        return None
    ids, children = {span.span_id for span in spans}, defaultdict[str | None, list[int]](list)
    for number, span in enumerate(spans):
        children[span.parent_id if span.parent_id in ids else None].append(number)
    first = min(span.offset or 0 for span in spans)
    last = max((span.offset or 0) + max(span.latency or 0, 0) for span in spans)
    # Spans whose parents form a loop have no root, so every span is tried after the roots.
    waiting = [(number, 0) for number in reversed([*children[None], *range(len(spans))])]
    lines = dict[int, Line]()
    while waiting and len(lines) < _MOST_SPANS:
        number, depth = waiting.pop()
        if number not in lines:
            span = spans[number]
            start = span.offset or 0
            left, right = (place(time, first, last) for time in (start, start + (span.latency or 0)))
            is_orphan = bool(span.parent_id) and span.parent_id not in ids
            bar = min(left, 99.5), round(max(right - left, 0.5), 2)
            lines[number] = Line(span, _details(value[number]), min(depth, _DEEPEST), *bar, is_orphan)
            waiting += [(child, depth + 1) for child in reversed(children.pop(span.span_id, []))]
    return Tree(list(lines.values()), last - first, len(spans) - len(lines))
