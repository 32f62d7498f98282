"""The text of one definition or expression, moved to the top level: which names it needs, and edits to it."""

import __future__

import ast
import dis
import inspect
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType
from typing import Any, NamedTuple

from marksheet.capture.literals import Uncapturable
from marksheet.evaluators.code.signature import parse

Span = tuple[int, int, int, int]

_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}


class Use(NamedTuple):
    """One mention of an outside name. An eager one is evaluated as soon as the excerpt runs."""

    name: str
    span: Span | None
    eager: bool
    stores: bool = False


def span(node: Any) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def first_line(node: Any) -> int:
    return min(int(part.lineno) for part in [node, *getattr(node, "decorator_list", [])])


def compiled(tree: ast.Module) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(tree, "<excerpt>", "exec", __future__.annotations.compiler_flag, dont_inherit=True)
    return code


class Excerpt:
    def __init__(self, lines: list[str], node: ast.stmt | ast.expr, decorated: bool = True) -> None:
        start = first_line(node) if decorated else node.lineno
        if isinstance(node, ast.expr):
            text = ast.get_source_segment("".join(lines), node) or ""
            text = f"({text})" if "\n" in text and not _parses(text) else text
        else:
            while start < node.lineno and not lines[start - 1].lstrip().startswith("@"):
                start -= 1
            # Spaces at the start of a line inside a string are part of its value.
            strings = [part for part in ast.walk(node) if isinstance(part, ast.Constant | ast.JoinedStr)]
            kept = {number for part in strings for number in range(part.lineno + 1, span(part)[2] + 1)}
            margin = lines[node.lineno - 1][: node.col_offset]
            numbered = enumerate(lines[start - 1 : node.end_lineno], start)
            text = "".join(line if number in kept else line.removeprefix(margin) for number, line in numbered).rstrip()
        self._lines = text.encode().splitlines(keepends=True)
        self._tree = parse(text, "The captured source")
        self._edits: dict[Span, str] = {}
        self.names = set(re.findall(r"(?<![\w.])\w+", text))
        statement = self._tree.body[0]
        self.node: Any = statement.value if isinstance(statement, ast.Expr) else statement

    def replace(self, node: ast.expr, text: str) -> None:
        """Put finished text in an expression's place. The names in that text are not this excerpt's to look up."""
        self._edits[span(node)] = text

    def uses(self, enclosed: Collection[str]) -> list[Use]:
        """Outside names, apart from those in annotations. `enclosed` are the variables of enclosing functions."""
        tree = parse(b"".join(self._lines).decode(), "The captured source")
        for node in ast.walk(tree):
            for block in (value for _, value in ast.iter_fields(node) if isinstance(value, list)):
                for index, old in reversed(list(enumerate(block))):
                    if isinstance(old, ast.Nonlocal):
                        block[index : index + 1] = [ast.copy_location(new, old) for new in _declared(old, enclosed, {})]
        try:
            found = _uses(compiled(tree), True)
        except SyntaxError as error:
            raise Uncapturable(f"its source does not work outside its place ({error.msg})") from None
        return [use for use in found if not (use.span and any(within(use.span, edit) for edit in self._edits))]

    def annotations(self) -> Iterator[Use]:
        for node in ast.walk(self._tree):
            if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
                yield from _annotated(annotation, quoted=False)

    def decorating(self) -> Iterator[str]:
        """The names in the arguments of decorators, which are evaluated again when the excerpt runs."""
        for decorator in getattr(self.node, "decorator_list", []):
            for argument in [*getattr(decorator, "args", []), *getattr(decorator, "keywords", [])]:
                yield from (part.id for part in ast.walk(argument) if isinstance(part, ast.Name))

    def paths(self) -> Iterator[list[str]]:
        """Each dotted name, such as `os.path.join`, in parts."""
        for node in ast.walk(self._tree):
            parts: list[str] = []
            while isinstance(node, ast.Attribute):
                parts, node = [node.attr, *parts], node.value
            if parts and isinstance(node, ast.Name):
                yield [node.id, *parts]

    def members(self, use: Use) -> Iterator[tuple[ast.expr, bool, Any]]:
        """What a mention goes on to read, as in `cfg.LIMITS["words"]`: each step's node, if it is an item, its key."""
        if use.span is None or self._lines[use.span[0] - 1][use.span[1] : use.span[3]] != use.name.encode():
            return
        parents = {child: node for node in ast.walk(self._tree) for child in ast.iter_child_nodes(node)}
        node: Any = next((part for part in parents if isinstance(part, ast.Name) and span(part) == use.span), None)
        while node := parents.get(inner := node):
            match node, parents.get(node):
                case ast.Attribute(_, "get"), ast.Call(function, [ast.Constant(key), *rest], []) as call if (
                    function is node and len(rest) < 2 and all(isinstance(part, ast.Constant) for part in rest)
                ):
                    yield (node := call), True, key
                case ast.Attribute(_, key, ast.Load()), _:
                    yield node, False, key
                case ast.Subscript(value, ast.Constant(key), ast.Load()), _ if value is inner:
                    yield node, True, key
                case _:
                    return

    def rename(self, use: Use, name: str) -> None:
        if use.span is None or self._lines[use.span[0] - 1][use.span[1] : use.span[3]] != use.name.encode():
            raise Uncapturable(f"the name `{use.name}` has two meanings among the captured functions")
        self._edits[use.span] = name

    def text(self, name: str, enclosed: Collection[str], renamed: Mapping[str, str], package: str | None) -> str:
        edits = dict(self._edits)
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Global | ast.Nonlocal):
                edits[span(node)] = "; ".join(map(ast.unparse, _declared(node, enclosed, renamed)))
            elif isinstance(node, ast.ImportFrom) and node.level and package:
                edits[span(node)] = ast.unparse(ast.ImportFrom(absolute(node, package), node.names, 0))
        lines = list(self._lines)
        for (top, left, bottom, right), new in sorted(edits.items(), reverse=True):
            lines[top - 1 : bottom] = [lines[top - 1][:left] + new.encode() + lines[bottom - 1][right:]]
        text = b"".join(lines).decode()
        if isinstance(self.node, ast.expr):
            return f"{name} = {text}"
        return re.sub(rf"(?m)^((?:async\s+)?def|class)\s+{self.node.name}\b", rf"\1 {name}", text, count=1)


