"""Which of a row's values an evaluator judges, and whether two evaluators judge the same ones."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from marksheet.datasets.rows import ABSENT, Rows
from marksheet.datasets.text import field_named
from marksheet.evaluators import mapping, paths
from marksheet.evaluators.code.live import is_unstored
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import Reads
from marksheet.model.datasets import LATENCY, Field
from marksheet.model.errors import InvalidInput
from marksheet.model.labels import Asker
from marksheet.model.output_configs import OutputConfig

_canonical = msgspec.json.Encoder(order="sorted").encode
_WHOLE_ROW, _ANY_PART = "$", "*"


class Judged(NamedTuple):
    """One value that an evaluator is given. `fields` are the row's fields that it comes from."""

    source: tuple[str | int, ...]
    fields: frozenset[str]
    value: bytes


Inputs = dict[tuple[str, ...], Judged]


def digest(datapoint: dict[str, Any], fields: Collection[str] | None = None) -> str:
    """Of a row, or of some of its fields. Stored labels hold it, so it may never change. Latency is no output."""
    kept = datapoint if fields is None else {name: value for name, value in datapoint.items() if name in fields}
    return hashlib.sha256(_canonical({**kept, LATENCY: None})).hexdigest()[:32]


def on_offer(output: OutputConfig) -> tuple[list[str], float | None, float | None]:
    """The answers to choose from, whatever their order and their scores."""
    return sorted(choice.label.casefold() for choice in output.values), output.lower, output.upper


def stamp(datapoint: dict[str, Any], inputs: Inputs, output: OutputConfig) -> str:
    """Equal for rows that are put before a person in just the same way."""
    judged = sorted((name, each.value) for name, each in inputs.items() if each.source)
    return hashlib.sha256(_canonical([digest(datapoint), judged, on_offer(output)])).hexdigest()[:12]


class Reading:
    """How an evaluator reads rows that have these fields.

    A literal for an input that has a default is a setting, and so part of the evaluator and not of what it judges.
    """

    def __init__(self, asker: Asker, fields: Mapping[str, Field]) -> None:
        given, self._fields = asker.mapping, fields
        kind, reads, frame = kind_of(asker.definition), Reads(unknown=is_unstored(asker.definition)), False
        try:
            shape = kind.signature(mapping.known_names(given, fields))
            frame, reads = shape.frame, kind.reads(fields)
            names = {name: name for name in reads.columns}
            names |= {each.name: field_named(each.name, fields) for each in shape.inputs}
            names = {name: field for name, field in names.items() if name not in (given.defaulted or ())}
            settings = {each.name for each in shape.inputs if not each.required}
        except (InvalidInput, SyntaxError):
            # A built-in that is no longer installed, or code for another Python, leaves only its mapping to go by.
            names, settings = {}, set()
        self._named, unseen = set(reads.words), reads.unknown
        found: dict[str, paths.Path] = {name: paths.Singular((at,)) for name, at in names.items() if at in fields}
        found |= {name: self._path(text) for name, text in given.path_mapping.items()}
        self._paths = {name: path for name, path in found.items() if name not in given.literal_mapping}
        if not self._paths or (frame and unseen):
            self._paths[_WHOLE_ROW], unseen = paths.Singular(()), True
        # Where no source says which parts of an object are read, only the same code surely reads the same.
        self._unknown_parts = _canonical([kind.fingerprint(), given.literal_mapping]) if unseen else None
        self._literals: Inputs = {
            (name,): Judged(("literal", name), frozenset(), _canonical(value))
            for name, value in given.literal_mapping.items()
            if name not in settings
        }

    def _path(self, text: str) -> paths.Path:
        try:
            return paths.parse(text, self._fields)
        except InvalidInput:
            # The name of a field that these rows lack need not be a valid path.
            return paths.Singular((text,))

    def is_like(self, other: "Reading") -> bool:
        """Whether the two give every row the same inputs, known without looking at any."""
        if (self._paths, self._literals) != (other._paths, other._literals):
            return False
        objects = {name for name, field in self._fields.items() if "nested" in field.kinds}
        flat = all(path.fields is not None and objects.isdisjoint(path.fields) for path in self._paths.values())
        return flat or (self._named, self._unknown_parts) == (other._named, other._unknown_parts)

    def inputs(self, rows: Rows) -> list[Inputs]:
        found = [dict(self._literals) for _ in range(len(rows))]
        for name, path in self._paths.items():
            source = path.steps if isinstance(path, paths.Singular) else (str(path.query),)
            fields = frozenset(self._fields if path.fields is None else path.fields)
            for inputs, value in zip(found, path.values(rows)):
                if value is not ABSENT:
                    inputs.update(self._parts((name,), source, fields, value))
        return found

    def _parts(
        self, name: tuple[str, ...], source: tuple[str | int, ...], fields: frozenset[str], value: Any
    ) -> Iterator[tuple[tuple[str, ...], Judged]]:
        """A value, and the parts of it that the evaluator names: `answers.old` is not `answers.new`."""
        yield name, Judged(source, fields, _canonical(value))
        if isinstance(value, dict):
            if self._unknown_parts:
                yield (*name, _ANY_PART), Judged((*source, _ANY_PART), fields, self._unknown_parts)
            for key in self._named.intersection(value):
                yield from self._parts((*name, key), (*source, key), fields, value[key])


def same_outputs(then: Inputs, now: Inputs, shown: Collection[str] | None) -> bool:
    """Whether a label that was given for some inputs of a row is about these. Only the fields `shown` were seen.

    A revision may rename inputs, and may either take more of what was shown or take less. If it gives an input
    another value, or drops one value and takes another, it judges something else. So may any revision of code whose
    source does not say what it reads.
    """

    def seen(each: Judged) -> bool:
        return shown is None or each.fields.issubset(shown)

    if any(name[-1] == _ANY_PART for name in then.keys() ^ now.keys()):
        return False
    then = {name: each for name, each in then.items() if seen(each)}
    if any(then[name].value != now[name].value for name in then.keys() & now.keys()):
        return False
    dropped = {each.source for name, each in then.items() if name not in now}
    added = [each for name, each in now.items() if name not in then]
    taken = {each.source for each in added}
    return all(map(seen, added)) and (dropped <= taken or taken <= dropped)


def other_outputs(then: Inputs, now: Inputs) -> bool:
    """Whether it is beyond doubt that something else is judged: one input has another value from another place."""
    pairs = ((then[name], now[name]) for name in then.keys() & now.keys())
    return any(one.source != other.source and one.value != other.value for one, other in pairs)
