"""The spans of one trace as a tree."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec

from marksheet.datasets.otel import messages
from marksheet.datasets.otel.attributes import Attributes, kind_of
from marksheet.datasets.otel.spans import Span


class Node:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.attributes = span.attributes
        self.kind = kind_of(span.attributes)
        self.parent: Node | None = None
        self.children: list[Node] = []
        self.logs: list[Span] = []

    @cached_property
    def events(self) -> list[Attributes]:
        """The span's events, and then the log records that were made during it."""
        return self.span.events + [
            {"name": log.name, "attributes": log.attributes, "body": log.extra.get("body")} for log in self.logs
        ]

    @cached_property
    def exchange(self) -> tuple[list[messages.Message], list[messages.Message]]:
        return messages.exchange(self.span, self.events)


class Tree:
    """`tops` are the spans whose parent is not here. `nodes` has each span before its children, and those by start.

    The tree is the same in whatever order the spans came, and however often.
    """

    def __init__(self, spans: Iterable[Span]) -> None:
        distinct: dict[str, Span] = {}
        for span in spans:
            if (known := distinct.setdefault(span.span_id, span)) is not span:
                distinct[span.span_id] = max(known, span, key=_completeness)
        ordered = sorted(distinct.values(), key=_start)
        by_id = {span.span_id: Node(span) for span in ordered if not span.log}
        self.logs = [span for span in ordered if span.log]
        for log in self.logs:
            if log.parent_id in by_id:
                by_id[log.parent_id].logs.append(log)
        self.tops: list[Node] = []
        for node in by_id.values():
            node.parent = by_id.get(node.span.parent_id or "")
            (node.parent.children if node.parent else self.tops).append(node)
        self.nodes = _walk(self.tops)
        if len(self.nodes) < len(by_id):
            self._cut_cycles(list(by_id.values()))

    def _cut_cycles(self, every: list[Node]) -> None:
        reached = set(self.nodes)
        for node in every:
            if node not in reached and node.parent:
                node.parent.children.remove(node)
                node.parent = None
                self.tops.append(node)
                reached.update(_walk([node]))
        self.walk()

    def walk(self) -> None:
        """Lists the nodes again, after some were moved."""
        self.nodes = _walk(self.tops)

    def outermost(self, wanted: Callable[[Node], Any], avoiding: frozenset[str]) -> list[Node]:
        """The wanted spans that are within no other, nor within a span of the kinds to avoid."""
        found, waiting = [], self.tops[::-1]
        while waiting:
            if (node := waiting.pop()).kind in avoiding:
                continue
            if wanted(node):
                found.append(node)
            else:
                waiting += node.children[::-1]
        return found


def _walk(tops: list[Node]) -> list[Node]:
    found, waiting = [], tops[::-1]
    while waiting:
        found.append(node := waiting.pop())
        waiting += node.children[::-1]
    return found


def _start(span: Span) -> tuple[int, int, str]:
    return span.start_ns, span.extra.get("order", 0) if span.log else span.end_ns, span.span_id


def _completeness(span: Span) -> tuple[int, bool, int, int, bytes]:
    """Some senders report a span when it starts, and again with more. The text itself only settles a tie."""
    # Which defaults a struct's own encoding omits depends on where the span was read from.
    text = msgspec.json.encode(msgspec.structs.astuple(span), order="sorted")
    return span.end_ns, span.status != "unset", len(span.attributes), len(text), text
