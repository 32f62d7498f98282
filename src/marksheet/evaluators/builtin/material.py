"""The inputs that several judges have in common.

A value of the wrong shape raises a ValueError, whose message continues a sentence that starts with the input's name.
"""

from typing import Annotated, Any

from marksheet.evaluators.builtin.definition import Prepared, Trait
from marksheet.evaluators.judge.transcripts import readable
from marksheet.model import conversations
from marksheet.model.errors import shown

_TEXT_KEYS = ("content", "text", "page_content")


def _passage(item: Any) -> str:
    if isinstance(item, str):
        return item
    if not isinstance(item, dict):
        raise ValueError(f"must hold the passages' texts, but has {shown(item)}")
    if len(keys := [key for key in _TEXT_KEYS if isinstance(item.get(key), str)]) == 1:
        return str(item[keys[0]])
    if lists := [key for key, value in item.items() if isinstance(value, list) and not keys]:
        raise ValueError(f"is an object, not passages. If its {lists[0]!r} holds them, add .{lists[0]} to the path")
    raise ValueError(
        f"has a passage with the keys {shown(list(item))}. Add the key of its text to the path, as in [*].KEY"
    )


def passages(value: Any) -> list[str]:
    """Of one text, a list of texts or of objects with a `content`, or the JSON text of such a list."""
    if isinstance(value, str) and isinstance(listed := conversations.decoded(value), list):
        value = listed if all(isinstance(each, str | dict) for each in listed) else value
    if value is None:
        raise ValueError("is null, but must be a text or a list of passages")
    return [] if value == "" else [_passage(each) for each in (value if isinstance(value, list) else [value])]


Readable = Prepared("any", readable)
Passages = Annotated[
    list[str],
    Prepared("any", passages),
    Trait.MUST_MATCH,
    "The retrieved passages: a text, or a list of texts or of objects with a `content`, `text` or `page_content`.",
]
