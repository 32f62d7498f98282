"""Splits a text into the words that are compared."""

import re
import string
import unicodedata
from collections.abc import Callable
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
# A group that starts with a zero is no number of its own, so these spaces are within one.
_SPACED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?: \d{3})* 0\d\d(?: \d{3})*(?!\d)")
_INITIALS = re.compile(r"\b[a-z](?:\.[a-z]\b)+")
_FORMULA = re.compile(r"[(\[](?=[^()\[\]]*(?:[,+*^]|\b\w{1,3} ?- ?\w))(?:[-+*/^,.\d ∞]|\b[a-z]\b|(?<=\d)[a-z]\b)+[)\]]")
_KEPT_BRACKETS = str.maketrans({"(": " ⟮ ", ")": " ⟯ ", "[": " ⟦ ", "]": " ⟧ "})
# Within a text, `a` is as likely a name, as in vitamin A.
_BEFORE_NOUN = r"\s++(?!(?:and|or)\s)(?=[\"'*$(]*(?:\w\w|\w[-.']\w|\d))"
_ARTICLE = re.compile(rf"(?:the(?<!\wthe)|an(?<!\wan)){_BEFORE_NOUN}")
_FIRST_ARTICLE = re.compile(rf"\W*a{_BEFORE_NOUN}")
_ONLY_WORDS = re.compile(r"(?:(?:[a-z]++|[0-9]++)(?: ++|\.?\Z))++").fullmatch
_MAY_BE_GROUPED, _MAY_BE_INITIALS = re.compile(r",\d{3}").search, re.compile(r"\.[a-z]\b").search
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
    if kind in "PZC" and character not in "‰§":
        return " "
    return f" {character} " if kind in "SP" or re.match(f"[{JOINED}]", character) else character


def _without(mark: str) -> Callable[[re.Match[str]], str]:
    return lambda found: found[0].replace(mark, "")


_NO_COMMAS, _NO_DOTS, _NO_SPACES = _without(","), _without("."), _without(" ")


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
    if " 0" in text:
        text = _SPACED.sub(_NO_SPACES, text)
    if _ONLY_WORDS(text):
        return text.removesuffix(".").split()
    if _MAY_BE_GROUPED(text):
        text = _GROUPED.sub(_NO_COMMAS, text)
    if _MAY_BE_INITIALS(text):
        text = _INITIALS.sub(_NO_DOTS, text)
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
