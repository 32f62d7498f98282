"""The application under test as a user describes it, and the request that it becomes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from marksheet.client import prompts
from marksheet.client.drafts import Draft, definition
from marksheet.client.entries import Entry, Megabytes, Seconds
from marksheet.client.expressions import as_path, parse_expression, split
from marksheet.client.settings import read_settings, refuse_unknown
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code
from marksheet.model.generation import Generation
from marksheet.model.links import InputMapping
from marksheet.model.runs import Application

GENERATE = "generate"
_OF_CODE = ("memory", "cache")
_GENERATION_KEYS = prompts.GenerationEntry.__struct_fields__


class TaskEntry(Struct, frozen=True):
    """The fields are the keys of the `[task]` table. One that generates has those of `GenerationEntry` too."""

    use: str
    paths: dict[str, str] = {}
    literals: dict[str, Any] = {}
    timeout: Seconds | None = None
    memory: Megabytes | None = None
    output_field: str | None = None
    concurrency: Annotated[int, Meta(gt=0)] | None = None
    cache: bool | None = None


class TaskDraft(Struct, frozen=True):
    """A task is mapped as a code evaluator is, so `call` is a draft. `generations` take the place of its function."""

    call: Draft
    output_field: str | None = None
    concurrency: int | None = None
    generations: dict[str, Generation] = {}


def task_of(
    table: Mapping[str, Any], place: str, folder: Path = Path(), code: Code | None = None, from_text: bool = False
) -> TaskDraft:
    generations = {}
    if code is None and table.get("use") == GENERATE:
        refuse_unknown(
            table, [key for key in (*TaskEntry.__struct_fields__, *_GENERATION_KEYS) if key not in _OF_CODE], place
        )
        own = {key: value for key, value in table.items() if key in _GENERATION_KEYS}
        table = {key: value for key, value in table.items() if key not in own}
        listed = read_settings(prompts.GenerationEntry, own, place, from_text=from_text)
        generations = prompts.generations(listed, place, folder)
    entry = read_settings(TaskEntry, table, place, from_text=from_text)
    if entry.timeout:
        generations = {name: structs.replace(each, timeout=entry.timeout) for name, each in generations.items()}
    call = Entry(
        entry.use,
        paths=entry.paths,
        literals=entry.literals,
        timeout=entry.timeout,
        memory=entry.memory,
        cache=entry.cache,
    )
    return TaskDraft(Draft(call, place, folder, definition=code), entry.output_field, entry.concurrency, generations)


def parse_task(expression: str) -> TaskDraft:
    """`app.py:answer question=@input.text timeout=30`, or `generate model=openai/gpt-5-mini prompt="{question}"`."""
    use, pairs = split(expression, place := f"Task {shown(expression)}")
    if use == GENERATE:
        return _parse_generation(pairs, place)
    call = parse_expression(expression, "Task")
    if call.entry.name or call.entry.scope:
        raise InvalidInput(f"{call.place}: name and scope are settings of an evaluator, not of a task.")
    return TaskDraft(call)


def _parse_generation(pairs: list[tuple[str, str]], place: str) -> TaskDraft:
    """`model`, `prompt` and `file` may be repeated. A setting that is given as `@path` is each row's own."""
    models, listed = list[str](), list[dict[str, str]]()
    settings, paths, words = dict[str, Any](), dict[str, str](), dict[str, str]()
    for key, given in pairs:
        if key in settings or key in paths or key in words:
            raise InvalidInput(f"{place}: {shown(key)} is given twice.")
        value = given.removeprefix("@")
        if (path := as_path(given)) is not None:
            paths[key] = path
            if key not in ("prompt", "system", "conversation"):
                continue
            value = key if key == "conversation" else f"{{{key}}}"
        if key in ("model", "models"):
            models += map(str.strip, value.split(",")) if key == "models" else [value]
        elif key in ("prompt", "file"):
            listed.append({key: value})
        else:
            (settings if key in (*_GENERATION_KEYS, "timeout") else words)[key] = value
    settings |= listed[0] if len(listed) == 1 else {"prompts": listed} if listed else {}
    task = task_of({"use": GENERATE, "models": models, "paths": paths, **settings}, place, from_text=True)
    return structs.replace(task, call=structs.replace(task.call, words=words))


def applications(task: TaskDraft | None, output_field: str | None, concurrency: int | None) -> dict[str, Application]:
    """The task's variants by name. A function is one, whose name is empty. The arguments win over the task's own."""
    if task is None:
        if output_field is not None or concurrency is not None:
            raise InvalidInput("An output field and a concurrency are settings of a task, and no task is named.")
        return {}
    call, entry = task.call, task.call.entry
    field = task.output_field if output_field is None else output_field
    given = {"concurrency": at_once} if (at_once := concurrency or task.concurrency) else {}
    codes: Mapping[str, Code | Generation] = task.generations or {"": _function(call)}
    mapping = InputMapping(entry.literals, entry.paths)
    return {name: Application(code, mapping, call.words, field, **given) for name, code in codes.items()}


def _function(call: Draft) -> Code:
    if not (call.code or call.definition) or not isinstance(code := definition(call), Code):
        raise InvalidInput(
            f"{call.place}: {shown(call.entry.use)} is no function. Name one, as in app.py:answer, or use {GENERATE}."
        )
    return code
