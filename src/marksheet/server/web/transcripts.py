"""What a page shows of conversations: their Markdown, and one turn of each for a table."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from marksheet.model import conversations
from marksheet.model.conversations import INSTRUCTING, Attachment, Part, Text, Thought, ToolCall, ToolResult, Turn

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# These bound the time that any page takes. Text beyond them is shown unformatted, and turns in the raw view.
_MARKDOWN_OF_TEXT = 30_000
_MARKDOWN_OF_PAGE = 1_000_000
# A sign of Markdown counts as this many more characters, since that is about what it costs to parse.
_SIGN = 20
_PARTS_OF_CONVERSATION = 1_000
_PARTS_OF_PAGE = 10_000
# A table drops an opening that all of its cells share, if it is longer than this.
_SHARED_OPENING = 60
_LETTER = re.compile(r"[^\W_]")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A link stays as it was typed, since its text could otherwise hide where it leads.
    off = ["image", "link", "autolink", "reference", "entity", "html_block", "html_inline", "lheading", "code"]
    return MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable(off)


def _formatted(text: str) -> Markup | None:
    """None where Markdown would drop words, as it does past a table's last column or its deepest nesting."""
    lines = text.splitlines()
    # Short rows of a table are padded, so a small text could ask for millions of cells.
    if max((line.count("|") for line in lines), default=0) * len(lines) > 2 * len(text):
        return None
    parser = _parser()
    tokens = parser.parse(text)
    kept = "".join(token.content + token.info.strip().partition(" ")[0] for token in tokens)
    if len(_LETTER.findall(kept)) < len(_LETTER.findall(text)):
        return None
    for token in tokens:
        # The pages' policy allows no inline style, which is how a column is aligned.
        token.attrs.pop("style", None)
        if token.type == "list_item_open" and token.info:
            token.attrs["value"] = token.info
        elif token.type.startswith("heading_"):
            token.tag = "h5" if token.tag == "h1" else "h6"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _size(parts: list[Part]) -> int:
    results = (part.result if isinstance(part, ToolCall) else part for part in parts)
    return 1 + len(parts) + sum(_size(each.parts) for each in results if isinstance(each, ToolResult))


class Reader:
    """Reads the conversations of one page, within that page's allowance."""

    def __init__(self) -> None:
        self._characters, self._parts = _MARKDOWN_OF_PAGE, _PARTS_OF_PAGE
        self._done: dict[str, Markup | None] = {}

    def markdown(self, text: str) -> Markup | None:
        if text not in self._done and len(text) <= _MARKDOWN_OF_TEXT:
            cost = len(text) + _SIGN * sum(map(text.count, "\n*_-+#>|~`"))
            if cost <= self._characters:
                self._characters -= cost
                self._done[text] = _formatted(text)
        return self._done.get(text)

    def shown(self, turns: list[Turn]) -> tuple[list[Turn], int, list[Turn]]:
        """The first turns, how many are then left out, and the last turns."""
        room = allowed = min(_PARTS_OF_CONVERSATION, self._parts)
        start, end = 0, len(turns)
        while start < end:
            first = start <= len(turns) - end
            if (size := _size(turns[start if first else end - 1].parts)) > room:
                break
            room -= size
            start, end = (start + 1, end) if first else (start, end - 1)
        self._parts -= allowed - room
        return (turns[:start], end - start, turns[end:]) if start < end else (turns, 0, [])


def alike(one: object, other: object) -> int:
    """With how many equal turns two conversations begin."""
    pairs = zip(conversations.read(one) or (), conversations.read(other) or ())
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def holds_conversation(value: object) -> bool:
    return any(conversations.within(value))


def kind(part: Part) -> object:
    return part.__struct_config__.tag


def line(parts: Iterable[Part]) -> str:
    """Parts as one short text."""
    return " ".join(map(_brief, parts))


def _brief(part: Part) -> str:
    match part:
        case Text(text) | Thought(text):
            return text
        case ToolCall(_, name, arguments):
            return f"{name}({json.dumps(arguments, ensure_ascii=False, default=str)})"
        case ToolResult(parts=parts):
            return line(parts)
        case Attachment(medium, source):
            return f"[{medium} {source}]" if source else f"[{medium}]"
    return json.dumps(part.value, ensure_ascii=False, default=str)


def _said(value: object) -> list[tuple[str, str]]:
    turns = (turn for each in conversations.within(value) for turn in each)
    said = [(turn.role, line(part for part in turn.parts if not isinstance(part, Thought))) for turn in turns]
    return [each for each in said if each[1]] or said


def telling(column: Iterable[Any]) -> list[Any]:
    """A column's values, with each conversation replaced by the text of the turn that fewest of the others have.

    Of equals, a user's turn comes first, and then the earliest. Instructions count only if nothing else differs.
    """
    values = list(column)
    found = {index: said for index, value in enumerate(values) if (said := _said(value))}
    rows_with = Counter(turn for said in found.values() for turn in set(said))

    def rank(turn: tuple[str, str]) -> tuple[bool, bool, int, bool]:
        return rows_with[turn] == len(found), turn[0] in INSTRUCTING, rows_with[turn], turn[0] != "user"

    chosen = {index: min(said, key=rank)[1] for index, said in found.items()}
    shared = commonprefix(list(chosen.values())) if len(set(chosen.values())) > 1 else ""  # noqa: RUF071
    cut = max(shared.rfind(" "), shared.rfind("\n")) + 1
    for index, text in chosen.items():
        values[index] = f"… {text[cut:]}" if cut > _SHARED_OPENING else text
    return values
