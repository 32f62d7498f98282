"""What an application did in one trace: its calls to models and tools, what it retrieved, and its tokens."""

from collections import deque
from typing import Any

import msgspec
from msgspec import Struct

from marksheet.datasets.otel.attributes import Attributes, as_text, count, first, listed, structured, word
from marksheet.datasets.otel.messages import Message
from marksheet.datasets.otel.tree import Node, Tree

# What happens within these is about the application's work, and no part of it.
CHECKS = frozenset(("EVALUATOR", "GUARDRAIL"))
_INPUT_TOKENS = ("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
_OUTPUT_TOKENS = ("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
_ALL_TOKENS = ("llm.token_count.total", "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
TOKEN_KEYS = (_INPUT_TOKENS, _OUTPUT_TOKENS, _ALL_TOKENS)
_TOKENS = frozenset(_INPUT_TOKENS + _OUTPUT_TOKENS + _ALL_TOKENS)


class Call(Struct):
    """A call of a tool. `arguments` and `result` are None where they were not recorded."""

    id: str | None
    name: str
    arguments: Any
    time_ns: int
    result: Any = None


def model_calls(tree: Tree, avoiding: frozenset[str]) -> list[Node]:
    """One span for each call. Two instrumentors record a call as one span within another, and the fuller stands."""
    found = []
    for node in tree.outermost(lambda node: node.kind == "LLM", avoiding):
        while len(node.children) == 1 and node.children[0].kind == "LLM":
            if detail(node.children[0]) <= detail(node) > 0:
                break
            node = node.children[0]
        inner = [child for child in node.children if child.kind == "LLM"]
        found += inner if len(inner) > 1 or (inner and not detail(node)) else [node]
    return sorted(found, key=lambda node: node.span.end_ns)


def detail(node: Node) -> int:
    """How much of its messages and calls a span has recorded."""
    sent, replies = node.exchange
    return sum(
        bool(message["content"]) + sum(len(call["function"]) for call in message.get("tool_calls", ()))
        for message in sent + replies
    )


def calls_in(messages: list[Message], time_ns: int = 0) -> list[Call]:
    return [
        Call(each["id"], each["function"]["name"], structured(each["function"].get("arguments")), time_ns)
        for message in messages
        for each in message.get("tool_calls", ())
    ]


def tool_calls(tree: Tree, models: list[Node]) -> list[Call]:
    """A call that a model asked for and a span that ran it are one call, with the model's arguments."""
    asked = [call for node in models for call in calls_in(node.exchange[1], node.span.end_ns)]
    ran = sorted(_tool_spans(tree), key=lambda call: call.time_ns)
    if not asked:
        return ran
    pairs, unasked = paired(asked, ran)
    for call, run in pairs:
        call.result = run.result
        call.arguments = run.arguments if call.arguments is None else call.arguments
    return sorted(asked + unasked, key=lambda call: call.time_ns)


def paired(these: list[Call], those: list[Call]) -> tuple[list[tuple[Call, Call]], list[Call]]:
    """Two records of the same calls, matched by id, then arguments, then name; and what is left of the second."""
    pairs = []
    for key in (_by_id, _by_arguments, _by_name):
        waiting: dict[Any, deque[Call]] = {}
        for call in these:
            waiting.setdefault(key(call), deque()).append(call)
        matched, left = set(), []
        for call in those:
            queue = waiting.get(mark) if (mark := key(call)) else None
            if queue and not (call.id and queue[0].id and call.id != queue[0].id and key is _by_name):
                pairs.append((partner := queue.popleft(), call))
                matched.add(id(partner))
            else:
                left.append(call)
        these, those = [call for call in these if id(call) not in matched], left
        if not these or not those:
            break
    return pairs, those


def _by_id(call: Call) -> Any:
    return call.id and (call.id, call.name)


def _by_arguments(call: Call) -> Any:
    return call.name, msgspec.json.encode(call.arguments, order="sorted")


def _by_name(call: Call) -> Any:
    return (call.name,)


def _tool_spans(tree: Tree) -> list[Call]:
    calls: dict[Node, Call] = {}
    found, checks = [], set()
    for node in tree.nodes:
        if node.kind in CHECKS or node.parent in checks:
            checks.add(node)
        elif node.kind == "TOOL":
            given, span = node.attributes, node.span
            result = first(given, "gen_ai.tool.call.result", "output.value")
            calls[node] = call = Call(
                word(first(given, "gen_ai.tool.call.id", "tool.id", "tool_call.id")),
                word(first(given, "gen_ai.tool.name", "tool.name")) or span.name.removeprefix("execute_tool "),
                structured(first(given, "gen_ai.tool.call.arguments", "input.value")),
                span.start_ns,
                f"Error: {span.status_message or 'the tool failed'}"
                if span.status == "error" and not result
                else result,
            )
            outer = calls.get(node.parent) if node.parent else None
            if outer and outer.name == call.name and _same_call(outer, call):
                outer.arguments = call.arguments if outer.arguments is None else outer.arguments
                outer.result = call.result if outer.result is None else outer.result
                calls[node] = outer
            else:
                found.append(call)
    return found


def _same_call(outer: Call, inner: Call) -> bool:
    if outer.id and inner.id:
        return outer.id == inner.id
    return outer.arguments is None or inner.arguments is None or bool(outer.arguments == inner.arguments)


def contexts(tree: Tree) -> list[Attributes] | None:
    """The documents that were retrieved, each once. What a reranker kept takes the place of what it was given.

    None if no retrieval was recorded, since the model may have been given passages all the same.
    """
    found: dict[Any, Attributes] = {}
    if not (retrievals := tree.outermost(_has_documents, CHECKS)):
        # OpenInference spells an empty list as no attribute.
        return [] if tree.outermost(_is_openinference_retriever, CHECKS) else None
    for node in sorted(retrievals, key=lambda node: node.span.end_ns):
        if node.kind == "RERANKER":
            for key in _documents(node.attributes, "reranker.input_documents") or list(found):
                found.pop(key, None)
        for key, document in _given_documents(node).items():
            found.setdefault(key, document)
    return list(found.values())


def _is_openinference_retriever(node: Node) -> bool:
    return node.kind == "RETRIEVER" and "openinference.span.kind" in node.attributes


def _has_documents(node: Node) -> bool:
    return node.kind in ("RETRIEVER", "RERANKER") and any("documents" in key for key in node.attributes)


def _given_documents(node: Node) -> dict[Any, Attributes]:
    if node.kind == "RERANKER":
        return _documents(node.attributes, "reranker.output_documents")
    return _documents(node.attributes, "retrieval.documents") or _documents(
        node.attributes, "gen_ai.retrieval.documents"
    )


def _documents(given: Attributes, key: str) -> dict[Any, Attributes]:
    items = structured(given.get(key))
    found = {}
    for item in map(structured, items) if type(items) is list else listed(given, f"{key}.", "document."):
        item = item if type(item) is dict else {"content": item}
        content, score = first(item, "content", "text", "page_content"), item.get("score")
        document = {
            "id": word(item.get("id")),
            "content": None if content is None else as_text(content),
            "score": score if type(score) in (int, float) else None,
        }
        found[document["id"], document["content"]] = document
    return found


def token_counts(node: Node) -> list[int | None]:
    """The input, output and all tokens that one span reports."""
    own = [count(first(node.attributes, *keys)) for keys in TOKEN_KEYS]
    if own[2] is None and own[:2] != [None, None]:
        own[2] = (own[0] or 0) + (own[1] or 0)
    return own


def tokens(tree: Tree) -> tuple[int | None, int | None, int | None]:
    """Input, output and all tokens. A span's count covers the spans within it, so the greater of the two stands.

    Only a model's count does not cover the tools that it ran, whose own calls to models are added.
    """
    covered: dict[Node | None, list[int]] = {}
    beside: dict[Node | None, list[int]] = {}
    known = [False, False, False]
    for node in reversed(tree.nodes):
        reports = not _TOKENS.isdisjoint(node.attributes)
        if node.kind == "EVALUATOR" or not (reports or node in covered):
            continue
        within, apart = covered.get(node, [0, 0, 0]), beside.get(node, [0, 0, 0])
        if reports:
            own = token_counts(node)
            known = [was or each is not None for was, each in zip(known, own)]
            shares = [0, 0, 0] if node.kind == "LLM" else apart
            within = [max((mine or 0) - tools, theirs) for mine, tools, theirs in zip(own, shares, within)]
        if node.kind == "TOOL":
            within, apart = [0, 0, 0], _sum(within, apart)
        covered[node.parent] = _sum(within, covered.get(node.parent))
        beside[node.parent] = _sum(apart, beside.get(node.parent))
    if None not in covered:
        return None, None, None
    sent, received, total = (each if was else None for each, was in zip(_sum(covered[None], beside[None]), known))
    return sent, received, total


def _sum(counts: list[int], more: list[int] | None) -> list[int]:
    return [a + b for a, b in zip(counts, more)] if more else counts
