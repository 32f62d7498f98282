"""Which names a piece of source binds, and what a name stands for."""

import ast
from collections.abc import Iterable, Iterator

from marksheet.evaluators.code.locality.values import Imported, Names, Unproven, Value

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Imported]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            package = alias.name.partition(".")[0]
            yield alias.asname or package, Imported(alias.name if alias.asname else package)
        elif node.level or alias.name == "*":
            raise Unproven(node)
        else:
            yield alias.asname or alias.name, Imported(f"{node.module}.{alias.name}")


def parameters(node: ast.FunctionDef | ast.Lambda) -> list[ast.arg]:
    given = node.args
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg, given.kwarg])]


def bindings(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names that statements bind in their own scope, once for each place."""
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (name for name, _ in imported(node))
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif not isinstance(node, ast.Lambda | Comprehension):
            if isinstance(node, ast.ExceptHandler) and node.name:
                yield node.name
            yield from bindings(ast.iter_child_nodes(node))


def looked_up(node: ast.expr, names: Names) -> Value | None:
    """What a name, or a library's dotted name, stands for. A name that is bound nowhere is one of Python's own."""
    if isinstance(node, ast.Name):
        if (found := names.get(node.id, Imported(node.id))) is None:
            raise Unproven(node, "is used before it is set")
        return found
    if isinstance(node, ast.Attribute) and isinstance(owner := looked_up(node.value, names), Imported):
        return Imported(f"{owner.name}.{node.attr}")
    return None


def library_name(node: ast.expr, names: Names) -> str | None:
    return found.name if isinstance(found := looked_up(node, names), Imported) else None


def check_annotations(*annotations: ast.expr | None) -> None:
    """Python evaluates annotations, so they could hide any code."""
    for annotation in filter(None, annotations):
        if any(isinstance(part, ast.Call | ast.NamedExpr | Comprehension) for part in ast.walk(annotation)):
            raise Unproven(annotation)
