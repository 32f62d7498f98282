"""The LaTeX in which models write a final answer."""

import re

_BOX = re.compile(r".*\\(?:boxed|fbox)(?![a-zA-Z]|\{\s*\})\s*", re.DOTALL)
_LISTED = re.compile(
    r"\}(?:[ $.]|\\[() ]|\\q?quad|\\text\{|\})*+(?:,|and|or|或|和)"
    r"(?:[ $,}]|and|or|\\[() ]|\\q?quad|[a-z](?:_\d)? ?=)*+\Z"
)
_BRACE = re.compile(r"\\.|[{}]")
_STYLED = re.compile(r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname|bm)\s*\{([^{}]*)\}")
_COMMAND = re.compile(r"\^\s*(?:\\circ|\{\\circ\})|\{[,.]\}|,\\!\s*|\\(?:begin|end)\{[a-z]+\*?\}|\\[a-zA-Z]+|\\.")
_LAYOUT = re.compile(r"\\(?:begin|end)\{(?:align|equation|gather)")
_PLAIN = {
    **dict.fromkeys((r"\left", r"\right", r"\displaystyle", r"\!", r"\$", r"\euro", r"\pounds"), ""),
    **dict.fromkeys((r"\(", r"\)", r"\[", r"\]", r"\,", r"\;", r"\:", "\\ ", r"\quad", r"\qquad"), " "),
    **dict.fromkeys((r"\blacksquare", r"\square", r"\checkmark"), " "),
    **dict.fromkeys((r"\Rightarrow", r"\implies", r"\therefore"), " so "),
    **dict.fromkeys((r"\dfrac", r"\tfrac"), r"\frac"),
    **dict.fromkeys((r"\times", r"\cdot"), "×"),
    r"\approx": "=",
    r"\degree": "°",
    r"\%": "%",
    "{,}": ",",
    "{.}": ".",
}


def argument(text: str, start: int) -> tuple[str, int]:
    """What a command that ends at `start` is given, and where that ends. Braces that never close hold nothing."""
    if not text.startswith("{", start):
        return text[start:].partition("$")[0].partition("\n")[0], len(text)
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return text[start + 1 : brace.start()], brace.start()
    return "", len(text)


def boxed(text: str) -> str | None:
    """What the last `\\boxed{}` holds, if there is one. A box that was cut off holds nothing, and two that are
    joined as in `\\boxed{5} or \\boxed{7}` hold a list. A minus against the box is part of it."""
    if "\\" not in text or not (box := _BOX.match(text)):
        return None
    last, opening = argument(text, box.end())[0], text.rindex("\\", 0, box.end())
    if earlier := _BOX.match(text, 0, opening):
        other, end = argument(text, earlier.end())
        if other != last and _LISTED.match(text, end, opening):
            return f"{other}, {last}"
    return f"-{last}" if text.endswith(("-", "−"), 0, opening) else last


def _plain(found: re.Match[str]) -> str:
    command = found[0]
    return "°" if command[0] == "^" else "," if command[0] == "," else _PLAIN.get(command, command)


def without_markup(text: str) -> str:
    """Without the commands that only set style and spacing. Those that carry meaning, such as `\\sqrt`, stay."""
    if "\\" not in text and "{" not in text:
        return text
    text = _COMMAND.sub(lambda found: " " if _LAYOUT.match(found[0]) else _plain(found), text)
    return _STYLED.sub(r"\1", _STYLED.sub(r"\1", text))
