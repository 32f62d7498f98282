"""Reads which option of a multiple-choice question a text chooses."""

import re

from marksheet.evaluators.builtin import latex
from marksheet.evaluators.builtin.scripts import plain_forms

_DECORATION = re.compile(r"[*_`$\"]|</?answer>")
_ALONE = re.compile(r"\W*([A-Za-z])\W*")
# `A` and `I` are words when a sentence goes on from them, and so is any small letter.
_GOES_ON = r"(?! +(?!(?:because|since|as|is|or|and|which|but)\b)[a-z])"
_LETTER = rf"(?<![A-Za-z0-9])(?<![A-Za-z]['.-])(?:[B-HJ-Z]|[AI]{_GOES_ON})(?![A-Za-z0-9+#]|['.-][A-Za-z0-9])"
_SMALL = r"(?<![A-Za-z])[a-z](?=[)\]]|[.,]?[ \t]*(?:\n|\Z)|\. | or )"
_STATEMENT = re.compile(
    r"(?:(?<!wrong )(?<!incorrect )(?i:\banswer|\b(?:correct|best|right|final|my) (?:option|choice))['\]]?"
    r"(?: (?i:is|would be|must be|should be|will be)\b ?:?| ?[:=]| -)"
    r"|(?:答案|正解|答え|정답)[是为為は은]? ?:?|故选|选择?)"
    rf"\s*(?i:(?:therefore|thus|clearly|then),? )?(?i:option |choice |letter )?[(\[']?({_LETTER}|{_SMALL})"
)
_ANOTHER = re.compile(
    rf"[)\]']?(?: ?[,/&、或和] ?|[^.\n]{{0,40}}?\bor,? (?:maybe |possibly |perhaps )?|,? and )(?i:option )?[(\[']?"
    rf"(?:{_LETTER}|{_SMALL})(?![)\]]? (?:is|are) )"
)
_LABEL = re.compile(r"^[ \t]*(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])\)|([A-Z])(?:[.:](?=\s)| - |[ \t]*$))", re.MULTILINE)
_CAPITAL = re.compile(_LETTER)
_PICKED = re.compile(
    rf"(?:\(|\b(?i:option|choice|choose|pick|select|say|go with|be|is|it's) )({_LETTER})"
    rf"|({_LETTER})\)? is (?:the )?(?:correct|right|best|answer)"
)
_NEGATION = re.compile(r"\b(?:not|neither|nor|never|cannot|incorrect|wrong|false|except|rules? out)\b|n't", re.I)


def chosen_letter(text: str) -> str | None:
    """The one letter that the text commits to, in upper case."""
    if len(text) == 1 and text.isascii():
        return text.upper() if text.isalpha() else None
    box = latex.boxed(text)
    text = _DECORATION.sub("", latex.without_markup(plain_forms(text if box is None else box))).strip()
    if alone := _ALONE.fullmatch(text):
        return alone[1].upper()
    if statements := list(_STATEMENT.finditer(text)):
        last = statements[-1]
        return None if _ANOTHER.match(text, last.end()) else last[1].upper()
    labels = {"".join(groups).upper() for groups in _LABEL.findall(text)}
    if len(labels) == 1 and (label := _LABEL.match(text)):
        rest = text[label.end() :]
        is_disputed = _ANOTHER.match(rest) or _NEGATION.match(rest.lstrip().removeprefix("is "))
        others = {"".join(groups) for groups in _PICKED.findall(rest)} - labels
        return None if is_disputed or others else labels.pop()
    picked = {"".join(groups) for groups in _PICKED.findall(text)}
    if len(picked) == 1 and picked == set(_CAPITAL.findall(text)) and not _NEGATION.search(text):
        return picked.pop()
    return None
