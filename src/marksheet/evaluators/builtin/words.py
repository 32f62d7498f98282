"""Splits a text into the words that are compared."""

import re
import string
import unicodedata
from functools import cache
from itertools import chain

from marksheet.evaluators.builtin.scripts import JOINED, plain_forms

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SQUAD_ARTICLE = re.compile(r"\b(?:a|an|the)\b")

# `_apart` has set off all else outside ASCII by then, so the rest are letters and their marks.
_LETTER = r"[^\x00-/:-`{-\x7f]"
_WORD = re.compile(
    rf"""
      [a-z]++ (?=\ |\Z)
    | (?: (?<!{_LETTER})(?<![-)\]%]) - | ^-\ (?=\d) )?
      (?: (?: \d+ | (?<!{_LETTER})(?<!\.) \.\d+ ) (?: [.,:/]\d+ | e[-+]\d+ )*         # -2.5, 1/2, 3:30
        | {_LETTER}+ (?: (?<=n)'t\b | (?<=\d)(?:\.\d+)+ | [+\#]+(?!{_LETTER}) )? )    # can't, v1.2, c++
      (?: (?<![a-z]{{4}}) -(?![^ .,;)]) )?                                            # the grade a-
    | [+%$=^&@|<>⟮⟯⟦⟧] | !(?==) | (?<=\b[a-z])'+(?=\() | (?<=[\w)])\*+(?=[\w(]) | (?<=\ )[*/](?=\ )
    """,
    re.VERBOSE,
)
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
# Digits after a letter are a name, as in `B12 500 mg`, and those before four more are a telephone number.
_SPACED = re.compile(
    r"(?<!\d)(?<!\d[.,:/])(?:(?<![a-z])|(?=[\d ]{1,24} 0))"
    r"[1-9]\d{0,2}(?:(?:[ '_]|\\[, ]|\{,\})\d{3}(?!\d))++(?! \d{4})"
)
_QUOTE = re.compile(r"""(?<=\d)''|['"]""")
_DECADE, _SUFFIX = re.compile(r"'\d\ds\b").match, re.compile(r"(?![nsewx](?<!'s)(?![a-z]))[^\W\d]").match
_INITIALS = re.compile(r"\b[a-z](?:\.[a-z]\b)+")
_FORMULA = re.compile(r"[(\[](?=[^()\[\]]*(?:[,+*^]|\b\w{1,3} ?- ?\w))(?:[-+*/^,.\d ∞]|\b[a-z]\b|(?<=\d)[a-z]\b)+[)\]]")
_KEPT_BRACKETS = str.maketrans({"(": " ⟮ ", ")": " ⟯ ", "[": " ⟦ ", "]": " ⟧ "})
# Within a text, `a` is as likely a name, as in vitamin A.
_BEFORE_NOUN = r"\s++(?!(?:and|or)\s)(?=[\"'*$(]*(?:\w\w|\w[-.']\w|\d))"
_ARTICLE = re.compile(rf"(?:the(?<!\wthe)|an(?<!\wan)){_BEFORE_NOUN}")
_FIRST_ARTICLE = re.compile(rf"\W*a{_BEFORE_NOUN}")
_ONLY_WORDS = re.compile(r"(?:(?:[a-z]++|[0-9]++)(?: ++|\.?\Z))++").fullmatch
_MAY_BE_INITIALS = re.compile(r"\.[a-z]\b").search
# Every digit as 0, and the marks between digits as a space or a quote. To search that is cheaper than a pattern.
_OUTLINE = bytes.maketrans(b'123456789,_}"', b"000000000   '")
_MAY_BE_GROUPED = re.compile(rb"000(?:(?<=0[ ']000)|(?<=0\\ 000)|(?<=0\{  000))").search
_ZERO = ord("0")
_IGNORABLE = (string.punctuation + "thean").encode() + bytes([*range(33), 127])
# A dash between two single letters is a minus.
_INNER_MARK = re.compile(r"(?<=[^\W\d])(?!(?<=\b\w)[-‐‑]\w\b)[-‐‑'’.](?=[^\W\d])")
_OUTSIDE_ASCII = re.compile(r"[^\x00-\x7f]")


