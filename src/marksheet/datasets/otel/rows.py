"""The row of one trace. `docs/spans.md` says where each field comes from."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from marksheet.datasets.otel import actions, twins
from marksheet.datasets.otel.actions import CHECKS, Call, calls_in
from marksheet.datasets.otel.attributes import begin_trace, first, structured, word
from marksheet.datasets.otel.messages import Message, call, message, text_of
from marksheet.datasets.otel.spans import Span
from marksheet.datasets.otel.tree import Node, Tree
from marksheet.model import conversations

# What is said within these is not said to the user.
_ASIDES = CHECKS | {"TOOL", "RETRIEVER", "RERANKER", "EMBEDDING", "PROMPT"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TOOL_ENDINGS = ("tool_calls", "tool_call", "tool_use", "function_call")


def row(spans: Iterable[Span]) -> dict[str, Any]:
    """The row of a trace's spans and log records, of which there is at least one, in any order and with any repeats."""
    begin_trace()
    tree = Tree(spans)
    roots = [node for node in tree.tops if node.span.parent_id is None]
    outer = [node.span for node in roots or tree.tops] or tree.logs
    start, end = min(span.start_ns for span in outer), max(span.end_ns for span in outer)
    listed = _listed(tree, start)
    twins.merge(tree)
    models = actions.model_calls(tree, CHECKS)
    calls = actions.tool_calls(tree, models)
    given, answer = _ends(tree)
    speaker = _speaker(tree, answer)
    sent, received, tokens = actions.tokens(tree)
    made = {
        "id": outer[0].trace_id,
        "input": given,
        "output": answer,
        "messages": _conversation(speaker, calls, given, answer),
        "tool_calls": [
            {"name": each.name} if each.arguments is None else {"name": each.name, "arguments": each.arguments}
            for each in calls
        ],
        "contexts": actions.contexts(tree),
        "session": _session(tree),
        "model": _model([speaker, *models] if speaker else models, tree),
        "tokens": tokens,
        "input_tokens": sent,
        "output_tokens": received,
        "latency": _seconds(start, end),
        "status": "error" if any(span.status == "error" for span in outer) else "ok",
        "started_at": _time(start),
        "complete": bool(roots),
        "spans": listed,
    }
    if not calls and any(map(_hides_calls, models)):
        # An empty list would say that no tool was called.
        del made["tool_calls"]
    return made


def spans_of(made: dict[str, Any]) -> list[Span]:
    """The spans and log records that a row was made from."""
    found = []
    for each in made["spans"]:
        found += [{"trace_id": made["id"]} | record for record in (each, *each.get("logs", ()))]
    return msgspec.convert(found, list[Span])


def _listed(tree: Tree, start: int) -> list[dict[str, Any]]:
    """A log record is listed in its span or, until that comes, by itself."""
    entries = [_entry(node.span, node.kind, start) for node in tree.nodes]
    if tree.logs:
        by_id = {entry["span_id"]: entry for entry in entries}
        for log in tree.logs:
            owner = by_id.get(log.parent_id)
            (owner.setdefault("logs", []) if owner else entries).append(_entry(log, "", start) | {"log": True})
    return entries


def _entry(span: Span, kind: str, start: int) -> dict[str, Any]:
    return {
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "name": span.name,
        "kind": kind,
        "started_at": _time(span.start_ns),
        "offset": (span.start_ns - start) / 1e9,
        "latency": _seconds(span.start_ns, span.end_ns),
        "status": span.status,
        "status_message": span.status_message,
        "attributes": span.attributes,
        "events": span.events,
        "links": span.links,
        "resource": span.resource,
        "scope": span.scope,
        "span_kind": span.span_kind,
        "start_ns": span.start_ns,
        "end_ns": span.end_ns,
        "extra": span.extra,
    }


