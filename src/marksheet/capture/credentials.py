"""Keeps passwords and keys out of stored source, wherever the program got them."""

import ast
import re
from collections.abc import Iterator

from marksheet.capture.environment import PASSWORD_IN_URL, SECRET_NAME, variable_in
from marksheet.capture.scopes import Scope, strings
from marksheet.evaluators.code.signature import parse

REMEDY = (
    "Read a credential inside the function, as from os.environ. Write other text in the source, or pass it as a "
    "literal input."
)

_PLAINLY_SECRET = re.compile(
    r"passw|passphrase|secret|credential|authorization|(api|access|private|auth)_?(key|token)", re.I
)
_MAYBE_SECRET = re.compile(r"pwd|(^|_)pw(_|$)|dsn|login|cookie|bearer|webhook|signature", re.I)
_SECRET_NUMBER = re.compile(r"(password|passwd|passcode|secret|api_?key|(^|_)(pin|pwd|pw))$", re.I)
_SECRET_FORM = re.compile(
    r"PRIVATE KEY-----|\bBearer \S{8}|\b(password|pwd)=[^\s{%]|\b(sk-|gh[pos]_|xox[bp]-)[\w-]{16}", re.I
)
_SETTING = re.compile(r"(passw\w*|secret\w*|token|key)[\"']?\s*[=:]", re.I)
_RANDOM = re.compile(r"(?=\S*\d)(?=\S*[a-zA-Z])[\w+=-]{20,}", re.ASCII)
_LOADS = re.compile(r"load|read|open|input|getpass|pars|fetch|secret|config|setting", re.I)
_GIVES_SECRETS = re.compile(r"getpass$|get_?(password|secret)|keyring|netrc|decrypt", re.I)
_PLACES = {"Path", "PurePath", "PurePosixPath", "PureWindowsPath"}


def risk(name: str, literal: str, nodes: list[ast.AST], scope: Scope, cautious: bool, sends: bool) -> str | None:
    """Why a value may hold a credential, as words that follow "because". They never quote the value.

    Text that the user's source does not show came from elsewhere. A table of such text may hold anything under any
    key, so it is stored only entry by entry, as far as the function reads it. No name or form shows that one word of it
    is not a password, so code that `sends` things elsewhere, and could log in with it, stores no such word.
    """
    tree = parse(literal, "The captured source")
    calls = [called for node in scope.behind(nodes) for called in _calls(node)]
    loaded, is_secret = any(map(_LOADS.search, calls)), any(map(_GIVES_SECRETS.search, calls))
    if loaded and (label := next(_secret_numbers(tree, name), None)):
        return f"it may hold a credential, in `{label}`"
    texts = list(_texts(tree, name, False))
    for label, text, in_table in texts:
        foreign = text not in scope.strings
        named = _PLAINLY_SECRET.search(label) or (
            foreign and (SECRET_NAME.search(label) or _MAYBE_SECRET.search(label))
        )
        formed = PASSWORD_IN_URL.search(text) or _SECRET_FORM.search(text)
        if (
            named
            or formed
            or (foreign and is_secret)
            or (foreign and loaded and (_RANDOM.fullmatch(text) or _SETTING.search(text)))
        ):
            return "it may hold a credential" + (f", in `{label}`" if named and label != name else "")
        if foreign and (cautious or (loaded and (in_table or (sends and label and len(text.split()) == 1)))):
            return "it holds text from outside the source, among which there may be a credential"
    if variable := variable_in([text for _, text, _ in texts if text not in scope.strings]):
        return f"it holds the value of the environment variable {variable}"
    return None


def _secret_numbers(tree: ast.Module, name: str) -> Iterator[str]:
    """YAML reads a password of digits as a number."""
    named: list[tuple[object, ast.AST]] = [(name, node.value) for node in tree.body if isinstance(node, ast.Expr)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            named += [(getattr(key, "value", ""), value) for key, value in zip(node.keys, node.values)]
        elif isinstance(node, ast.keyword):
            named.append((node.arg, node.value))
    for label, value in named:
        if isinstance(value, ast.Constant) and type(value.value) is int and _SECRET_NUMBER.search(str(label)):
            yield str(label)


def _calls(node: ast.AST) -> Iterator[str]:
    return (ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call))


def _texts(node: ast.AST, label: str, in_table: bool) -> Iterator[tuple[str, str, bool]]:
    """Each text in a literal, with the name or key that it is under."""
    match node:
        case ast.Constant():
            yield from ((label, text, in_table) for text in strings(node) if text)
        case ast.Call(ast.Name(kind)) if kind in _PLACES:
            pass
        case ast.Call(ast.Attribute(_, "array" | "getLogger"), arguments):
            yield from (each for part in arguments if isinstance(part, ast.List) for each in _texts(part, "", in_table))
        case ast.Dict(keys, values):
            for key, value in zip(keys, values):
                yield from _texts(key, "", False) if key else ()
                yield from _texts(value, str(getattr(key, "value", "")), True)
        case ast.keyword(key, value):
            yield from _texts(value, key or "", True)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _texts(child, label, in_table)