def squad_words(text: str) -> list[str]:
    """The normalisation of SQuAD (Rajpurkar et al. 2016, arXiv 1606.05250)."""
    return _SQUAD_ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()


@cache
def _apart(character: str) -> str:
    kind = unicodedata.category(character)[0]
    if kind in "PZC" and character not in "‰§′″":
        return " "
    return f" {character} " if kind in "SP" or re.match(f"[{JOINED}]", character) else character


def _digits(found: re.Match[str]) -> str:
    return "".join(filter(str.isdigit, found[0]))


def _with_primes(text: str) -> str:
    """A quote after a digit means feet, inches, minutes or seconds, unless it closes a quotation."""
    opened: set[str] = set()

    def read(found: re.Match[str]) -> str:
        quote, (start, end) = found[0], found.span()
        before, after = text[start - 1 : start], text[end : end + 1]
        if quote == "'" and before.isalnum() and _SUFFIX(text, end):
            return quote
        if before.isdigit() and (quote not in opened or after == quote or after.isdigit()):
            return "′" if quote == "'" else "″"
        if quote in opened:
            opened.remove(quote)
        elif not (before.isascii() and before.isalnum()) and not _DECADE(text, start):
            opened.add(quote)
        return quote

    return _QUOTE.sub(read, text)


class _Pieces(dict[str, list[str]]):
    """The words in what stands between two spaces. Most such pieces recur, and a look-up is cheaper than a search."""

    def __missing__(self, piece: str) -> list[str]:
        found = [piece] if piece.isalpha() else _WORD.findall(f" {piece} ")
        if len(piece) <= 24:
            if len(self) >= 50_000:
                self.clear()
            self[piece] = found
        return found


_words_in = _Pieces().__getitem__


def words(text: str, articles: bool = False) -> list[str]:
    """Words, numbers and the symbols that carry meaning. A text that has none keeps its punctuation."""
    folded = text = plain_forms(text).casefold()
    if not articles:
        text = _ARTICLE.sub(" ", text[first.end() :] if (first := _FIRST_ARTICLE.match(text)) else text)
    if _ZERO in (outline := text.encode("ascii", "replace").translate(_OUTLINE)):
        if _MAY_BE_GROUPED(outline):
            text = _GROUPED.sub(_digits, _SPACED.sub(_digits, text))
        if ("'" in text or '"' in text) and b"0'" in outline:
            text = _with_primes(text)
    if _ONLY_WORDS(text):
        return text.removesuffix(".").split()
    if _MAY_BE_INITIALS(text):
        text = _INITIALS.sub(lambda found: found[0].replace(".", ""), text)
    if not text.isascii():
        text = _OUTSIDE_ASCII.sub(lambda found: _apart(found[0]), re.sub("-([€£¥])", r"\1-", text))
    if "(" in text or "[" in text:
        text = _FORMULA.sub(lambda found: found[0].translate(_KEPT_BRACKETS).replace(",", " "), text)
    text = text.replace("-$", "$-")
    # The rules for a mark at either end look past the space beside it.
    if text.startswith(("-", "*", "/")) or text.endswith(("*", "/")):
        return _WORD.findall(text) or folded.split()
    return list(chain.from_iterable(map(_words_in, text.split(" ")))) or folded.split()


def same_words(left: str, right: str) -> bool:
    """Also where they are the same once closed up, as `e-mail` and `email` are."""
    if left.isascii() and right.isascii():
        # Most texts already differ in characters that no rule drops.
        kept = left.lower().encode().translate(None, _IGNORABLE)
        if kept != right.lower().encode().translate(None, _IGNORABLE):
            return False
    return words(left) == words(right) or words(_INNER_MARK.sub("", left)) == words(_INNER_MARK.sub("", right))
