"""Trying an evaluator on a few rows, with nothing stored but what a judge's calls used."""

import threading
from contextlib import nullcontext
from functools import partial
from typing import Any

import msgspec
import numpy as np

from marksheet.datasets import blocks as block_format
from marksheet.datasets import selection as selections
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.readers import json_values
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.steps.preview import try_out
from marksheet.evaluators.code.live import check_stored
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.mapping import known_names, resolve
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.datasets import DatasourceFacts, Field
from marksheet.model.errors import InvalidInput, RowError, TooLarge
from marksheet.model.judges import Rendered
from marksheet.model.runs import Preview, Result
from marksheet.service import definitions
from marksheet.service.context import Context, RequestPreviews
from marksheet.service.datasets import current_version
from marksheet.service.planning import connection_for, plan_step
from marksheet.store import blocks, datasets, links
from marksheet.store.database import Tx

# On a server, previews that start processes take turns. Built-ins, which are quick, do not wait behind users' code.
_TURNS = {users_code: threading.Semaphore(limits.PREVIEWS_AT_ONCE) for users_code in (True, False)}
_CANCELLED = "The preview was cancelled."


def preview(context: Context, request: Preview) -> list[Result]:
    return score(context, *_prepared(context, request))


def score(context: Context, plan: Plan, stored: list[StoredBlock], chosen: Indexes) -> list[Result]:
    if isinstance(start := kind_of(plan.definition).start(), CallsModel):
        return call_model(context, plan, Rows.of(stored).take(chosen))[0]
    if (held := next(iter(context.held.values()), None)) is None:
        check_stored(
            getattr(plan.definition, "function", ""), plan.definition, "Pass the callable to `dataset.preview`."
        )
    elif held.pickled is None:
        from marksheet.engine.executors import caller

        return caller.try_out(held, plan, stored, chosen)
    with _TURNS[start.users_code] if context.served else nullcontext():
        if is_cancelled(context):
            raise InvalidInput(_CANCELLED)
        sent = msgspec.structs.replace(plan, pickled=held and held.pickled)
        return try_out(sent, stored, chosen, context.dispatcher.options)


def is_cancelled(context: Context) -> bool:
    return context.previews.cancelled or context.closing.is_set()


def check_calls(context: Context, calls: int) -> None:
    """No run's cap covers these calls, and one GraphQL request may hold hundreds of previews."""
    if (total := calls + (context.previews.calls if context.served else 0)) > limits.PREVIEW_CALLS:
        raise TooLarge(
            f"Previews may call a model {limits.PREVIEW_CALLS} times at once, not {total:,}. "
            "Use fewer rows or repeats, or start a run."
        )


def call_model(context: Context, plan: Plan, rows: Rows) -> tuple[list[Result], list[Any]]:
    """The results, and each row's outcome where it has one."""
    with context.db.read() as tx:
        start, connection = kind_of(plan.definition).start(), connection_for(tx, plan.definition)
    assert connection
    assert isinstance(start, CallsModel)
    previews = context.previews if context.served else RequestPreviews()
    check_calls(context, len(rows) * start.calls_per_row)
    if reason := _CANCELLED if is_cancelled(context) else previews.gave_up.get(start.model):
        return [Result(id_, None, None, None, reason) for id_ in rows.ids], []
    previews.calls += len(rows) * start.calls_per_row
    from marksheet.engine.steps.calls import preview as calls

    tried = calls.try_out(context.db, context.user_id, connection, plan, rows, partial(is_cancelled, context))
    if tried.gave_up:
        previews.gave_up[start.model] = tried.gave_up
    return tried.results, tried.outcomes


def rendered(context: Context, request: Preview) -> list[Rendered]:
    plan, rows = rows_for(context, request)
    if not kind_of(plan.definition).calls_model:
        raise InvalidInput("Only a judge has a prompt to render.")
    return render(plan, rows)


def render(plan: Plan, rows: Rows) -> list[Rendered]:
    """The first messages that each row would send. A row that needs no call has none."""
    found = []
    for id_, script in zip(rows.ids, kind_of(plan.definition).dialogue(plan).scripts(rows)):
        try:
            found.append(Rendered(id_, next(script)[0].messages, None))
        except StopIteration:
            found.append(Rendered(id_, (), None))
        except RowError as error:
            found.append(Rendered(id_, (), error.message))
    return found


def inputs(context: Context, request: Preview) -> list[dict[str, Any]]:
    plan, rows = rows_for(context, request)
    takes = kind_of(plan.definition).signature(known_names(plan.mapping, plan.fields))
    columns, _, errors = resolve(rows, plan.mapping, takes.mapped, plan.fields)
    return [{} if n in errors else {name: column[n] for name, column in columns.items()} for n in range(len(rows))]


def rows_for(context: Context, request: Preview) -> tuple[Plan, Rows]:
    plan, stored, chosen = _prepared(context, request)
    return plan, Rows.of(stored).take(chosen)


def _prepared(context: Context, request: Preview) -> tuple[Plan, list[StoredBlock], Indexes]:
    spec, dataset, words = request.evaluator, request.dataset, {}
    with context.db.read() as tx:
        if isinstance(spec, int):
            link = links.get(tx, spec)
            found, dataset = definitions.of_link(tx, link, request.version_name), dataset or link.dataset_id
        else:
            found, words = definitions.of_spec(tx, spec, request.version_name), spec.words
        stored, fields = _given(request) if request.objects is not None else _stored(tx, request, dataset)
    plan = plan_step(context, found._replace(mapping=request.mapping or found.mapping), fields, words)
    rows = Rows.of(stored)
    chosen = (
        selections.indexes(rows, request.selection)[: request.selection.rows]
        if request.objects is None
        else np.arange(len(rows))
    )
    return plan, stored, chosen


def check_size(rows: int) -> None:
    if not 1 <= rows <= limits.PREVIEW_ROWS:
        raise InvalidInput(f"A preview takes 1 to {limits.PREVIEW_ROWS} rows, not {rows:,}. For more, start a run.")


def _given(request: Preview) -> tuple[list[StoredBlock], dict[str, Field]]:
    check_size(len(request.objects or ()))
    try:
        objects = json_values.value_of(msgspec.json.encode(request.objects).decode(), set(), 0)
    except (TypeError, ValueError, RecursionError, json_values.BadValue) as error:
        raise InvalidInput(f"The rows to preview must be JSON objects: {error}") from None
    block = block_format.from_rows(objects)
    return [StoredBlock(block.narrow, block.wide, DatasourceFacts(), 0)], block.fields


def _stored(tx: Tx, request: Preview, dataset: str | int | None) -> tuple[list[StoredBlock], dict[str, Field]]:
    if dataset is None:
        raise InvalidInput("A preview needs rows. Give it some objects, or a dataset.")
    version = current_version(datasets.get(tx, dataset))
    check_size(selections.size(request.selection, version.splits))
    return [blocks.load(tx, span, True) for span in blocks.spans(tx, version.id, request.selection)], version.fields
