"""A conversation as a model reads it in a prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

from marksheet.datasets.text import as_text
from marksheet.model import conversations
from marksheet.model.conversations import Attachment, Part, Text, ToolCall, ToolResult, Turn, Unknown
from marksheet.model.errors import shown


def spoken(parts: Sequence[Part]) -> str:
    """What some parts of a message say or do. A model's private reasoning is left out."""
    return "\n".join(filter(None, map(_said, parts)))


def _said(part: Part) -> str:
    match part:
        case Text(text):
            return text
        case ToolCall(name=name, arguments=arguments):
            return f"[calls {name} with {as_text(arguments)}]"
        case ToolResult(parts=parts, failed=failed):
            return "[failed] " * failed + spoken(parts)
        case Attachment(medium, source):
            return f"[{medium} {source}".rstrip() + ", not shown]"
        case Unknown(value):
            return as_text(value)
    return ""


def _entries(turn: Turn) -> Iterator[tuple[str, str]]:
    """Who says what. The results of a turn's calls follow it."""
    if own := spoken([part for part in turn.parts if not isinstance(part, ToolResult)]):
        yield turn.role + (f" ({turn.name})" if turn.name else ""), own
    for part in turn.parts:
        if isinstance(part, ToolCall | ToolResult) and (result := part.result if isinstance(part, ToolCall) else part):
            yield "tool" + (f" ({part.name})" if part.name else ""), _said(result)


def _written(turns: Sequence[Turn]) -> str:
    # Only a speaker starts a line, so that no message can pass for another.
    entries = (f"{who}: {text}" for turn in turns for who, text in _entries(turn))
    return "\n".join("\n  ".join(entry.splitlines()) for entry in entries)


def transcript(value: Any) -> str:
    """Any other value raises a ValueError, whose message continues a sentence that starts with the input's name."""
    if (turns := conversations.read(value)) is not None:
        return _written(turns)
    for key, inner in value.items() if isinstance(value, dict) else ():
        if conversations.read(inner):
            raise ValueError(f"is not a conversation, but its {key!r} is. Add .{key} to the path")
    raise ValueError(f"must be a list of messages, each with a role and a content, but is {shown(value)}")


def readable(value: Any) -> str:
    """A conversation as its transcript, and any other value as its text."""
    if value is None:
        raise ValueError("must be text, but is null")
    turns = None if isinstance(value, str) else conversations.read(value)
    return _written(turns) if turns else as_text(value)
