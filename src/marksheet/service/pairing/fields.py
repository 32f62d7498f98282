"""Which of two runs' fields are the case, and which are what the application made of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from marksheet.evaluators import mapping, paths
from marksheet.evaluators.kinds import KINDS, kind_of
from marksheet.model.analysis import Matching
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.generation import StepDefinition
from marksheet.model.remedies import remedy
from marksheet.model.runs import Execution
from marksheet.service.views import RunView
from marksheet.store import runs

# A measure, such as a latency, belongs to one run as an output does, but is not what an evaluator grades.
Role = Literal["case", "output", "measure"]

# The documented names, for what neither the user, a task nor a built-in has declared.
_QUESTIONS = r"input|question|problem|query"
_NAMES: dict[Role, str] = {
    "case": rf"{_QUESTIONS}|target|ground_truth|references|y_true|(expected|reference|gold)(_.*)?",
    "measure": r"(.*_)?(latency|duration|elapsed|timestamp|tokens|cost)(_.*)?",
    "output": r"actual|y_pred|predicted(_.*)?|((actual|model|llm|generated)_)?(output|response|prediction|completion)"
    r"|(actual|model|llm|generated)_answer",
}
# What a run logs beside its output. An evaluator that reads one of these may have it as a reference.
_LOGGED = r"reasoning|thinking|trace|usage|error|(finish|stop)_reason|(request|response|run|trace|span)_id|.*_(ms|at)"
_MOST_KEYS = 200

Texts = tuple[str, str]


@dataclass
class ComparedField:
    """Something that each row has in both runs: a field, or an input with its path in each run.

    `readers` are the evaluators that take it. Without a `role`, nothing says what it is.
    `is_question` says that it is known to be what the application was asked.
    """

    name: str
    paths: tuple[paths.Path, paths.Path]
    role: Role | None = None
    readers: set[str] = field(default_factory=set)
    is_question: bool = False


class _Claim(NamedTuple):
    """Of several claims on a field, the one of the lowest `rank` holds."""

    texts: Texts
    rank: int
    role: Role | None
    reader: str | None = None
    is_question: bool = False


def _named(*names: str) -> Role | None:
    found = (role for name in names for role, pattern in _NAMES.items() if re.fullmatch(pattern, name.lower()))
    return next(found, None)


def _reads(view: RunView, execution: Execution, definition: StepDefinition) -> dict[str, str]:
    """The path of each input that comes from the rows."""
    kind, given, fields = kind_of(definition), execution.mapping, view.version.fields
    try:
        takes = kind.signature(mapping.known_names(given, fields))
    except InvalidInput:
        # A built-in that is no longer installed.
        return dict(given.path_mapping)
    found = {each.input.name: each.text for each in mapping.sources(given, takes.mapped, fields)}
    whole = [name for name, text in found.items() if paths.parse(text, fields).fields is None]
    if not whole and not takes.frame:
        return found
    # A frame or a whole row holds every field. Of an evaluator's, those that its source spells are taken to be read.
    spelled = kind.spelled_fields(fields)
    rest = {name: text for name, text in found.items() if name not in whole}
    return {name: name for name in spelled or fields if name not in given.literal_mapping} | rest


def _claims(base: RunView, new: RunView, pairs: Sequence[tuple[Execution, Execution]]) -> Iterator[_Claim]:
    with new.db.read() as tx:
        frozen = runs.frozen(tx, base.run.id) | runs.frozen(tx, new.run.id)
    for view in (base, new):
        if (task := view.run.task) and (calling := kind_of(code := frozen[task.id].definition).calling()):
            yield _Claim((calling.field,) * 2, 1, "output")
            for name in kind_of(code).beside():
                yield _Claim((name, name), 1, "output" if name.endswith("tool_calls") else "measure")
            # A whole row is stored with the call's own latency, which the task was not given.
            measured = {name for span in view.spans for name in span.origin.produced if _named(name) == "measure"}
            given = (text for text in _reads(view, task, code).values() if text not in measured)
            yield from (_Claim((text, text), 3, "case", is_question=True) for text in given)
    for old, now in pairs:
        before, after = (_reads(view, each, frozen[each.id].definition) for view, each in ((base, old), (new, now)))
        inputs = {name: (before.get(name, text), text) for name, text in (before | after).items()}
        graded = KINDS[now.kind].graded_inputs.intersection(inputs)
        named = {name: _named(name, texts[1]) for name, texts in inputs.items()}
        if "actual" in named and list(named.values()).count("output") > 1:
            # Beside a prediction, `actual` is often the truth.
            named["actual"] = None
        for name, texts in inputs.items():
            if graded:
                is_scored = name in graded
                yield _Claim(texts, 2 if is_scored else 3, "output" if is_scored else "case", now.name)
            elif role := named[name]:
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


def compared_fields(
    base: RunView, new: RunView, pairs: Sequence[tuple[Execution, Execution]], matching: Matching, same_rows: bool
) -> list[ComparedField]:
    """All that may differ between the runs' rows, apart from their ids. `pairs` are the evaluators that both have."""
    found: dict[tuple[object, ...], ComparedField] = {}
    claims = sorted([*_declared(base, new, matching), *_claims(base, new, pairs)], key=lambda claim: claim.rank)
    # The user's word and a task's hold for a field under whichever input it is read.
    settled = {claim.texts[1]: claim.role for claim in reversed(claims) if claim.rank < 2}
    for (old, now), _, role, reader, is_asked in claims:
        both = paths.parse(old, base.version.fields), paths.parse(now, new.version.fields)
        if all(
            path.fields and not path.fields.isdisjoint(view.version.fields) for path, view in zip(both, (base, new))
        ):
            key = tuple(path if isinstance(path, paths.Singular) else text for path, text in zip(both, (old, now)))
            held = (settled[text] for text in (now, old, *(both[1].fields or ())) if text in settled)
            compared = found.setdefault(key, ComparedField(now, both, next(held, role)))
            compared.readers.update([reader] if reader else [])
            compared.is_question |= is_asked
    read = [path for compared in found.values() for path in compared.paths]
    outputs = [path for compared in found.values() if compared.role == "output" for path in compared.paths]
    for compared in found.values():
        if compared.name not in settled and any(_holds(compared.paths[1], path) for path in outputs):
            compared.role = "output"
    for _, execution in pairs:
        # An evaluator grades an output. If all its other inputs are the case, the one that is left is that.
        left = [each for each in found.values() if execution.name in each.readers and each.role != "case"]
        if len(left) == 1 and not left[0].role:
            left[0].role = "output"
    listed = [each for each in found.values() if not same_rows or each.paths[0] != each.paths[1]]
    ids = {span.origin.id_field for span in new.spans} & {span.origin.id_field for span in base.spans}
    shared = [name for name in new.version.fields if name in base.version.fields and name not in ids and not same_rows]
    for path in (path for name in shared for path in _unread(name, read, new)):
        key_name = str(path.steps[-1])
        role = _named(key_name) or ("measure" if re.fullmatch(_LOGGED, key_name.lower()) else None)
        listed.append(ComparedField(_spelled(path), (path, path), role))
    for each in listed:
        is_declared = each.name in matching.case_fields and not each.readers
        each.is_question = each.role == "case" and (each.is_question or names_question(each.name) or is_declared)
    return listed


