"""Which of two runs' fields are the case, and which are what the application made of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from marksheet.datasets.rows import Rows
from marksheet.evaluators import mapping, paths
from marksheet.evaluators.runner import mapped_inputs, signature_of
from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code, Definition
from marksheet.model.runs import Execution
from marksheet.service.views import RunView
from marksheet.store import runs

# A measure, such as a latency, belongs to one run as an output does, but is not what an evaluator grades.
Role = Literal["case", "output", "measure"]

# The documented names, for what neither the user, a task nor a built-in has declared.
_NAMES: dict[Role, str] = {
    "measure": r"(.*_)?(latency|duration|elapsed|timestamp|tokens|cost)(_.*)?",
    "case": r"input|question|problem|target|ground_truth|references|(expected|reference|gold)(_.*)?",
    "output": r"output|actual|response|prediction|completion",
}
_SCORED_BY_BUILTINS = {"actual", "text"}
_MOST_KEYS = 50

Texts = tuple[str, str]


@dataclass
class Subject:
    """Something that each row has in both runs: a field, or an input with its path in each run.

    `readers` are the evaluators that take it. Without a `role`, nothing says what it is.
    """

    name: str
    paths: tuple[paths.Path, paths.Path]
    role: Role | None = None
    readers: set[str] = field(default_factory=set)


class _Claim(NamedTuple):
    """Of several claims on a subject, the one of the lowest `rank` holds."""

    texts: Texts
    rank: int
    role: Role | None
    reader: str | None = None


def _named(*names: str) -> Role | None:
    found = (role for name in names for role, pattern in _NAMES.items() if re.fullmatch(pattern, name.lower()))
    return next(found, None)


def _reads(view: RunView, execution: Execution, definition: Definition) -> dict[str, str]:
    """The path of each input that comes from the rows."""
    given, fields = execution.mapping, view.version.fields
    try:
        shape = signature_of(definition, mapping.known_names(given, fields))
    except InvalidInput:
        # A built-in that is no longer installed.
        return dict(given.path_mapping)
    found = {each.input.name: each.text for each in mapping.sources(given, mapped_inputs(shape), fields)}
    if shape.frame and isinstance(definition, Code):
        # A frame holds every field. Those that the source spells are the ones that it is known to read.
        spelled = (name for name in fields if re.search(rf"""['".]{re.escape(name)}(?!\w)""", definition.source))
        return {name: name for name in spelled if name not in given.literal_mapping} | found
    return found


def _claims(base: RunView, new: RunView, pairs: Sequence[tuple[Execution, Execution]]) -> Iterator[_Claim]:
    with new.db.read() as tx:
        frozen = runs.frozen(tx, base.run.id) | runs.frozen(tx, new.run.id)
    for view in (base, new):
        if (task := view.run.task) and isinstance(code := frozen[task.id].definition, Code) and code.calling:
            yield _Claim((code.calling.field,) * 2, 1, "output")
            yield from (_Claim((text, text), 3, "case") for text in _reads(view, task, code).values())
    for old, now in pairs:
        before, after = (_reads(view, each, frozen[each.id].definition) for view, each in ((base, old), (new, now)))
        inputs = {name: (before.get(name, text), text) for name, text in (before | after).items()}
        declares = now.kind == "BUILTIN" and not _SCORED_BY_BUILTINS.isdisjoint(inputs)
        for name, texts in inputs.items():
            if declares:
                is_scored = name in _SCORED_BY_BUILTINS
                yield _Claim(texts, 2 if is_scored else 3, "output" if is_scored else "case", now.name)
            elif role := _named(name, texts[1]):
                yield _Claim(texts, 4, role, now.name)
            else:
                # Whatever a task did not write was there before it ran.
                yield _Claim(texts, 5, "case" if base.run.task and new.run.task else None, now.name)


def _declared(base: RunView, new: RunView, matching: Matching) -> Iterator[_Claim]:
    if twice := set(matching.case_fields) & set(matching.output_fields):
        raise InvalidInput(f"{shown(min(twice))} is given as both a case field and an output field. Choose one.")
    for text in matching.case_fields:
        base.path(text), new.path(text)
        yield _Claim((text, text), 0, "case")
    for text in matching.output_fields:
        (base if text in base.version.fields else new).path(text)
        yield _Claim((text, text), 0, "output")


def subjects(
    base: RunView, new: RunView, pairs: Sequence[tuple[Execution, Execution]], matching: Matching, sample: Rows
) -> list[Subject]:
    """All that the rows have in both runs, apart from their ids. `pairs` are the evaluators that both have."""
    found: dict[tuple[object, ...], Subject] = {}
    claims = sorted([*_declared(base, new, matching), *_claims(base, new, pairs)], key=lambda claim: claim.rank)
    # The user's word and a task's hold for a field under whichever input it is read.
    settled = {claim.texts[1]: claim.role for claim in reversed(claims) if claim.rank < 2}
    for (old, now), _, role, reader in claims:
        both = paths.parse(old, base.version.fields), paths.parse(now, new.version.fields)
        if all(
            path.fields and not path.fields.isdisjoint(view.version.fields) for path, view in zip(both, (base, new))
        ):
            key = tuple(path if isinstance(path, paths.Singular) else text for path, text in zip(both, (old, now)))
            held = (settled[text] for text in (now, old, *(both[1].fields or ())) if text in settled)
            subject = found.setdefault(key, Subject(now, both, next(held, role)))
            subject.readers.update([reader] if reader else [])
    read = [path for subject in found.values() for path in subject.paths]
    outputs = [path for subject in found.values() if subject.role == "output" for path in subject.paths]
    for subject in found.values():
        if subject.name not in settled and any(_holds(subject.paths[1], path) for path in outputs):
            subject.role = "output"
    ids = {span.origin.id_field for span in new.spans} & {span.origin.id_field for span in base.spans}
    shared = [name for name in new.version.fields if name in base.version.fields and name not in ids]
    rest = (path for name in shared for path in _unread(name, read, sample))
    return [
        *found.values(),
        *(Subject(_spelled(path), (path, path), _named(str(path.steps[-1]))) for path in rest),
    ]


def _holds(outer: paths.Path, inner: paths.Path) -> bool:
    """Whether one path leads to a value that the other is a part of."""
    if not isinstance(outer, paths.Singular) or outer == inner:
        return False
    if isinstance(inner, paths.Singular):
        return inner.steps[: len(outer.steps)] == outer.steps
    return len(outer.steps) == 1 and outer.fields == inner.fields


def _unread(name: str, read: Sequence[paths.Path], sample: Rows) -> list[paths.Singular]:
    """A field that nothing reads. Of one that is read in part, the other keys, or the first turn of a conversation."""
    if not (within := [path for path in read if name in (path.fields or ())]):
        return [paths.Singular((name,))]
    taken = {path.steps[1] if isinstance(path, paths.Singular) and path.steps[1:] else None for path in within}
    if None in taken:
        return []
    values = sample.values(name)
    steps: list[str | int] = list(dict.fromkeys(key for value in values if type(value) is dict for key in value))
    steps += [0] if all(type(value) is list and len(value) > 1 for value in values) else []
    return [paths.Singular((name, step)) for step in steps[:_MOST_KEYS] if step not in taken]


def _spelled(path: paths.Singular) -> str:
    return str(path.steps[0]) + "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path.steps[1:])
