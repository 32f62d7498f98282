"""Makes one call of the spans in which several instrumentors recorded it, wherever in the tree they are."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from marksheet.datasets.otel.actions import TOKEN_KEYS, detail, token_counts
from marksheet.datasets.otel.attributes import first, structured, word
from marksheet.datasets.otel.tree import Node, Tree

# One of these tells a provider's whole response from a model's own JSON, whose `id` means something else.
_ENVELOPE = ("usage", "choices", "usage_metadata", "usageMetadata", "token_usage", "model_name")
# Where `output.value` has that response: it is all of it, or LlamaIndex or LangChain has wrapped it.
# LlamaIndex mostly records only the reply's text, and LangChain drops the id of a streamed chat completion.
_PLACES: list[tuple[str | int, ...]] = [
    (),
    ("raw",),
    ("llm_output",),
    ("generations", 0, 0, "message", "kwargs", "response_metadata"),
]


def merge(tree: Tree) -> None:
    """The proof is the id that the provider gave its response."""
    models = [node for node in tree.nodes if node.kind == "LLM"]
    if len(set(map(_instrumentor, models))) < 2:
        return
    by_response = defaultdict[str, dict[str, list[Node]]](dict)
    for node in sorted(models, key=lambda node: node.span.end_ns):
        if response := _response_id(node):
            by_response[response].setdefault(_instrumentor(node), []).append(node)
    for by_instrumentor in by_response.values():
        # Some servers repeat their ids, but an instrumentor records no call twice.
        for records in zip_longest(*by_instrumentor.values()) if len(by_instrumentor) > 1 else ():
            # The deepest knows best what the call was part of, such as a tool or an evaluator.
            kept, *others = sorted(filter(None, records), key=_depth, reverse=True)
            for other in others:
                _fold(tree, other, kept)
    tree.walk()


def _instrumentor(node: Node) -> str:
    return word(node.span.scope.get("name")) or node.span.span_id


def _response_id(node: Node) -> str | None:
    for given in (node.attributes, *(log.attributes for log in node.logs)):
        if found := word(first(given, "gen_ai.response.id", "ai.response.id")):
            return found
    output = structured(node.attributes.get("output.value"))
    for place in _PLACES:
        response = _at(output, place)
        is_whole = type(response) is dict and any(key in response for key in _ENVELOPE)
        if is_whole and (found := word(first(response, "id", "response_id", "responseId"))):
            return found
    return None


def _at(value: Any, place: tuple[str | int, ...]) -> Any:
    try:
        for key in place:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _above(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def _depth(node: Node) -> tuple[int, int]:
    kinds = [each.kind for each in _above(node)]
    return sum(map(bool, kinds)), len(kinds)


def _fold(tree: Tree, other: Node, kept: Node) -> None:
    """A span within its twin counts once as it is. Counts that have nothing in common are those of two calls."""
    shared, above = set(_above(kept)), list(_above(other))
    pairs = list(zip(token_counts(kept), token_counts(other)))
    if other in shared or kept in above or all(None not in pair and pair[0] != pair[1] for pair in pairs):
        return
    moved = [theirs or ours or 0 for ours, theirs in pairs]
    for node in (node for node in above if node not in shared):
        left = zip(TOKEN_KEYS, token_counts(node), moved)
        node.attributes = node.attributes | {keys[0]: max(had - gone, 0) for keys, had, gone in left if had}
    lesser, fuller = sorted((other, kept), key=detail)
    kept.attributes, kept.exchange = lesser.attributes | fuller.attributes, fuller.exchange
    (other.parent.children if other.parent else tree.tops).remove(other)
    for child in other.children:
        child.parent = kept
    kept.children += other.children
