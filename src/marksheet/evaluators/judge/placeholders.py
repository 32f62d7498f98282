"""Refusing a prompt that would not show its model what its author meant it to."""

import re
from collections.abc import Collection, Iterator, Sequence

from marksheet.evaluators.inputs import Input
from marksheet.evaluators.judge import template
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Message, TemplateFormat
from marksheet.model.links import InputMapping
from marksheet.model.remedies import remedy

# Names that mean a row's value whether or not a dataset is at hand.
_USUAL = ("question", "input", "response", "output", "answer", "reference", "expected", "context")
# The first branch passes over LaTeX, such as \boxed{answer}.
_PLACEHOLDER = re.compile(
    r"\\[a-z]{3,20}(?:\{[^{}]*\})+"
    r"|\{(?P<braced>[^{}\0]{1,200})\}|%\((?P<percent>[^()\0]{1,200})\)s|\$(?P<dollar>[^\W\d]\w{2,200})\b(?!\$)"
)
_FORMAT_SPEC = re.compile(r"(?:![rsa])?(?::[-<>^=+#0-9,._]*[dfsge%]?)?$")
_NOTHING = {
    "judge": "The prompt shows the judge nothing of a row, so every row would get one verdict.",
    "model": "The prompt shows the model nothing of a row, so every row would get one output.",
}


def _as_sent(nodes: Sequence[template.Node]) -> str:
    """The text that is the same for every row. A NUL stands where a variable does."""
    return "".join(
        node if isinstance(node, str) else f"\0{_as_sent(node.body)}\0" if isinstance(node, template.Section) else "\0"
        for node in nodes
    )


def _unfilled(text: str, known: Collection[str], any_name: bool) -> Iterator[tuple[str, str]]:
    """What looks like the placeholder of a known name, or of one that is nearly it, and that name."""
    from difflib import get_close_matches

    folded = {name.strip().casefold() for name in known}
    for found in _PLACEHOLDER.finditer(text):
        if not (typed := found[found.lastgroup].strip() if found.lastgroup else ""):
            continue
        name = typed if typed.casefold() in folded else _FORMAT_SPEC.sub("", typed, 1)
        first = re.split(r"[.\[]", name)[0].casefold()
        could_be = found["braced"] and first.isidentifier()
        if {name.casefold(), first} & folded or (could_be and (any_name or get_close_matches(first, folded, 1, 0.85))):
            yield found[0], name


def check(
    messages: Sequence[Message],
    style: TemplateFormat,
    known: Collection[str] = (),
    who: str = "judge",
    row_follows: bool = False,
) -> None:
    """`known` are the dataset's fields and the mapped names. With `row_follows`, a row's own messages are sent too."""
    parsed, nothing = [(m.role, nodes) for m, nodes in template.parse_all(messages, style)], _NOTHING[who]
    used = [(role, name) for role, nodes in parsed for name, _ in template.names(nodes)]
    if style == "NONE":
        raise InvalidInput(f"{nothing} Its template format is NONE. Choose MUSTACHE or F_STRING.")

    def written(name: str) -> str:
        return f"{{{{{name}}}}}" if style == "MUSTACHE" else f"{{{name}}}"

    names = {*known, *_USUAL, *(template.root(name) for _, name in used)}
    asks_of_row = row_follows or any(role == "user" for role, _ in used)
    for role, nodes in parsed:
        for typed, name in _unfilled(_as_sent(nodes), names, role == "user" and not asks_of_row):
            braces = "is Mustache" if style == "MUSTACHE" else "fills names in single braces"
            raise InvalidInput(
                f"{'' if used or row_follows else f'{nothing} '}The prompt {braces}, so the {who} would be sent "
                f"{shown(typed)} in place of the row's value. Write {written(name)}, or reword it if it is "
                "meant as text."
            )
    if not (used or row_follows):
        raise InvalidInput(f"{nothing} Add a field, as in {written('response' if who == 'judge' else 'question')}.")


def check_reads_rows(
    inputs: Sequence[Input], mapping: InputMapping, fields: Collection[str], who: str = "judge"
) -> None:
    """Variables that are all literals, or sections that no field fills, are as good as none."""
    free = [each for each in inputs if each.name not in mapping.literal_mapping]
    if fields and not any(each.required or each.name in fields or each.name in mapping.path_mapping for each in free):
        name = (free or inputs)[0].name
        example = remedy("map", name, "FIELD")
        raise InvalidInput(f"{_NOTHING[who]} None of its variables reads a field. Map one, as in {example}.")