def absolute(node: ast.ImportFrom, package: str | None) -> str:
    with suppress(ImportError):
        return resolve_name("." * node.level + (node.module or ""), package)
    return ""


def within(inner: Span, outer: Span) -> bool:
    return outer[:2] <= inner[:2] and inner[2:] <= outer[2:]


def _parses(text: str) -> ast.expr | None:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text, mode="eval").body
    return None


def _declared(node: ast.Global | ast.Nonlocal, enclosed: Collection[str], renamed: Mapping[str, str]) -> list[ast.stmt]:
    """An enclosing function's variables become globals, since the enclosing function is left behind."""
    inner = [name for name in node.names if isinstance(node, ast.Nonlocal) and name not in enclosed]
    outer = [renamed.get(name, name) for name in node.names if name not in inner]
    return [statement for statement in (ast.Global(outer), ast.Nonlocal(inner)) if statement.names]


def _uses(code: CodeType, eager: bool) -> Iterator[Use]:
    # The compiler has already applied every rule of scope, so its output is read instead of the tree.
    own = {"__annotations__", "__conditional_annotations__"}
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME":
            own.add(step.argval)
        elif step.opname == "STORE_GLOBAL" or (step.opname in _LOADS and step.argval not in own):
            at: Any = step.positions
            place = None if at.col_offset is None else span(at)
            stores = step.opname == "STORE_GLOBAL"
            yield Use(step.argval, place, eager and not stores, stores)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            at_once = not inner.co_flags & inspect.CO_OPTIMIZED or inner.co_name in _COMPREHENSIONS
            yield from _uses(inner, eager and at_once)


def _annotated(node: ast.AST, quoted: bool) -> Iterator[Use]:
    if isinstance(node, ast.Name):
        yield Use(node.id, None if quoted else span(node), not quoted)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and (inner := _parses(node.value)):
        yield from _annotated(inner, quoted=True)
    elif isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Literal"):
        yield from (use for part in (node.value, node.slice) for use in _annotated(part, quoted) if use.eager or quoted)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _annotated(child, quoted)
