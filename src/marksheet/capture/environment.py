"""Keeps the values of environment variables out of stored source."""

import ast
import os
import re

from marksheet.capture.scopes import Scope, names_read
from marksheet.evaluators.code.signature import parse

_READERS = {"environ", "environb", "getenv", "getenvb", "dotenv_values"}
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(^|_)(AUTH|PASS|PAT))(_|$)", re.I)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]+@")
# A shorter value may be an ordinary word, which is part of other strings by chance.
_UNMISTAKABLE = 12


def reads_environment(node: ast.AST) -> bool:
    return any(getattr(part, "attr", getattr(part, "id", None)) in _READERS for part in ast.walk(node))


def derives_from_environment(nodes: list[ast.AST], literal: str, scope: Scope) -> bool:
    """Whether the statements that made a value read a variable, or took one that shows in the value's literal."""
    if any(reads_environment(node) for node in nodes if not hasattr(node, "body")):
        return True
    reached, seen = list(nodes), set()
    for node in reached:
        for name in names_read(node):
            if name not in seen:
                seen.add(name)
                reached += [event.node for event in scope.events(name)]
    # A helper in another module may do the reading, so a variable's name is evidence enough.
    values = (os.environ.get(text) for node in reached for text in _strings(node) if text.isidentifier())
    return any(value and repr(value)[1:-1] in literal for value in values)


def secret_in(source: str) -> str | None:
    """The name of a secret-looking variable whose value is in one of the source's strings."""
    secrets = {
        name: value
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(value)
        if len(value) >= 4 and value.lower() not in ("true", "false", "none")
    }
    strings = _strings(parse(source, "The captured source")) if secrets else []
    for name, value in sorted(secrets.items()):
        if any(value in text if len(value) >= _UNMISTAKABLE else value == text for text in strings):
            return name
    return None


def _strings(node: ast.AST) -> list[str]:
    values = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return [os.fsdecode(value) for value in values if isinstance(value, str | bytes)]
