"""The answer that an output marks as such, with a tag or a JSON key."""

import re

import msgspec

from marksheet.evaluators.builtin.latex import boxed

_NAME = "(?:final[ _-]?)?answer"
_MARKED = re.compile(
    rf"""<{_NAME}> (?P<tagged> (?:(?!<{_NAME}>).)*? ) </{_NAME}>
      | "{_NAME}" \s*:\s* (?: "(?P<quoted> (?:[^"\\]|\\.)*+ )" | (?P<number> -?\d[-+.e\d]*+ ) ) (?=\s*[,}}](?!\d))""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# Models often leave LaTeX unescaped, so the `\f` of `\frac` is no form feed.
_ESCAPE = re.compile(r'\\["\\/n]|(?:\\u[0-9a-fA-F]{4})+')


def _unescaped(escape: re.Match[str]) -> str:
    try:
        return msgspec.json.decode(f'"{escape[0]}"', type=str)
    except msgspec.DecodeError:
        return escape[0]


def marked_answer(text: str) -> str:
    """What the last `<answer>` or `"answer":` holds, or else the whole text. A box elsewhere outranks it."""
    if ("</" not in text and '"' not in text) or not (marks := list(_MARKED.finditer(text))):
        return text
    tagged, quoted, number = marks[-1].groups("")
    answer = (tagged or number or _ESCAPE.sub(_unescaped, quoted)).strip()
    return text if boxed(answer) is None and boxed(text) is not None else answer