def names_question(path: str) -> bool:
    """Whether a path is named as what the application was asked."""
    return re.fullmatch(rf"(.*\.)?({_QUESTIONS})", path.lower()) is not None


def outputs(view: RunView, step: Execution, task: Execution | None, matching: Matching) -> tuple[list[str], list[str]]:
    """The paths that a task wrote or an evaluator grades. If it is not known to grade any, also those that it may."""
    roles: dict[str, Role | None] = {}
    read = []
    with view.db.read() as tx:
        kind = task and kind_of(runs.frozen(tx, task.run_id)[task.id].definition)
    if kind and (calling := kind.calling()):
        roles |= dict.fromkeys([calling.field, *kind.beside()], "output")
    claims = [*_declared(view, view, matching), *_claims(view, view, [(step, step)])]
    for claim in sorted(claims, key=lambda claim: claim.rank):
        roles.setdefault(claim.texts[1], claim.role)
        read += [claim.texts[1]] if claim.reader else []
    fields = view.version.fields
    roles = {text: role for text, role in roles.items() if fields.keys() & (paths.parse(text, fields).fields or ())}
    made = [text for text, role in roles.items() if role in ("output", "measure")]
    if any(text in made for text in read):
        return made, []
    return made, [text for text, role in roles.items() if role is None]


def _holds(outer: paths.Path, inner: paths.Path) -> bool:
    """Whether one path leads to a value that the other is a part of."""
    if not isinstance(outer, paths.Singular) or outer == inner:
        return False
    if isinstance(inner, paths.Singular):
        return inner.steps[: len(outer.steps)] == outer.steps
    return len(outer.steps) == 1 and outer.fields == inner.fields


def _unread(name: str, read: Sequence[paths.Path], view: RunView) -> list[paths.Singular]:
    """A field that nothing reads. Of one that is read in part, the other keys, or the first turn of a conversation."""
    if not (within := [path for path in read if name in (path.fields or ())]):
        return [paths.Singular((name,))]
    taken = {path.steps[1] if isinstance(path, paths.Singular) and path.steps[1:] else None for path in within}
    if None in taken:
        return []
    steps: dict[str | int, None] = {}
    for values in view.values(name):
        steps |= dict.fromkeys(key for value in values if type(value) is dict for key in value)
        steps |= dict.fromkeys(0 for value in values if type(value) is list and len(value) > 1)
        if len(steps) > _MOST_KEYS:
            raise InvalidInput(
                f"In run {view.run.id}, {shown(name)} has over {_MOST_KEYS} different keys, which are too many to "
                f"check one by one. Declare the whole field with {remedy('case_fields')} or {remedy('output_fields')}."
            )
    return [paths.Singular((name, step)) for step in steps if step not in taken]


def _spelled(path: paths.Singular) -> str:
    return str(path.steps[0]) + "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path.steps[1:])
