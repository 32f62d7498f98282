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
_ANSWER = (
    r"(?<!wrong )(?<!incorrect )(?<!falsche )"
    r"\b(?i:answer|(?:correct|best|right|final|my) (?:option|choice)|antwort|réponse|respuesta(?: correcta)?)"
)
_IS = r"(?i:is|(?P<supposed>would) be|must be|should be|will be|ist|lautet|est|es)"
_THAI_ANSWER = plain_forms("คำตอบ(?:ที่ถูกต้อง)?(?:คือ)? ?:? ?(?:ข้อ)?")
_STATEMENT = re.compile(
    rf"(?:{_ANSWER}['\]]?(?: {_IS}\b ?:?| ?[:=]| -| *(?=\n))"
    rf"|(?:答案|正解|答え|정답)[是为為は은]? ?:?|故选|选择?|{_THAI_ANSWER})"
    r"\s*(?i:(?:therefore|thus|clearly|then|probably|(?:most )?likely|definitely),? )?"
    rf"(?i:option |choice |letter )?[(\[']?(?P<letter>{_LETTER}|{_SMALL})"
)
_ANOTHER = re.compile(
    rf"[)\]']?(?: ?[,/&、或和] ?|[^.\n]{{0,40}}?\bor,? (?:maybe |possibly |perhaps )?"
    r"|,? (?:and|und|oder|et|ou|y|o) | ?(?:หรือ|または|か) ?)(?i:option )?[(\[']?"
    rf"(?:{_LETTER}|{_SMALL})(?![)\]]? (?:is|are) )"
)
_LABEL = re.compile(r"^[ \t]*(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])\)|([A-Z])(?:[.:](?=\s)| - |[ \t]*$))", re.MULTILINE)
_CAPITAL = re.compile(_LETTER)
_PICKED = re.compile(
    rf"(?:\(|\b(?i:option|choice|choose|pick|select|say|go with|be|is|it's) )({_LETTER})"
    rf"|({_LETTER})\)? is (?:the )?(?:correct|right|best|answer)"
)
_CLAIM = re.compile(rf"(?i:option )?\(?({_LETTER})\)? is (?:also )?(?:the )?(?:correct|right|best)\b")
_OPENING_CLAIM = re.compile(rf"{_CLAIM.pattern}(?: answer| option| choice)?(?:[.!\n]| because)")
_LAST_LINE = re.compile(r"\n\n\(?([A-Z])\)?\.?\Z")
_BARE_LINE = re.compile(r"^\(?[A-Z]\)?\.?$", re.MULTILINE)
_CONDITION = re.compile(r"\b(?:if|had|were|otherwise|unless)\b[^.\n]*\Z", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:not|neither|nor|never|cannot|incorrect|wrong|false|except|rules? out)\b|n't", re.I)


def _is_supposed(statement: re.Match[str]) -> bool:
    start = statement.start()
    return bool(statement["supposed"] and _CONDITION.search(statement.string, max(start - 200, 0), start))


def chosen_letter(text: str) -> str | None:
    """The one letter that the text commits to, in upper case."""
    if len(text) == 1 and text.isascii():
        return text.upper() if text.isalpha() else None
    box = latex.boxed(text)
    text = _DECORATION.sub("", latex.without_markup(plain_forms(text if box is None else box))).strip()
    if alone := _ALONE.fullmatch(text):
        return alone[1].upper()
    if statements := list(_STATEMENT.finditer(text)):
        # What the answer would be in another case does not take back what it is.
        last = ([each for each in statements if not _is_supposed(each)] or statements)[-1]
        return None if _ANOTHER.match(text, last.end()) else last["letter"].upper()
    if (ending := _LAST_LINE.search(text)) and not _BARE_LINE.search(text, 0, ending.start()):
        return ending[1]
    labels = {"".join(groups).upper() for groups in _LABEL.findall(text)}
    if len(labels) == 1 and (label := _LABEL.match(text)):
        rest = text[label.end() :]
        is_disputed = _ANOTHER.match(rest) or _NEGATION.match(rest.lstrip().removeprefix("is "))
        others = {"".join(groups) for groups in _PICKED.findall(rest)} - labels
        return None if is_disputed or others else labels.pop()
    picked = {"".join(groups) for groups in _PICKED.findall(text)}
    if opening := _OPENING_CLAIM.match(text):
        return opening[1] if len(_CLAIM.findall(text)) == 1 else None
    if len(picked) == 1 and picked == set(_CAPITAL.findall(text)) and not _NEGATION.search(text):
        return picked.pop()
    return None
