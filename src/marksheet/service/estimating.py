"""What a run's calls to models would use. Judges after a generation read its cached outputs, or else stand-ins."""

from typing import Any

import numpy as np

from marksheet.datasets.rows import Rows
from marksheet.engine.steps.calls.estimate import UNMADE, Estimator
from marksheet.engine.steps.calls.items import Asking, Item
from marksheet.evaluators.generation.dialogue import Generating
from marksheet.evaluators.generation.schemas import stand_in
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.generation import Generation
from marksheet.model.judges import Estimate
from marksheet.model.runs import RunRequest
from marksheet.service import planning
from marksheet.service.context import Context


def estimates(context: Context, request: RunRequest) -> list[Estimate]:
    """The generation's, if there is one, and then each judge's."""
    if request.task and not isinstance(request.task.code, Generation):
        raise InvalidInput("Judges cannot be estimated before the task has made the outputs that they read.")
    plan, cache = planning.plan(context, request, needs_keys=False), request.spending.cache
    db, task = context.db if cache else None, None
    if plan.task and plan.task_connection:
        task = Estimator("task", Asking(db, plan.task_connection, plan.task), cache)
    judges = [
        Estimator(name, Asking(db, connection, plan.evaluators[name]), cache, task.lengths if task else (0, 0, 0))
        for name, connection in plan.connections.items()
    ]
    for rows in plan.rows(context.db) if task or judges else ():
        made = _with_outputs(task, rows) if task else rows
        for judge in judges:
            judge.fail(len(rows) - len(made))
            judge.add(_items(judge, made))
    return [each.estimate(request.spending.batch) for each in (task, *judges) if each]


def _items(step: Estimator, rows: Rows) -> list[Item]:
    return [item for some in step.asking.items([(rows, np.arange(len(rows)))]) for item in some]


def _with_outputs(task: Estimator, rows: Rows) -> Rows:
    """The rows that would have an output."""
    generating = task.asking.dialogue
    assert isinstance(generating, Generating)
    task.add(items := _items(task, rows))
    good = [item for item in items if not isinstance(item.outcome, RowError)]

    def fields(item: Item) -> dict[str, Any]:
        if not item.calls:
            return generating.fields(item.outcome)
        text = f"{UNMADE}{(item.calls[0].key or '')[:12]}>"
        unmade = dict.fromkeys(generating.names, text)
        return unmade | {generating.names[0]: stand_in(generating.task.schema, text)}

    kept = rows.take(np.array([item.position for item in good], np.int64))
    return kept.with_fields(generating.names, list(map(fields, good)))
