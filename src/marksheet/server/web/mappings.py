"""The part of an evaluator's form that its input schema decides."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from marksheet.evaluators.builtin.asking import SETTINGS
from marksheet.evaluators.inputs import REQUIRED, Input, InputType
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import CALLS_MODEL, Intake
from marksheet.model.links import InputMapping
from marksheet.server.web.datapoints import as_text

_TYPES: dict[str, InputType] = {"array": "texts", "string": "text", "boolean": "bool", "number": "number"}


class Slot(NamedTuple):
    """One input, and what the form says of it. `source` is "path" or "literal", and picks the text that counts."""

    input: Input
    source: str
    path: str
    literal: str

    @property
    def texts(self) -> dict[str, str]:
        return {f"{part}.{self.input.name}": getattr(self, part) for part in self._fields[1:]}

    @property
    def options(self) -> tuple[str, ...]:
        return ("true", "false") if self.input.type == "bool" else self.input.choices


def _input(name: str, schema: Mapping[str, Any]) -> Input:
    described = schema["properties"].get(name, {"default": None})
    type_: InputType = next((each for word, each in _TYPES.items() if word in described.get("type", ())), "any")
    default = REQUIRED if name in schema["required"] else described.get("default")
    return Input(name, type_, default, described.get("description", ""), tuple(described.get("enum", ())))


def _spelled(input_: Input, value: Any) -> str:
    # Text that would be read back as something else, such as 12, needs its quotes.
    quoted = isinstance(value, str) and input_.read(value) != value
    return as_text([value])[1:-1] if quoted else as_text(value)


def _saved(input_: Input, saved: InputMapping, by_name: Mapping[str, str]) -> Slot:
    name = input_.name
    path = saved.path_mapping.get(name, by_name.get(name, ""))
    if name in saved.literal_mapping:
        return Slot(input_, "literal", path, _spelled(input_, saved.literal_mapping[name]))
    reads = path and name not in (saved.defaulted or ())
    return Slot(input_, "path" if reads or input_.required else "literal", path, "")


def slots(intake: Intake, saved: InputMapping, typed: Mapping[str, str]) -> list[Slot]:
    """What was typed, else what is saved, else the field of the same name."""
    names = list(intake.schema["properties"])
    if intake.open_ended:
        filled = [key.partition(".")[2] for key in typed if key.startswith(("path.", "literal.")) and typed[key]]
        names += filter(None, [*saved.path_mapping, *saved.literal_mapping, *filled, typed.get("another", "").strip()])
    found = []
    for name in dict.fromkeys(names):
        slot = _saved(_input(name, intake.schema), saved, intake.by_name)
        if name in SETTINGS and CALLS_MODEL in intake.schema:
            slot = slot._replace(source="literal", path="")
        found.append(Slot(slot.input, *(typed.get(key, text) for key, text in slot.texts.items())))
    return found


def mapping(given: list[Slot], saved: InputMapping, by_name: Mapping[str, str], has_rows: bool) -> InputMapping:
    literals, paths, defaulted = {}, {}, []
    for input_, source, path, literal in given:
        name, was = input_.name, saved.literal_mapping
        if source == "path" and path:
            if path != by_name.get(name) or name in saved.path_mapping:
                paths[name] = path
        elif source == "literal" and name in was and literal == _spelled(input_, was[name]):
            literals[name] = was[name]
        elif source == "literal" and literal:
            literals[name] = input_.read(literal)
        elif input_.required and (source == "literal" or (has_rows and name not in by_name)):
            raise InvalidInput(f"The input {name!r} has nothing to read yet. Choose a field for it, or give a value.")
        elif source == "literal" and (name in by_name or name in (saved.defaulted or ())):
            defaulted.append(name)
    return InputMapping(literals, paths, tuple(defaulted) or UNSET)
