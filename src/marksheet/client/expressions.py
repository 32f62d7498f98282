"""The one-line form of an evaluator: `exact_match actual=@response case_sensitive=false`.

A shell's rules would not do: they drop the backslash of `\\d` and the quotes of `$['a b']`. Here quotes are
special only around a whole word or a whole value.
"""

import re
from collections.abc import Iterator
from typing import Any

from marksheet.client import judges
from marksheet.client.drafts import Draft
from marksheet.client.entries import Entry
from marksheet.client.settings import read_settings, refuse_undecoded
from marksheet.model.errors import InvalidInput, shown

SETTINGS = ("name", "timeout", "memory", "scope", "cache")
JUDGE_SETTINGS = (*SETTINGS, "model", "prompt", "system", "labels", "max_tokens", "repeats")

_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_WORD = re.compile(
    rf"""
      (?P<head>(?:[^\s="']+=@{{0,2}})?) (?P<quoted>(?:{_QUOTED.pattern})+) (?!\S)
    | (?P<unclosed>(?:[^\s="']+=@{{0,2}})? ["']) \S*
    | [^\s="']+=@(?!@) (?: \[ (?:{_QUOTED.pattern}|[^]"'])* \] | [^\s[] )* \S*
    | \S+
    """,
    re.VERBOSE,
)


def parse_expression(expression: str, what: str = "Evaluator") -> Draft:
    """`input=@path` maps a path, and `input=text` a literal, which the evaluator's schema will type."""
    use, pairs = split(expression, place := f"{what} {shown(expression)}")
    settings: dict[str, Any] = {}
    reserved = JUDGE_SETTINGS if judges.is_judge(use) else SETTINGS
    paths: dict[str, str] = {}
    words: dict[str, str] = {}
    for key, value in pairs:
        if key in settings or key in paths or key in words:
            raise InvalidInput(f"{place}: {shown(key)} is given twice.")
        if (path := as_path(value)) is not None:
            paths[key] = path
        else:
            (settings if key in reserved else words)[key] = value.removeprefix("@")
    if "labels" in settings:
        settings["labels"] = judges.labels(settings["labels"], place)
    return Draft(
        read_settings(Entry, {"use": use, "paths": paths, **settings}, place, from_text=True), place, words=words
    )


def split(expression: str, place: str) -> tuple[str, list[tuple[str, str]]]:
    """The first word, and the keys and values that follow it."""
    refuse_undecoded(expression, place)
    use, *others = list(_words(expression, place)) or [""]
    if not use or ("=" in use and ".py" not in use):
        raise InvalidInput(f"{place}: start with a built-in's name or a .py file, as in 'length text=@response'.")
    pairs = []
    for pair in others:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise InvalidInput(
                f"{place}: {shown(pair)} is not input=@path or input=literal. Quote a value that contains spaces."
            )
        pairs.append((key, value))
    return use, pairs


def as_path(value: str) -> str | None:
    """`@@` begins a literal that begins with `@`."""
    return value[1:] if value.startswith("@") and not value.startswith("@@") else None


def _words(expression: str, place: str) -> Iterator[str]:
    for word in _WORD.finditer(expression):
        if word["unclosed"]:
            raise InvalidInput(f"{place}: the quote in {shown(word[0])} must close at the end of its value.")
        if word["quoted"]:
            yield word["head"] + "".join(part[1:-1] for part in _QUOTED.findall(word["quoted"]))
        else:
            yield word[0]
