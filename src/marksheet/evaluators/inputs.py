"""What an evaluator takes, and how a JSON value becomes that."""

import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, Final, Literal

import msgspec

from marksheet.datasets.text import as_number, as_text
from marksheet.model.errors import shown

# "texts" is one text or a list of them.
InputType = Literal["text", "texts", "any", "bool", "number"]


class _Marker(Enum):
    REQUIRED = "required"


REQUIRED: Final = _Marker.REQUIRED

_JSON_TYPES: dict[InputType, list[str]] = {
    "text": ["string"],
    "texts": ["string", "array"],
    "any": [],
    "bool": ["boolean"],
    "number": ["number"],
}
_READY: dict[InputType, set[type]] = {"text": {str}, "texts": {str}, "bool": {bool}, "number": {int, float}}


class Input(msgspec.Struct, frozen=True):
    """One input of an evaluator. Null is a value only for "any", if `nullable`, and where the default is None.

    `prepare` turns a converted value into what a built-in works with, such as a compiled pattern. Like `convert`, it
    refuses a value with a ValueError whose message continues a sentence that starts with the input's name.

    An input that is `only_mapped` is not read from a field just because that has its name. With `only_texts`, a list
    that is empty or holds anything but texts is one value, and becomes its JSON text. `fallback` is the field that an
    unmapped input reads where none has its name, unless another input is mapped to that field.
    With `must_match`, a path such as `docs[*].id` is refused if there are docs and none has an id.
    """

    name: str
    type: InputType = "any"
    default: Any = REQUIRED
    description: str = ""
    choices: tuple[str, ...] = ()
    prepare: Callable[[Any], Any] | None = None
    nullable: bool = False
    reads_text: bool = False
    only_mapped: bool = False
    only_texts: bool = False
    must_match: bool = False
    fallback: str | None = None

    @property
    def takes_null(self) -> bool:
        return self.nullable or self.default is None

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    @property
    def takes_any_text(self) -> bool:
        return self.type in ("text", "texts", "any") and not self.choices

    def _takes_as_list(self, value: Any) -> bool:
        return self.type == "texts" and type(value) is list and (not self.only_texts or set(map(type, value)) == {str})

    def convert(self, value: Any) -> Any:
        """A JSON value as this input's type."""
        if self.type == "any" or (value is None and self.takes_null):
            return value
        if self.type == "bool":
            if type(value) is not bool:
                raise ValueError(f"must be true or false, but is {_spelled(value)}")
        elif self.type == "number":
            if not (type(value) is int or (type(value) is float and math.isfinite(value))):
                raise ValueError(f"must be a number, but is {_spelled(value)}")
        elif value is None:
            raise ValueError("must be text, but is null")
        elif self._takes_as_list(value):
            if None in value:
                raise ValueError("must be text or a list of texts, but has a null in its list")
            return list(map(as_text, value))
        else:
            value = as_text(value)
            if self.choices and value not in self.choices:
                raise ValueError(f"must be one of {', '.join(self.choices)}, but is {shown(value)}")
        return value

    def convert_cell(self, value: Any) -> Any:
        """A row's value as this input's type. A CSV keeps numbers such as `1.50` as text, hence `reads_text`."""
        if self.reads_text and type(value) is str and self.type in ("number", "bool"):
            value = self.read(value) if value else None
        return self.convert(value)

    def takes_as_they_are(self, values: list[Any]) -> bool:
        """Whether a column needs no conversion, found without a Python step for each value."""
        if self.type == "any":
            return msgspec.UnsetType not in set(map(type, values))
        return not self.choices and set(map(type, values)) <= _READY[self.type]

    def read(self, word: str) -> Any:
        """The JSON value that a word typed on a command line stands for."""
        if self.type == "text":
            return word
        if self.type == "number" and (number := as_number(word)) is not None:
            return number
        try:
            value = msgspec.json.decode(word.lower() if self.type == "bool" else word)
        except (ValueError, RecursionError):
            return word
        return word if self.type == "texts" and not self._takes_as_list(value) else value


def _spelled(value: Any) -> str:
    return as_text(value) if value is None or type(value) is bool else shown(value)


def schema_of(inputs: Iterable[Input]) -> dict[str, Any]:
    """The JSON Schema of an object that holds the inputs."""
    inputs = list(inputs)
    return {
        "type": "object",
        "properties": {input_.name: _property(input_) for input_ in inputs},
        "required": [input_.name for input_ in inputs if input_.required],
    }


def _property(input_: Input) -> dict[str, Any]:
    schema: dict[str, Any] = {}
    if types := _JSON_TYPES[input_.type]:
        types = [*types, "null"] if input_.takes_null else [*types]
        schema["type"] = types[0] if len(types) == 1 else types
    if input_.type == "texts":
        schema["items"] = {"type": "string"}
    if input_.choices:
        schema["enum"] = list(input_.choices)
    if input_.description:
        schema["description"] = input_.description
    if not input_.required:
        schema["default"] = input_.default
    return schema
