"""The packages, variables and files that some source names, as they are now. A cached result holds only with them."""

import ast
import glob
import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path
from typing import Any

from msgspec import structs

from marksheet.capture.files import local_modules
from marksheet.evaluators.code.signature import parse
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Grants, Module

_READING = ("open", "read", "load", "from_file", "get_template")
_LISTING = {"glob": (), "iglob": (), "rglob": (), "iterdir": ("*",), "listdir": ("*",), "scandir": ("*",)}
_PATH_PARTS = 6
_MOST_FILLINGS = 100


def with_installed(code: Code) -> tuple[Code, dict[str, str]]:
    """The code with its modules from editable installs, and a digest of each installed package that it imports."""
    digests: dict[str, str] = {}
    while names := sorted(set(_imported(code)) - digests.keys() - code.modules.keys() - sys.stdlib_module_names):
        for name in names:
            digest = hashlib.sha256()
            for place in _places(name):
                for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
                    with suppress(OSError):
                        digest.update(path.read_bytes())
                if not {"site-packages", "dist-packages"} & set(place.parts):
                    code = _with_modules(code, place.parent)
            digests[name] = digest.hexdigest()
    return code, digests


def _with_modules(code: Code, root: Path) -> Code:
    found = dict(code.modules)
    for each in _sources(code):
        with suppress(InvalidInput):
            found = local_modules(each.source, each.filename, [root]) | found
    return structs.replace(code, modules=dict(sorted(found.items())))


