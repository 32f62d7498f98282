"""Trying an evaluator on a few rows, with nothing stored."""

from typing import Any

import msgspec
import numpy as np

from marksheet.datasets import blocks as block_format
from marksheet.datasets import selection as selections
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.readers import json_values
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.steps.judge import jobs
from marksheet.engine.steps.preview import try_out
from marksheet.evaluators.code.live import check_stored
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.mapping import known_names, resolve
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.datasets import Field, Origin
from marksheet.model.errors import InvalidInput, TooLarge
from marksheet.model.runs import Preview, Result
from marksheet.service import definitions
from marksheet.service.context import Context
from marksheet.service.datasets import current_version
from marksheet.service.planning import connection_for, plan_step
from marksheet.store import blocks, datasets, links
from marksheet.store.database import Tx


def preview(context: Context, request: Preview) -> list[Result]:
    plan, stored, chosen = _prepared(context, request)
    if not isinstance(start := kind_of(plan.definition).start(), CallsModel):
        if (held := next(iter(context.held.values()), None)) is None:
            check_stored(
                getattr(plan.definition, "function", ""), plan.definition, "Pass the callable to `dataset.preview`."
            )
        elif held.pickled is None:
            from marksheet.engine.executors import caller

            return caller.try_out(held, plan, stored, chosen)
        sent = msgspec.structs.replace(plan, pickled=held and held.pickled)
        return try_out(sent, stored, chosen, context.dispatcher.options)
    with context.db.read() as tx:
        connection = connection_for(tx, plan.definition)
    assert connection
    _allow_calls(context, len(chosen) * start.calls_per_row)
    return jobs.try_out(connection, plan, Rows.of(stored).take(chosen))


def _allow_calls(context: Context, calls: int) -> None:
    """No run's cap or usage counts these calls, and one GraphQL request may hold hundreds of previews."""
    if (total := sum(context.preview_calls) + calls) > limits.PREVIEW_CALLS:
        raise TooLarge(
            f"Previews may call a judge {limits.PREVIEW_CALLS} times at once, not {total:,}. "
            "Use fewer rows or repeats, or start a run."
        )
    if context.served:
        context.preview_calls.append(calls)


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


def _check_size(rows: int) -> None:
    if not 1 <= rows <= limits.PREVIEW_ROWS:
        raise InvalidInput(f"A preview takes 1 to {limits.PREVIEW_ROWS} rows, not {rows:,}. For more, start a run.")


def _given(request: Preview) -> tuple[list[StoredBlock], dict[str, Field]]:
    _check_size(len(request.objects or ()))
    try:
        objects = json_values.value_of(msgspec.json.encode(request.objects).decode(), set(), 0)
    except (TypeError, ValueError, RecursionError, json_values.BadValue) as error:
        raise InvalidInput(f"The rows to preview must be JSON objects: {error}") from None
    block = block_format.from_rows(objects)
    return [StoredBlock(block.narrow, block.wide, Origin(), 0)], block.fields


def _stored(tx: Tx, request: Preview, dataset: str | int | None) -> tuple[list[StoredBlock], dict[str, Field]]:
    if dataset is None:
        raise InvalidInput("A preview needs rows. Give it some objects, or a dataset.")
    version = current_version(datasets.get(tx, dataset))
    _check_size(selections.size(request.selection, version.splits))
    return [blocks.load(tx, span, True) for span in blocks.spans(tx, version.id, request.selection)], version.fields
