"""Reads a function's file, and the user's own modules that it imports, so that a version outlives them."""

import ast
import os
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

from marksheet.capture import search_path
from marksheet.evaluators.code.signature import parse
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code, Module

# Each level of a dotted name is looked for on disk, at a cost that grows with its depth.
_DEEPEST = 100


def from_file(path: Path, function: str = "evaluate") -> Code:
    source, path = _read(path), path.absolute()
    return Code(
        source,
        function,
        str(path),
        local_modules(source, str(path), [path.parent, Path.cwd(), *search_path.inherited()]),
    )


def _read(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except (SyntaxError, UnicodeError, LookupError):
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError:
        raise InvalidInput(f"{shown(str(path))} cannot be a file's name. Remove the NUL.") from None


def local_modules(source: str, filename: str, roots: Sequence[Path]) -> dict[str, Module]:
    """The modules under `roots` that the source imports, directly or through one another."""
    found: dict[str, Module] = {}
    waiting = [(Module(filename, source), "")]
    while waiting:
        importer, package = waiting.pop()
        tree = parse(importer.source, importer.filename)
        roots = search_path.extended(roots, tree, importer.filename)
        for name in _imported(tree, package):
            if name not in found and (path := _locate(name, roots)):
                parts = name.split(".")
                for depth in range(1, len(parts)):
                    # A folder without an __init__.py is a package too.
                    folder = (path.parent if path.name == "__init__.py" else path).parents[len(parts) - depth - 1]
                    found.setdefault(".".join(parts[:depth]), Module(str(folder / "__init__.py"), ""))
                found[name] = Module(str(path), _read(path))
                waiting.append((found[name], name if path.name == "__init__.py" else name.rpartition(".")[0]))
    return dict(sorted(found.items()))


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    """Every name that may be a module, each after the packages that hold it."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(name))]):
                node = ast.Import([ast.alias(name)])
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = []
            if isinstance(node, ast.ImportFrom):
                base = package.split(".")[: len(package.split(".")) - node.level + 1] if node.level else []
                base += node.module.split(".") if node.module else []
            for alias in node.names:
                parts = [*base, *alias.name.split(".")]
                yield from (".".join(parts[:depth]) for depth in range(1, min(len(parts), _DEEPEST) + 1) if all(parts))


def _locate(name: str, roots: Sequence[Path]) -> Path | None:
    places = (root.joinpath(*name.split(".")) for root in roots)
    files = (file for place in places for file in (place / "__init__.py", place.with_suffix(".py")))
    # Path.is_file raises on a name that is too long to be a file's.
    return next(filter(os.path.isfile, files), None)
