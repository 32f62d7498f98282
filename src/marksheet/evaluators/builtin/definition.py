"""How a typed function becomes a built-in evaluator."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from importlib.util import find_spec
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Union, get_args, get_origin, get_type_hints

import msgspec

from marksheet.evaluators.inputs import REQUIRED, Input, InputType, schema_of
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.evaluators import CALLS_MODEL
from marksheet.model.output_configs import PASS_FAIL, OutputConfig

_TYPES: dict[Any, InputType] = {
    str: "text",
    str | list[str]: "texts",
    Any: "any",
    bool: "bool",
    int: "number",
    float: "number",
}


class Prepared(NamedTuple):
    """Annotates a parameter that gets `prepare(value)`, computed only once where the value is a constant."""

    type: InputType
    prepare: Callable[[Any], Any]


class Fallback(NamedTuple):
    """Annotates a parameter that, if it is not mapped and no field has its name, reads this field."""

    field: str


class Trait(Enum):
    """Annotates a parameter. Each value names the flag of `Input` that it sets."""

    ONLY_MAPPED = "only_mapped"
    ONLY_TEXTS = "only_texts"
    MUST_MATCH = "must_match"


class Batch(Protocol):
    """The inputs of some rows, and where they came from."""

    def column(self, name: str) -> list[Any]:
        """An input's converted value in each row. None stands for one that could not be converted."""

    def path(self, name: str) -> str | None:
        """None for a literal."""

    def cells(self, name: str) -> list[Any]:
        """An input's value in each row, as it is stored."""


class Objection(NamedTuple):
    """Rows that must not be scored, and why. If it `refuses`, a run that finds it beforehand does not start."""

    indexes: list[int]
    message: str
    refuses: bool = True


class Screen(NamedTuple):
    """Looks for values of one input that must not be scored."""

    input: str
    find: Callable[[Batch], Objection | None]


class BuiltinDefinition(msgspec.Struct, frozen=True):
    """A built-in evaluator. Stores know it by `key`, which must outlive any change of `name`.

    `load` makes the function's keyword-only arguments, so that a library is imported only by a run that uses it.
    `requires` maps each optional module to the requirement that installs it.
    `screen` sees each batch before it is scored.
    With `reads_numbers`, a text from a column of decimal commas arrives as a `CommaCell`.
    One that makes `calls` to a model, for each row, is defined with `asking`.
    """

    key: str
    name: str
    description: str
    inputs: tuple[Input, ...]
    output: OutputConfig
    function: Callable[..., Any]
    load: Mapping[str, Callable[[], Any]] = {}
    requires: Mapping[str, str] = {}
    screen: Screen | None = None
    reads_numbers: bool = False
    calls: int = 0
    embeds: bool = False

    @property
    def input_schema(self) -> dict[str, Any]:
        return schema_of(self.inputs) | ({CALLS_MODEL: True} if self.calls else {})

    def check_available(self) -> None:
        for module, requirement in self.requires.items():
            if find_spec(module) is None:
                raise InvalidInput(f"The built-in {self.name} needs {module}. Run: pip install '{requirement}'")

    def bind(self, constants: Mapping[str, Any], varying: Sequence[str]) -> Callable[..., Any]:
        """A function of the varying inputs, in that order. It is fastest when they are the first inputs, in order."""
        self.check_available()
        names = [input_.name for input_ in self.inputs]
        fixed = {
            input_.name: _prepared(input_, constants.get(input_.name, input_.default))
            for input_ in self.inputs
            if input_.name not in varying
        }
        if unset := [name for name, value in fixed.items() if value is REQUIRED]:
            raise InvalidInput(f"The built-in {self.name} needs a value for {', '.join(unset)}.")
        loaded = {name: load() for name, load in self.load.items()}
        function, by_name = self.function, dict(zip(names, self.inputs))

        is_direct = list(varying) == names[: len(varying)] and not any(by_name[name].prepare for name in varying)
        if is_direct and isinstance(function, FunctionType) and not hasattr(function, "__wrapped__"):
            # A copy that has the constants as its defaults costs nothing for each row, which no wrapper can match.
            copy = FunctionType(function.__code__, function.__globals__, None, (*fixed.values(),), function.__closure__)
            copy.__kwdefaults__ = {**(function.__kwdefaults__ or {}), **loaded}
            return copy

        template = [fixed.get(name) for name in names]
        slots = [(names.index(name), by_name[name]) for name in varying]

        def call(*values: Any) -> Any:
            arguments = template.copy()
            for (index, input_), value in zip(slots, values):
                arguments[index] = _prepared(input_, value) if input_.prepare else value
            return function(*arguments, **loaded)

        return call


def _prepared(input_: Input, value: Any) -> Any:
    if input_.prepare is None or value is REQUIRED or (value is None and input_.default is None):
        return value
    try:
        return input_.prepare(value)
    except ValueError as error:
        raise RowError(f"Input {input_.name!r} {error}.") from None


def builtin(
    output: OutputConfig | None = None,
    *,
    series: Mapping[str, OutputConfig] = {},
    key: str | None = None,
    load: Mapping[str, Callable[[], Any]] = {},
    requires: Mapping[str, str] = {},
    screen: Screen | None = None,
    reads_numbers: bool = False,
) -> Callable[[Callable[..., Any]], BuiltinDefinition]:
    """Define a built-in. Its positional parameters are its inputs, and a text in `Annotated` describes one.

    It passes or fails, unless it has an `output`. One that returns several scores declares their configs in `series`,
    and `output` is then for the keys that are found only as it runs.
    """
    config = msgspec.structs.replace(output or OutputConfig(), series=dict(series)) if series else output or PASS_FAIL

    def define(function: Callable[..., Any]) -> BuiltinDefinition:
        hints = get_type_hints(function, include_extras=True)
        inputs = tuple(
            _input(parameter, hints.get(name, Any))
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind is not parameter.KEYWORD_ONLY
        )
        name, description = function.__name__, " ".join((function.__doc__ or "").split())
        return BuiltinDefinition(
            key or name, name, description, inputs, config, function, load, requires, screen, reads_numbers
        )

    return define


def _input(parameter: inspect.Parameter, hint: Any) -> Input:
    hint, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if get_origin(hint) in (Union, UnionType) and get_args(hint)[1:] == (NoneType,):
        hint = get_args(hint)[0]
    default = REQUIRED if parameter.default is parameter.empty else parameter.default
    description = " ".join(note for note in notes if isinstance(note, str))
    traits: dict[str, Any] = {note.value: True for note in notes if isinstance(note, Trait)}
    traits["fallback"] = next((note.field for note in notes if isinstance(note, Fallback)), None)
    for note in notes:
        if isinstance(note, Prepared):
            return Input(parameter.name, note.type, default, description, prepare=note.prepare, **traits)
    if get_origin(hint) is Literal:
        return Input(parameter.name, "text", default, description, choices=get_args(hint), **traits)
    if hint not in _TYPES:
        raise TypeError(
            f"The parameter {parameter.name!r} is a {hint}. "
            "Use str, str | list[str], bool, float, a Literal of texts or Any, or annotate it with Prepared."
        )
    return Input(parameter.name, _TYPES[hint], default, description, **traits)