def _imported(code: Code) -> Iterator[str]:
    for node in (node for tree in _trees(code) for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _places(package: str) -> list[Path]:
    """Finding a name without a dot runs none of its code."""
    with suppress(ImportError, ValueError):
        if package != "marksheet" and (spec := find_spec(package)):
            return [Path(each) for each in spec.submodule_search_locations or [spec.origin or ""] if each]
    return []


def variables(code: Code, literals: Mapping[str, Any], grants: Grants | None) -> dict[str, str]:
    nodes = (node for tree in _trees(code) for node in ast.walk(tree))
    texts = [*(node.value for node in nodes if isinstance(node, ast.Constant)), *literals.values()]
    named = {text for text in texts if isinstance(text, str)} if grants is None else grants.variables
    return {name: value for name, value in sorted(os.environ.items()) if name in named}


def pickled_variables(pickled: bytes) -> dict[str, str]:
    """A pickle holds a short text as its length and its bytes."""
    spelled = {name: os.fsencode(name)[:255] for name in sorted(os.environ)}
    return {name: os.environ[name] for name, own in spelled.items() if bytes([len(own)]) + own in pickled}


def files(
    code: Code, literals: Mapping[str, Any], folder: str | None, grants: Grants | None, stores: Collection[str]
) -> list[tuple[str, str]]:
    """The name and digest of each file that is read. One that the code appends to is its log, and is left out.

    So are SQLite's `stores`, since closing a store's file would drop this process's locks on it.
    """
    paths = _Paths(_trees(code), literals)
    homes = [folder or "", *(os.path.dirname(each.filename) for each in _sources(code))]
    roots = list(dict.fromkeys(root for home in homes for root in (home, os.path.dirname(home))))

    def granted(path: Path) -> bool:
        return grants is None or any(map(path.is_relative_to, (*grants.read, *grants.write)))

    for root, pattern in product(roots, map(os.path.expanduser, paths.listed)):
        with suppress(OSError, ValueError):
            if granted(Path(os.path.realpath(os.path.join(root, pattern)))):
                paths.read.update(glob.glob(pattern, root_dir=root or None, recursive=True))
    found = []
    for name in sorted(paths.read - paths.appended):
        for root in roots:
            with suppress(OSError, ValueError):
                path = Path(os.path.realpath(os.path.join(root, os.path.expanduser(name))))
                if granted(path) and path.is_file() and not str(path).startswith(tuple(map(os.path.realpath, stores))):
                    with path.open("rb") as file:
                        found.append((name, hashlib.file_digest(file, "sha256").hexdigest()))
    return list(dict.fromkeys(found))


def _sources(code: Code) -> list[Module]:
    return [Module(code.filename, code.source), *code.modules.values()]


def _trees(code: Code) -> list[ast.Module]:
    return [parse(each.source, each.filename) for each in _sources(code)]


class _Paths:
    """The texts that may be the path in a call that reads or appends. A name stands for all that is bound to it."""

    def __init__(self, trees: list[ast.Module], literals: Mapping[str, Any]) -> None:
        nodes = [node for tree in trees for node in ast.walk(tree)]
        self.bound: defaultdict[str, list[ast.AST]] = defaultdict(list)
        for name, value in [*_bindings(nodes), *((name, ast.Constant(value)) for name, value in literals.items())]:
            self.bound[name].append(value)
        self.read: set[str] = set()
        self.appended: set[str] = set()
        self.listed: set[str] = set()
        for node in nodes:
            if isinstance(node, ast.Call) and _name(node.func) in _LISTING:
                self.listed.update(self._patterns(node))
            elif isinstance(node, ast.Call) and any(word in _name(node.func) for word in _READING):
                given = [*node.args, *(each.value for each in node.keywords)]
                texts = [each.value for each in given if isinstance(each, ast.Constant) and type(each.value) is str]
                modes = "".join(text for text in texts if set(text) <= set("rwaxbt+")) * (_name(node.func) == "open")
                if "a" in modes or "O_APPEND" in map(_name, ast.walk(node)):
                    self.appended.update(self._joined(node))
                elif not {"w", "x"} & set(modes):
                    self.read.update(self._joined(node))

    def _patterns(self, node: ast.Call) -> Iterator[str]:
        """One that names no folder may be for a row's, so it must not take in everything beside the code."""
        *folders, last = ["", *self._texts(node, set()), *_LISTING[_name(node.func)]]
        last = os.path.join("**", last) if _name(node.func) == "rglob" else last
        patterns = {os.path.join(*folders, last), *(os.path.join(folder, last) for folder in folders if folder)}
        yield from (each for each in patterns if each.strip("*./") and not each.lstrip("./").startswith("**"))

    def _joined(self, node: ast.AST) -> Iterator[str]:
        parts = list(self._texts(node, set()))
        for start in range(len(parts)):
            yield from (os.path.join(*parts[start : start + size + 1]) for size in range(_PATH_PARTS))
            # A name that is bound to several texts puts them between a folder and its file.
            yield from (os.path.join(parts[start], later) for later in parts[start + 2 : start + 2 * _PATH_PARTS])

    def _texts(self, node: ast.AST, seen: set[str]) -> Iterator[str]:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield os.environ.get(node.value, node.value) if node.value.isidentifier() else node.value
        if pieces := _pieces(node):
            texts = [list(self._texts(piece, seen)) for piece in pieces]
            for filling in islice(product(*(each or [""] for each in texts)), _MOST_FILLINGS):
                # A first piece without a text, such as the code's own folder, is tried as each of the roots.
                yield "".join(filling) if texts[0] else "".join(filling).lstrip("/")
            yield from (text for each in texts for text in each)
            return
        for child in ast.iter_child_nodes(node):
            yield from self._texts(child, seen)
        if (name := _name(node)) in self.bound and name not in seen:
            seen.add(name)
            for value in self.bound[name]:
                yield from self._texts(value, seen)


def _pieces(node: ast.AST) -> list[ast.expr]:
    """Of a text that is put together, as by `f"prompts/{name}.txt"`."""
    match node:
        case ast.JoinedStr(values):
            return values
        case ast.BinOp(left, ast.Add(), right):
            return [left, right]
    return []


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _bindings(nodes: list[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    functions = {node.name: node.args for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    for node in nodes:
        match node:
            case ast.Assign(targets, value):
                yield from ((name, value) for target in targets if (name := _name(target)))
            case (
                ast.AnnAssign(target, _, ast.expr() as value)
                | ast.For(target, value)
                | ast.comprehension(target, value)
            ) if _name(target):
                yield _name(target), value
            case ast.arguments():
                yield from zip([each.arg for each in node.args][::-1], node.defaults[::-1])
            case ast.Call(called, given, keywords) if _name(called) in functions:
                names = [each.arg for each in functions[_name(called)].args if each.arg not in ("self", "cls")]
                yield from zip(names, given)
                yield from ((each.arg, each.value) for each in keywords if each.arg)
