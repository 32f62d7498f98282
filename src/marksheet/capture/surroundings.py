"""The packages and variables that some source names, as they are now. A cached result holds only with them."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import structs

from marksheet.capture.files import local_modules
from marksheet.evaluators.code.signature import parse
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code, Grants, Module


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


def _sources(code: Code) -> list[Module]:
    return [Module(code.filename, code.source), *code.modules.values()]


def _trees(code: Code) -> list[ast.Module]:
    return [parse(each.source, each.filename) for each in _sources(code)]
