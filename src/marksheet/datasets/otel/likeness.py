"""Tells by their messages and times which spans of different instrumentors record the same call to a model."""

from bisect import bisect_left, insort
from collections.abc import Callable
from itertools import islice
from typing import Any

import msgspec

from marksheet.datasets.otel.actions import calls_in, token_counts
from marksheet.datasets.otel.messages import Message, text_of
from marksheet.datasets.otel.tree import Node

_encode = msgspec.json.Encoder(order="sorted").encode
# OpenInference writes this in place of any text that it is told to hide.
_HIDDEN = "__REDACTED__"


def content(node: Node) -> bytes | None:
    """Equal for the spans of one process that have the same request and reply. None unless both were recorded."""
    sent, replies = node.exchange
    asked = [(each["role"], each["content"] or None, _calls(each)) for each in sent]
    told = [(text_of(each) or None, _calls(each)) for each in replies]
    if not any(any(each[1:]) for each in asked) or not any(map(any, told)):
        return None
    if any(text_of(each) == _HIDDEN for each in sent + replies):
        return None
    return _encode([node.span.resource, asked, told])


def _calls(message: Message) -> list[Any]:
    return [(call.name, call.arguments) for call in calls_in([message])]


def agree(one: Node, other: Node) -> bool:
    """Whether the counts of tokens and the ids of tool calls are equal, where both have them."""
    return all(None in pair or pair[0] == pair[1] for pair in zip(_marks(one), _marks(other)))


def _marks(node: Node) -> list[int | str | None]:
    return [*token_counts(node), *(call.id for call in calls_in(node.exchange[1]))]


def enclosing(
    outers: list[Node], inners: list[Node], may_pair: Callable[[Node, Node], bool]
) -> list[tuple[Node, Node]]:
    """Pairs, one to one, of a span and one within its time.

    Each inner span takes the outer one that ends soonest, which leaves the most for those that start later.
    """
    waiting, begun, pairs = sorted(outers, key=_start, reverse=True), list[Node](), []
    for inner in sorted(inners, key=_start):
        while waiting and _start(waiting[-1]) <= _start(inner):
            insort(begun, waiting.pop(), key=_end)
        least = bisect_left(begun, _end(inner), key=_end)
        for index, outer in enumerate(islice(begun, least, None), least):
            if may_pair(outer, inner):
                pairs.append((begun.pop(index), inner))
                break
    return pairs


def _start(node: Node) -> int:
    return node.span.start_ns


def _end(node: Node) -> int:
    return node.span.end_ns
