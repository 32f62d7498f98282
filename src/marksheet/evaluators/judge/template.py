"""Prompt templates. A template is parsed once, so a datapoint's text is never expanded, escaped or cut short."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from marksheet.datasets.text import as_text
from marksheet.evaluators.inputs import REQUIRED, Input
from marksheet.evaluators.judge.transcripts import spoken, transcript
from marksheet.model import conversations
from marksheet.model.errors import InvalidInput, RowError, shown
from marksheet.model.evaluators import Message, TemplateFormat

_MUSTACHE = re.compile(r"\{\{\{([^{}]*)\}\}\}|\{\{([^{}]*)\}\}")
_F_STRING = re.compile(r"\{\{|\}\}|\{((?:[^\W\d][\w .\[\]-]*|\d+[^\W\d][\w.\[\]-]*)(?:\| *transcript *)?)\}")
_OPENS_TAG = re.compile(r"""\{\{(?!\s*["'])""")
_STEP = re.compile(r"[^.\[\]]+")
_AS_TRANSCRIPT = re.compile(r"\| *transcript$")
_DEEPEST = 20


class Variable(NamedTuple):
    name: str
    as_transcript: bool = False


class Section(NamedTuple):
    name: str
    inverted: bool
    body: "list[Node]"


Node = str | Variable | Section
Parsed = list[tuple[Message, list[Node]]]


def format_of(texts: Iterable[str]) -> TemplateFormat:
    """For a prompt whose format is not declared. Doubled braces that open JSON are not Mustache's."""
    return "MUSTACHE" if any(map(_OPENS_TAG.search, texts)) else "F_STRING"


def parse(text: str, format_: TemplateFormat) -> list[Node]:
    if format_ == "NONE":
        return [text]
    open_ = [Section("", False, [])]
    end = escaped = 0
    for tag in (_MUSTACHE if format_ == "MUSTACHE" else _F_STRING).finditer(text):
        body = open_[-1].body
        body.append(text[end : tag.start()])
        end = tag.end()
        if tag.lastindex is None:
            # Two closing braces that match no "{{" end nested JSON, and both are meant.
            body.append(tag[0][0] if escaped or tag[0] == "{{" else tag[0])
            escaped = escaped + 1 if tag[0] == "{{" else max(escaped - 1, 0)
            continue
        content = tag[tag.lastindex].strip()
        sigil, name = (content[0], content[1:].strip()) if content.startswith(tuple("#^/&!")) else ("", content)
        if sigil == "!":
            continue
        if as_transcript := sigil in ("", "&") and bool(_AS_TRANSCRIPT.search(name)):
            name = name.rpartition("|")[0].strip()
        if not (_STEP.search(name) or (name == "." and len(open_) > 1)) or name[0] in ">=" or len(open_) > _DEEPEST:
            raise InvalidInput(
                f"The prompt's {shown(tag[0])} is not supported. Write a field's name, as in {{{{answer}}}}."
            )
        if sigil == "/":
            if open_.pop().name != name:
                raise InvalidInput(f"The prompt's {shown(tag[0])} closes a section that is not open. Remove it.")
        elif sigil in ("#", "^"):
            open_.append(Section(name, sigil == "^", []))
            body.append(open_[-1])
        else:
            body.append(Variable(name, as_transcript))
    if len(open_) > 1:
        raise InvalidInput(
            f"The prompt's section {shown(open_[-1].name)} is never closed. Add {{{{/{open_[-1].name}}}}}."
        )
    return [*open_[0].body, text[end:]]


def names(nodes: Sequence[Node], certain: bool = True) -> Iterator[tuple[str, bool]]:
    """Each name used, and whether it must come from the row. One in a section may belong to the section's item."""
    for node in nodes:
        if not isinstance(node, str) and node.name != ".":
            yield node.name, certain and isinstance(node, Variable)
        if isinstance(node, Section):
            yield from names(node.body, False)


def parse_all(messages: Sequence[Message], format_: TemplateFormat | None) -> Parsed:
    format_ = format_ or format_of(message.content for message in messages)
    return [(message, parse(message.content, format_)) for message in messages]


def render_all(parsed: Parsed, values: Mapping[str, Any]) -> list[Message]:
    return [Message(message.role, render(nodes, [values])) for message, nodes in parsed]


def inputs(parsed: Parsed, known: Collection[str] = ()) -> tuple[Input, ...]:
    """`{{a.b}}` reads into the input `a`, unless `a.b` is itself a known field or mapped name."""
    required: dict[str, bool] = {}
    plain: dict[str, bool] = {}
    for _, nodes in parsed:
        plain |= {node.name: False for node in nodes if isinstance(node, Variable) and node.as_transcript}
        for name, certain in names(nodes):
            key = name if name in known else root(name)
            required[key] = required.get(key, False) or certain
            plain[key] = plain.get(key, True) and certain and key == name
    return tuple(Input(key, "text" if plain[key] else "any", REQUIRED if required[key] else None) for key in required)


def root(name: str) -> str:
    return str(_STEP.findall(name)[0])


def find(name: str, scopes: Sequence[Any]) -> Any:
    if name == ".":
        return scopes[-1]
    for scope in reversed(scopes):
        if isinstance(scope, Mapping) and name in scope:
            return scope[name]
        if isinstance(scope, Mapping) and root(name) in scope:
            value: Any = scope
            for step in _STEP.findall(name):
                if (
                    isinstance(value, list)
                    and re.fullmatch(r"-?[0-9]{1,9}", step)
                    and -len(value) <= int(step) < len(value)
                ):
                    value = value[int(step)]
                else:
                    value = value.get(step) if isinstance(value, Mapping) else None
            return value
    return None


def _transcript(name: str, value: Any) -> str:
    try:
        return transcript(value)
    except ValueError as error:
        raise RowError(f"The prompt's variable {name!r} {error}.") from None


def _items(section: Section, value: Any) -> list[Any]:
    """What a section goes through. Messages all have a role and a content, which shows their tool calls too."""
    items = value if isinstance(value, list) else [value]
    used = {root(name) for name, _ in names(section.body)}
    if "content" not in used or conversations.read(items) is None:
        return items
    # A prompt that looks at the calls itself, or asks whether there is a content, gets no more than it asks for.
    own_way = bool(used & {"tool_calls", "function_call"}) or any(
        node.name.startswith("content") and node != Variable("content")
        for node in section.body
        if not isinstance(node, str)
    )
    return [_filled(item, own_way) if isinstance(item, dict) else item for item in items]


def _filled(message: dict[str, Any], own_way: bool) -> dict[str, Any]:
    # A tool's result by itself is not known for a message, so it is read after one.
    turn = (conversations.read([{"role": "user", "content": ""}, message]) or [conversations.Turn("", [])])[-1]
    content = message.get("content")
    if not own_way and (content is None or message.get("tool_calls") or message.get("function_call")):
        content = spoken(turn.parts)
    return message | {"role": message.get("role") or turn.role, "content": "" if content is None else content}


def render(nodes: Sequence[Node], scopes: Sequence[Any]) -> str:
    parts = []
    for node in nodes:
        if isinstance(node, str):
            parts.append(node)
        elif isinstance(node, Variable):
            if (value := find(node.name, scopes)) is None:
                raise RowError(f"The prompt's variable {node.name!r} is missing or null in this row.")
            parts.append(_transcript(node.name, value) if node.as_transcript else as_text(value))
        elif node.inverted:
            parts.append("" if find(node.name, scopes) else render(node.body, scopes))
        elif value := find(node.name, scopes):
            parts += [render(node.body, [*scopes, item]) for item in _items(node, value)]
    return "".join(parts)
