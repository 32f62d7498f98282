"""Makes one call of the spans in which several instrumentors recorded it, wherever in the tree they are."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations, product, zip_longest
from typing import Any

from marksheet.datasets.otel import likeness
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
    """The proof is the id that the provider gave its response, or else the same messages within the same time."""
    models = [node for node in tree.nodes if node.kind == "LLM"]
    if len(set(map(_instrumentor, models))) < 2:
        return
    calls = _Calls(models)
    contents = {node: said for node in models if node.span.scope.get("name") and (said := likeness.content(node))}
    # The surest proofs come first, so that a weaker one never takes a span from its twin.
    for node, said in contents.items():
        outer = next((each for each in _above(node) if each.kind == "LLM"), None)
        if outer and contents.get(outer) == said and calls.may_pair(outer, node):
            calls.join(outer, node)
    calls.pair_alike({node: (said, calls.ids[node]) for node, said in contents.items() if calls.ids[node]})
    calls.pair_by_id()
    calls.pair_alike(contents)
    for records in calls.each():
        # The deepest knows best what the call was part of, such as a tool or an evaluator.
        kept, *others = sorted(records, key=_depth, reverse=True)
        for other in others:
            _fold(tree, other, kept)
    tree.walk()


class _Calls:
    """The spans that record each call. An instrumentor records no call twice."""

    def __init__(self, models: list[Node]) -> None:
        self.ids = {node: _response_id(node) for node in models}
        self._records = {node: [node] for node in sorted(models, key=lambda node: node.span.end_ns)}

    def each(self) -> list[list[Node]]:
        return [records for node, records in self._records.items() if records[0] is node]

    def join(self, one: Node, other: Node) -> None:
        records = self._records[one] + self._records[other]
        self._records |= dict.fromkeys(records, records)

    def may_pair(self, one: Node, other: Node) -> bool:
        return all(
            _instrumentor(ours) != _instrumentor(theirs)
            and len({self.ids[ours], self.ids[theirs]} - {None}) < 2
            and likeness.agree(ours, theirs)
            for ours, theirs in product(self._records[one], self._records[other])
        )

    def pair_by_id(self) -> None:
        by_response = defaultdict[str, dict[frozenset[str], list[Node]]](dict)
        for records in self.each():
            if response := next(filter(None, map(self.ids.get, records)), None):
                by_response[response].setdefault(frozenset(map(_instrumentor, records)), []).append(records[0])
        for by_instrumentors in by_response.values():
            # Some servers repeat their ids.
            for found in zip_longest(*by_instrumentors.values()):
                one, *others = filter(None, found)
                for other in others:
                    if self._instrumentors(one).isdisjoint(self._instrumentors(other)):
                        self.join(one, other)

    def pair_alike(self, keys: Mapping[Node, Hashable]) -> None:
        alike = defaultdict[Hashable, dict[str, list[Node]]](dict)
        for node, key in keys.items():
            alike[key].setdefault(_instrumentor(node), []).append(node)
        for spans in alike.values():
            for one, other in combinations(spans, 2):
                # One instrumentor wraps the other. Among calls made at once, a few spans also fit the other way round.
                while pairs := max(self._within(spans, one, other), self._within(spans, other, one), key=len):
                    for pair in pairs:
                        self.join(*pair)

    def _within(self, spans: Mapping[str, list[Node]], outer: str, inner: str) -> list[tuple[Node, Node]]:
        outers = [node for node in spans[outer] if inner not in self._instrumentors(node)]
        inners = [node for node in spans[inner] if outer not in self._instrumentors(node)]
        return likeness.enclosing(outers, inners, self.may_pair)

    def _instrumentors(self, node: Node) -> set[str]:
        return set(map(_instrumentor, self._records[node]))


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
