"""Input mapping: a literal wins, then a path, then a top-level field of the same name, whatever its case.

A mapped name that is not among the inputs is taken as it is. Only an open-ended evaluator can be saved with one.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from marksheet.datasets.numerals import UNSETTLED
from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.text import field_named
from marksheet.evaluators import paths
from marksheet.evaluators.inputs import Input
from marksheet.evaluators.suggested_paths import UnmatchedKey, from_dotted_field, offered_within, with_dotted_keys
from marksheet.model.errors import InvalidInput, choices, shown
from marksheet.model.links import InputMapping
from marksheet.model.remedies import remedy

_OUTPUTS = ("response", "output", "actual", "answer")
_TAKE_OUTPUT = ("actual", "response", "output", "text")


class Resolved(NamedTuple):
    """The inputs of some rows. A row that is in `errors` has arbitrary entries in `columns`, which are read-only."""

    columns: dict[str, list[Any]]
    constants: dict[str, Any]
    errors: dict[int, str]


class Source(NamedTuple):
    """An input that is read from the rows, and its path as the user wrote it."""

    input: Input
    text: str
    path: paths.Path


def typed(
    mapping: InputMapping,
    inputs: Sequence[Input],
    fields: Collection[str],
    words: Mapping[str, str] = {},
    open_ended: bool = False,
) -> InputMapping:
    """The mapping to save, with `words` from a command line typed into literals."""
    known = {input_.name: input_ for input_ in inputs}
    for name in (*mapping.literal_mapping, *mapping.path_mapping, *words):
        if name not in known:
            if not open_ended:
                raise InvalidInput(f"The evaluator has no input {shown(name)}. {choices(name, known)}")
            known[name] = Input(name)
    literals = dict(mapping.literal_mapping)
    refuse_field_names(words, fields)
    for name, word in words.items():
        literals[name] = known[name].read(word)
    for name, text in mapping.path_mapping.items():
        _path(name, text, fields)
    literals = {name: _typed_literal(known[name], value) for name, value in literals.items()}
    unmapped = known.keys() - literals.keys() - mapping.path_mapping.keys()
    defaulted = tuple(name for name in mapping.defaulted or () if name in unmapped and not known[name].required)
    return InputMapping(literals, dict(mapping.path_mapping), defaulted or UNSET)


def refuse_field_names(words: Mapping[str, str], fields: Collection[str]) -> None:
    """A word that names a field is nearly always a path without its `@`."""
    for name, word in words.items():
        if word in fields:
            raise InvalidInput(
                f"Input {name!r} is given the text {shown(word)}, which is the name of a field. To read that field, "
                f"write {remedy('map', name, word)}. To mean the text itself, {remedy('literal')}."
            )


def _typed_literal(input_: Input, given: Any) -> Any:
    try:
        value = json.loads(json.dumps(given, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError, RecursionError):
        raise InvalidInput(f"Input {input_.name!r} must be a JSON value, but is {shown(given)}.") from None
    try:
        converted = input_.convert(value)
        if input_.prepare and converted is not input_.default:
            input_.prepare(converted)
    except ValueError as error:
        raise InvalidInput(f"Input {input_.name!r} {error}.") from None
    return value


def _path(name: str, text: str, fields: Collection[str]) -> paths.Path:
    try:
        return paths.parse(text, fields)
    except InvalidInput as error:
        raise InvalidInput(f"Input {name!r}: {error.message}") from None


def _all_inputs(mapping: InputMapping, inputs: Sequence[Input]) -> Iterable[Input]:
    known = {input_.name: input_ for input_ in inputs}
    for name in (*mapping.literal_mapping, *mapping.path_mapping):
        known.setdefault(name, Input(name))
    return known.values()


def _own_field(input_: Input, mapping: InputMapping, fields: Collection[str]) -> str:
    field = field_named(input_.name, fields)
    if field in fields or input_.fallback is None or input_.fallback not in fields:
        return field
    # A field that is the reference would match itself.
    taken = (_path(name, text, fields).fields or () for name, text in mapping.path_mapping.items())
    return field if any(input_.fallback in each for each in taken) else input_.fallback


def sources(mapping: InputMapping, inputs: Sequence[Input], fields: Collection[str]) -> Iterator[Source]:
    for input_ in _all_inputs(mapping, inputs):
        name = input_.name
        if name in mapping.literal_mapping:
            continue
        if name in mapping.path_mapping:
            yield Source(input_, mapping.path_mapping[name], _path(name, mapping.path_mapping[name], fields))
        elif mapping.defaulted and name in mapping.defaulted and not input_.required:
            continue
        elif ((field := _own_field(input_, mapping, fields)) in fields and not input_.only_mapped) or input_.required:
            yield Source(input_, field, paths.Singular((field,)))


def by_name(mapping: InputMapping, inputs: Sequence[Input], fields: Collection[str]) -> dict[str, str]:
    """The inputs that read a field only because it has their name, each with that field."""
    unmapped = (each for each in sources(mapping, inputs, fields) if each.input.name not in mapping.path_mapping)
    return {each.input.name: each.text for each in unmapped if each.text in fields}


def known_names(mapping: InputMapping, fields: Collection[str]) -> set[str]:
    return {*fields, *mapping.path_mapping, *mapping.literal_mapping}


def needed_fields(mapping: InputMapping, inputs: Sequence[Input], fields: Collection[str]) -> set[str] | None:
    """The dataset's top-level fields that are read, or None for all of them."""
    needed: set[str] = set()
    for source in sources(mapping, inputs, fields):
        if source.path.fields is None:
            return None
        needed |= source.path.fields
    return needed.intersection(fields)


