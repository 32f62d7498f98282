"""Keeps the values of environment variables out of stored source."""

import ast
import os
import re
from collections.abc import Collection, Iterator

from marksheet.capture.scopes import Scope, strings
from marksheet.evaluators.code.signature import parse

_READERS = {"environ", "environb", "getenv", "getenvb", "dotenv_values"}
SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(^|_)(AUTH|PASS|PAT))(_|$)", re.I)
PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]+@")
# The system sets these, to words such as "root" that any text may hold.
_SYSTEM = re.compile(r"USER(NAME)?|LOGNAME|HOSTNAME|LANG(UAGE)?|LC_\w+|TZ|(COLOR)?TERM|EDITOR|VISUAL|PAGER|XDG_\w+")
# A shorter value may be an ordinary word, which is part of other strings by chance.
_UNMISTAKABLE = 12


def reads_environment(node: ast.AST) -> bool:
    return any(getattr(part, "attr", getattr(part, "id", None)) in _READERS for part in ast.walk(node))


def derives_from_environment(nodes: list[ast.AST], literal: str, scope: Scope) -> bool:
    """Whether the statements that made a value read a variable, or took one that shows in the value's literal."""
    if any(reads_environment(node) for node in nodes if not hasattr(node, "body")):
        return True
    # A helper in another module may do the reading, so a variable's name is evidence enough.
    return any(repr(value)[1:-1] in literal for value in _named(nodes, scope).values())


def _named(nodes: list[ast.AST], scope: Scope) -> dict[str, str]:
    names = (text for node in scope.behind(nodes) for text in strings(node) if text.isidentifier())
    return {name: value for name in names if (value := os.environ.get(name))}


def variable_holding(value: object, nodes: list[ast.AST], scope: Scope) -> str | None:
    """The variable that these statements name, and whose value this very text is."""
    return next((name for name, held in _named(nodes, scope).items() if type(value) is str and held == value), None)


def is_harmless(literal: str, scope: Scope) -> bool:
    """Whether a value has no text but the user's own, as a number or a variable's default has none."""
    return set(strings(parse(literal, "The captured source"))) <= scope.strings


def variable_in(texts: Collection[str]) -> str | None:
    """A variable of any name whose value is among these texts. A path is no secret."""
    names = (name for name, value in _shown_in(texts) if not (_SYSTEM.fullmatch(name) or os.path.exists(value)))
    return next(names, None)


def secret_in(source: str) -> str | None:
    """The name of a secret-looking variable whose value is in one of the source's strings."""
    shown = _shown_in(strings(parse(source, "The captured source")))
    return next((name for name, value in shown if SECRET_NAME.search(name) or PASSWORD_IN_URL.search(value)), None)


def _shown_in(texts: Collection[str]) -> Iterator[tuple[str, str]]:
    """The variables whose value could be a secret, and is one of the texts or unmistakably a part of one."""
    # No value has a NUL, so none spans two texts.
    joined, whole = "\0".join(texts), set(texts)
    for name, value in sorted(os.environ.items()):
        could_be = len(value) >= 4 and value.lower() not in ("true", "false", "none")
        if could_be and value in (joined if len(value) >= _UNMISTAKABLE else whole):
            yield name, value
