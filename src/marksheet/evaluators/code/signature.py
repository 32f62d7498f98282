"""What a function takes, read from its source without running it."""

import ast
import re
import warnings
from typing import Any, NamedTuple

from marksheet.evaluators.inputs import REQUIRED, Input, InputType
from marksheet.model import limits
from marksheet.model.errors import InvalidInput, choices
from marksheet.model.evaluators import Code
from marksheet.model.remedies import remedy

_ROW_NAMES = {"input", "output", "reference", "metadata"}
_TYPES: dict[str, InputType] = {"str": "text", "int": "number", "float": "number", "bool": "bool"}
_OPTIONAL = re.compile(r"(?:\w+\.)?Optional\[(.*)\]")


class Signature(NamedTuple):
    """`inputs` of the frame form are its parameters after the frame. An open-ended function takes any input."""

    frame: bool
    inputs: tuple[Input, ...]
    open_ended: bool

    @property
    def mapped(self) -> tuple[Input, ...]:
        """The inputs that every row must supply, by a mapping or by their names."""
        return () if self.frame else self.inputs


def parse(source: str, filename: str) -> ast.Module:
    if len(source) > limits.SOURCE_BYTES:
        raise InvalidInput(f"{filename} is larger than {limits.SOURCE_BYTES // limits.MB} MB. Load data from a file.")
    try:
        with warnings.catch_warnings(action="ignore"):
            # On a syntax error Python opens the file that it was told of, and a server's client chose that name.
            return ast.parse(source, "")
    except SyntaxError as error:
        raise InvalidInput(f"{filename}, line {error.lineno or 1}: {error.msg}. Fix the Python source.") from None
    except (ValueError, RecursionError, MemoryError):
        raise InvalidInput(f"{filename} is not Python source, or is nested too deeply.") from None


def signature(code: Code) -> Signature:
    body = parse(code.source, code.filename).body
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    if code.function not in functions:
        raise InvalidInput(
            f"{code.filename} has no top-level `def {code.function}`. Define it, or name another function "
            f"{remedy('name_function')}. {choices(code.function, functions)}"
        )
    arguments = functions[code.function].args
    positional = [*arguments.posonlyargs, *arguments.args]
    parameters = [*positional, *arguments.kwonlyargs]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    inputs = tuple(map(_input, parameters, defaults))
    if positional and not code.calling and _takes_frame(positional[0], inputs):
        return Signature(True, inputs[1:], True)
    if not inputs and not arguments.kwarg:
        raise InvalidInput(f"{code.filename}: {code.function}() takes nothing. Give it `df`, or the fields it needs.")
    if arguments.posonlyargs:
        raise InvalidInput(f"{code.filename}: {code.function}() gets its inputs by name. Remove the `/`.")
    return Signature(False, inputs, arguments.kwarg is not None)


def _annotation(parameter: ast.arg) -> str:
    try:
        return ast.unparse(parameter.annotation).strip("'") if parameter.annotation else ""
    except (RecursionError, ValueError):
        raise InvalidInput(f"The annotation of `{parameter.arg}` is too large to read. Give it an alias.") from None


def _takes_frame(first: ast.arg, inputs: tuple[Input, ...]) -> bool:
    if annotation := _annotation(first):
        return annotation.endswith("DataFrame")
    if len(inputs) == 1:
        return first.arg not in _ROW_NAMES
    return first.arg == "df" and not any(other.required for other in inputs[1:])


def _input(parameter: ast.arg, default: ast.expr | None) -> Input:
    # The true default is known only once the function is loaded.
    value: Any = REQUIRED if default is None else None
    if isinstance(default, ast.Constant) and type(default.value) in (str, bool, int):
        value = default.value
    annotation = _annotation(parameter)
    optional = _OPTIONAL.fullmatch(annotation)
    named = set((f"{optional[1]} | None" if optional else annotation).split(" | "))
    types = {_TYPES.get(name, "any") for name in named - {"None"}}
    type_ = types.pop() if len(types) == 1 else "any"
    return Input(parameter.arg, type_, value, nullable="None" in named, reads_text=True)
