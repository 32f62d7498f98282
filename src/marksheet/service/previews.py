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
from marksheet.evaluators.mapping import known_names, resolve
from marksheet.evaluators.runner import checked_mapping, mapped_inputs, signature_of
from marksheet.evaluators.scorer import Plan
from marksheet.model import limits
from marksheet.model.datasets import Field, Origin
from marksheet.model.errors import InvalidInput, TooLarge
from marksheet.model.evaluators import Builtin, Judge, OutputConfig, Shared
from marksheet.model.runs import Preview, Result
from marksheet.service import definitions
from marksheet.service.context import Context
from marksheet.service.datasets import current_version
from marksheet.store import blocks, datasets, judges, links
from marksheet.store.database import Tx


def preview(context: Context, request: Preview) -> list[Result]:
    plan, stored, chosen = _prepared(context, request)
    if not isinstance(plan.definition, Judge):
        if (held := next(iter(context.held.values()), None)) is None:
            check_stored(
                getattr(plan.definition, "function", ""), plan.definition, "Pass the callable to `dataset.preview`."
            )
        elif held.pickled is None:
            from marksheet.engine.executors import caller

            return caller.try_out(held, plan, stored, chosen)
        return try_out(msgspec.structs.replace(plan, pickled=held and held.pickled), stored, chosen)
    with context.db.read() as tx:
        connection = judges.connection_of(tx, plan.definition)
    _allow_calls(context, len(chosen) * plan.definition.repeats * (2 if plan.definition.pairwise else 1))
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
    shape = signature_of(plan.definition, known_names(plan.mapping, plan.fields))
    columns, _, errors = resolve(rows, plan.mapping, mapped_inputs(shape), plan.fields)
    return [{} if n in errors else {name: column[n] for name, column in columns.items()} for n in range(len(rows))]


def rows_for(context: Context, request: Preview) -> tuple[Plan, Rows]:
    plan, stored, chosen = _prepared(context, request)
    return plan, Rows.of(stored).take(chosen)


def _prepared(context: Context, request: Preview) -> tuple[Plan, list[StoredBlock], Indexes]:
    with context.db.read() as tx:
        plan, dataset = _plan(tx, context, request)
        stored, fields = _given(request) if request.objects is not None else _stored(tx, request, dataset)
    words = {} if isinstance(request.evaluator, int) else request.evaluator.words
    mapping = checked_mapping(plan.definition, request.mapping or plan.mapping, fields, words)
    rows = Rows.of(stored)
    chosen = (
        selections.indexes(rows, request.selection)[: request.selection.rows]
        if request.objects is None
        else np.arange(len(rows))
    )
    return msgspec.structs.replace(plan, mapping=mapping, fields=fields), stored, chosen


def _plan(tx: Tx, context: Context, request: Preview) -> tuple[Plan, str | int | None]:
    spec, dataset = request.evaluator, request.dataset
    if isinstance(spec, int):
        link = links.get(tx, spec)
        used, definition = definitions.version(tx, link.evaluator, request.version_name)
        mapping, output, dataset = link.mapping, link.output, dataset or link.dataset_id
    elif isinstance(spec.definition, Builtin | Shared):
        evaluator = definitions.obtain(tx, context, spec)
        definitions.check_output(spec.output, evaluator)
        used, definition = definitions.version(tx, evaluator, request.version_name)
        mapping, output = spec.mapping, spec.output or evaluator.output
    else:
        used, definition, mapping, output = None, spec.definition, spec.mapping, spec.output or OutputConfig()
        definitions.checked_schema(spec.definition)
        definitions.check_output(spec.output)
        definitions.check_labels(definition, output)
    return Plan(definition, mapping, output, {}, definitions.confinement(context, used)), dataset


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