def _time(ns: int) -> str | None:
    if not ns:
        return None
    return (_EPOCH + timedelta(0, 0, ns // 1000)).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _seconds(start: int, end: int) -> float | None:
    return (end - start) / 1e9 if 0 < start <= end else None


def _ends(tree: Tree) -> tuple[Any, Any]:
    """The first input and the last output of the outermost spans that have one. A span that failed hides those within
    it, whose outputs the user never got."""
    asking = tree.outermost(lambda node: _said(node, "input") is not None or "input.value" in node.attributes, _ASIDES)
    answering = tree.outermost(_answers, _ASIDES)
    if not asking and not answering:
        # The trace is one retrieval, say, or one tool.
        asking = answering = [node for node in tree.tops if node.span.parent_id is None]
    last = max(reversed(answering), key=lambda node: node.span.end_ns, default=None)
    return (_said(asking[0], "input") if asking else None), (_said(last, "output") if last else None)


def _answers(node: Node) -> bool:
    if node.span.status == "error" and (node.kind or node.span.parent_id is None):
        return True
    if "output.value" in node.attributes:
        return True
    if node.kind == "LLM" and not any(child.kind == "LLM" for child in node.children):
        return True
    return _said(node, "output") is not None


def _said(node: Node, side: str) -> Any:
    """A span's input or output. Where that is a conversation, it is the user's last message, or the reply."""
    given, role = node.attributes, "user" if side == "input" else "assistant"
    value = first(given, f"{side}.value")
    if node.kind == "LLM" or (value is None and node.kind):
        if messages := node.exchange[side == "output"]:
            said = (text_of(each) for each in reversed(messages) if each["role"] == role or side == "output")
            return next(said, None)
        if node.kind == "LLM" and given.get(f"{side}.mime_type") == "application/json":
            # This is a provider's whole request or reply.
            return None
    if value is None:
        return first(given, "gen_ai.retrieval.query.text") if side == "input" else None
    if given.get(f"{side}.mime_type") != "application/json":
        return value
    value = structured(value)
    turns = conversations.read(value["messages"] if type(value) is dict and value.keys() == {"messages"} else value)
    return next((turn.text or None for turn in reversed(turns or ()) if turn.role == role), value)


def _speaker(tree: Tree, answer: Any) -> Node | None:
    """The call whose conversation is the row's: the one that gave the output, or else the last."""
    models = actions.model_calls(tree, _ASIDES)
    if len(models) > 1 and answer is not None:
        for node in reversed(models):
            if any(text_of(reply) == answer for reply in node.exchange[1]):
                return node
    agents = models or tree.outermost(lambda node: node.kind == "AGENT" and any(node.exchange), _ASIDES)
    return agents[-1] if agents else None


def _conversation(speaker: Node | None, calls: list[Call], given: Any, answer: Any) -> list[Message] | None:
    """The speaker's messages, with the calls and results that only other spans recorded. None if no words were."""
    sent, replies = speaker.exchange if speaker else ([], [])
    if given is not None and not any(each["role"] == "user" and each["content"] for each in sent):
        sent = [*(each for each in sent if each["role"] != "user"), message("user", given)]
    if answer is not None and not any(each["content"] or "tool_calls" in each for each in replies):
        replies = [message("assistant", answer)]
    if not any(each["content"] for each in sent + replies):
        return None
    if not calls:
        return sent + replies
    # Calls before the user's last message belong to earlier turns.
    turn = max((at for at, each in enumerate(sent) if each["role"] == "user"), default=0)
    ids = {each.id for each in calls if each.id}
    earlier = [each for each in calls_in(sent[:turn]) if each.id in ids]
    last = calls_in(replies)
    pairs, missing = actions.paired(earlier + calls_in(sent[turn:]) + last, calls)
    between = []
    for number, each in enumerate(missing, 1):
        id_ = each.id or f"span-call-{number}"
        between.append(message("assistant", None, [call(id_, each.name, each.arguments)]))
        between += [] if each.result is None else [message("tool", each.result, answers=id_)]
    final = set(map(id, last))
    results = [
        message("tool", run.result, answers=each.id)
        for each, run in pairs
        if id(each) in final and run.result is not None
    ]
    return sent + between + replies + results


def _hides_calls(node: Node) -> bool:
    """Whether a model may have called tools without a record of which."""
    if node.exchange[1] or node.span.status == "error":
        return False
    reasons = first(node.attributes, "gen_ai.response.finish_reasons", "llm.finish_reason")
    return not reasons or any(each in _TOOL_ENDINGS for each in (reasons if type(reasons) is list else [reasons]))


def _session(tree: Tree) -> str | None:
    for node in tree.nodes:
        for key in ("session.id", "gen_ai.conversation.id"):
            if session := word(node.attributes.get(key)):
                return session
    return word(tree.nodes[0].span.resource.get("session.id")) if tree.nodes else None


def _model(models: list[Node], tree: Tree) -> str | None:
    for node in models or [node for node in tree.nodes if node.kind == "AGENT"]:
        given = node.attributes
        name = first(given, "gen_ai.response.model", "llm.response.model_name", "llm.model_name")
        if name := word(name or first(given, "gen_ai.request.model", "llm.request.model_name")):
            return name
        settings = structured(given.get("llm.invocation_parameters"))
        if type(settings) is dict and (name := word(settings.get("model"))):
            return name
    return None