def check_supplied(
    mapping: InputMapping, inputs: Sequence[Input], fields: Collection[str], batches: Iterable[Rows]
) -> None:
    """Refuse an input that should come from the rows, if no row has it. Batches are read only while in doubt."""
    doubtful, unmatched = [], []
    for source in sources(mapping, inputs, fields):
        if source.path.fields is not None and source.path.fields.isdisjoint(fields):
            found = from_dotted_field(source.path, fields)
            raise InvalidInput(_undotted(source, found) if found else _unsupplied(source, mapping, fields))
        if isinstance(source.path, paths.Singular) and len(source.path.steps) > 1:
            doubtful.append(source)
        elif isinstance(source.path, paths.Plural) and source.input.must_match:
            unmatched.append((source, UnmatchedKey(source.path)))
    if not doubtful and not unmatched:
        return
    first = meant = None
    for rows in batches:
        first = first or rows
        doubtful = [source for source in doubtful if source.path.values(rows).count(ABSENT) == len(rows)]
        unmatched = [(source, key) for source, key in unmatched if not key.found_in(rows)]
        if not doubtful and not unmatched:
            return
        if doubtful and (not meant or meant[0] is not doubtful[0]):
            found = with_dotted_keys(doubtful[0].path, fields, rows)
            meant = (doubtful[0], found) if found else None
    for source, key in unmatched:
        if key.others:
            problem = f"Input {source.input.name!r} is mapped to {shown(source.text)}, which no row has."
            raise InvalidInput(f"{problem} There is no key {shown(key.name)} there. {choices(key.name, key.others)}")
    if doubtful and meant:
        raise InvalidInput(_undotted(*meant))
    if doubtful and first:
        raise InvalidInput(_unsupplied(doubtful[0], mapping, offered_within(doubtful[0].path.fields or (), first)))


def _undotted(source: Source, meant: str) -> str:
    name = source.input.name
    return (
        f"Input {name!r} is mapped to {shown(source.text)}, which no row has. A key with a dot in it goes in "
        f"brackets, as in {remedy('map', name, meant)}."
    )


def _unsupplied(source: Source, mapping: InputMapping, fields: Collection[str]) -> str:
    name = source.input.name
    if name in mapping.path_mapping:
        problem = f"Input {name!r} is mapped to {shown(source.text)}, which no row has."
    else:
        problem = f"Input {name!r} is not mapped, and no row has a field of that name."
    if not fields:
        return f"{problem} The dataset has no fields."
    from difflib import get_close_matches

    typed = source.text.removeprefix("$.")
    free = [field for field in fields if field not in mapping.path_mapping.values()]
    # An output is offered only for an input that takes one. As a reference, it would match itself.
    outputs = [
        field for field in _OUTPUTS if field in free and name in _TAKE_OUTPUT and name not in mapping.path_mapping
    ]
    example = [*get_close_matches(typed[:200], fields, 1), *outputs, "FIELD"][0]
    example = f'"{example}"' if " " in example else example
    return f"{problem} Map it to a field, as in {remedy('map', name, example)}. {choices(typed, fields)}"


def resolve(rows: Rows, mapping: InputMapping, inputs: Sequence[Input], fields: Collection[str]) -> Resolved:
    """Every input, as a column or as a constant, in the order of `inputs`."""
    errors: dict[int, str] = {}
    columns = {source.input.name: _column(source, rows, errors) for source in sources(mapping, inputs, fields)}
    literals = mapping.literal_mapping
    constants = {
        input_.name: input_.convert(literals[input_.name]) if input_.name in literals else input_.default
        for input_ in _all_inputs(mapping, inputs)
        if input_.name not in columns
    }
    return Resolved(columns, constants, errors)


def _refuse_gaps(source: Source, rows: Rows, values: list[Any], errors: dict[int, str]) -> None:
    """`docs[*].id` passes over a document that has no id, which would move the later ones up."""
    holders, _, key = source.text.rpartition(".")
    if holders.endswith("]") and key.isidentifier():
        for index, all_ in enumerate(paths.parse(holders, source.path.fields or ()).values(rows)):
            if type(all_) is list and (lacking := len(all_) - len(values[index])) > 0:
                problem = f"{lacking} of the {len(all_)} at {shown(holders)} have no {shown(key)}"
                errors.setdefault(index, f"Input {source.input.name!r}: {problem}.")


def _column(source: Source, rows: Rows, errors: dict[int, str]) -> list[Any]:
    input_ = source.input
    values = source.path.values(rows, as_typed=input_.type in ("text", "texts"))
    if input_.must_match and isinstance(source.path, paths.Plural):
        _refuse_gaps(source, rows, values, errors)
    field = paths.field_of(source.path)
    if (input_.takes_any_text and field and rows.is_text(field)) or input_.takes_as_they_are(values):
        return values
    place = f"Input {input_.name!r} (path {shown(source.text)})"
    for index in rows.unsettled(field) if field and input_.type == "number" else ():
        errors.setdefault(index, f"{place} is {shown(values[index])}, {UNSETTLED}.")
    absent = f"{place} is missing from this row."
    column: list[Any] = [None] * len(values)
    for index, value in enumerate(values):
        if value is not ABSENT:
            try:
                column[index] = input_.convert_cell(value)
            except ValueError as error:
                errors.setdefault(index, f"{place} {error}.")
        elif input_.required:
            errors.setdefault(index, absent)
        else:
            column[index] = input_.default
    return column
