"""The application under test as a user describes it, and the request that it becomes."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from marksheet.client.drafts import Draft, definition
from marksheet.client.entries import Entry, Megabytes, Seconds
from marksheet.client.expressions import parse_expression
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code, InputMapping
from marksheet.model.runs import Application


class TaskEntry(Struct, frozen=True):
    """The fields are the keys of the `[task]` table."""

    use: str
    paths: dict[str, str] = {}
    literals: dict[str, Any] = {}
    timeout: Seconds | None = None
    memory: Megabytes | None = None
    output_field: str | None = None
    concurrency: Annotated[int, Meta(gt=0)] | None = None


class TaskDraft(Struct, frozen=True):
    """A function is named and mapped as a code evaluator is, so `call` is a draft."""

    call: Draft
    output_field: str | None = None
    concurrency: int | None = None


def task_of(entry: TaskEntry, place: str, folder: Path = Path(), code: Code | None = None) -> TaskDraft:
    call = Entry(entry.use, paths=entry.paths, literals=entry.literals, timeout=entry.timeout, memory=entry.memory)
    return TaskDraft(Draft(call, place, folder, definition=code), entry.output_field, entry.concurrency)


def parse_task(expression: str) -> TaskDraft:
    """`app.py:answer question=@input.text timeout=30`."""
    call = parse_expression(expression, "Task")
    if call.entry.name or call.entry.scope:
        raise InvalidInput(f"{call.place}: name and scope are settings of an evaluator, not of a task.")
    return TaskDraft(call)


def application(task: TaskDraft | None, output_field: str | None, concurrency: int | None) -> Application | None:
    """Read the task's code. The arguments win over the task's own settings."""
    if task is None:
        if output_field is not None or concurrency is not None:
            raise InvalidInput("An output field and a concurrency are settings of a task, and no task is named.")
        return None
    call, entry = task.call, task.call.entry
    if not (call.code or call.definition) or not isinstance(code := definition(call), Code):
        raise InvalidInput(f"{call.place}: {shown(entry.use)} is no function. Name one, as in app.py:answer.")
    field = task.output_field if output_field is None else output_field
    made = Application(code, InputMapping(entry.literals, entry.paths), call.words, field)
    return structs.replace(made, concurrency=concurrency or task.concurrency or made.concurrency)
