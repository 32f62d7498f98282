"""Trying a generation on a few rows, and the run's evaluators on its outputs. Only what the calls used is stored."""

from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import structs

from marksheet.datasets import blocks as block_format
from marksheet.datasets import selection as selections
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.layers import Layer
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.ingest.chaining import carried
from marksheet.evaluators.generation.dialogue import Generating
from marksheet.evaluators.kinds import kind_of
from marksheet.evaluators.kinds.base import CallsModel
from marksheet.evaluators.scorer import Plan
from marksheet.model.attempts import Attempt
from marksheet.model.datasets import Field
from marksheet.model.errors import InvalidInput
from marksheet.model.generation import Generation, Reply
from marksheet.model.runs import Result, RunRequest
from marksheet.service import planning, previews
from marksheet.service.context import Context
from marksheet.service.datasets import numbered_version
from marksheet.store import datasets
from marksheet.store.reading import stored_blocks


def attempt(context: Context, request: RunRequest) -> list[Attempt]:
    plan, task, stored, chosen = _prepared(context, request)
    with context.db.read() as tx:
        version = numbered_version(tx, datasets.get(tx, request.dataset), request.dataset_version)
    # The dataset may have moved on since the plan was made.
    version = structs.replace(version, fields=plan.fields)
    rows, generating = Rows.of(stored).take(chosen), kind_of(task.definition).dialogue(task)
    assert isinstance(generating, Generating)
    # Refused before the first call, so that no output is paid for and then thrown away.
    starts = [kind_of(step.definition).start() for step in (task, *plan.evaluators.values())]
    previews.check_calls(context, len(rows) * sum(s.calls_per_row for s in starts if isinstance(s, CallsModel)))
    called, outcomes = previews.call_model(context, task, rows)
    fields = {n: generating.fields(each) for n, each in enumerate(outcomes) if isinstance(each, Reply)}
    results: list[dict[str, list[Result]]] = [{} for _ in called]
    if fields:
        scored, place = chosen[list(fields)], {rows.ids[n]: n for n in fields}
        names, added = carried(context.db, version, plan.spans, plan.selection, generating.names, fields)
        stored, kinds = _laid_over(stored, names, dict(zip(scored.tolist(), added.values())))
        for name, step in plan.evaluators.items():
            for result in previews.score(context, structs.replace(step, fields=step.fields | kinds), stored, scored):
                results[place[result.id]].setdefault(name, []).append(result)
    return [
        Attempt(own.id, sent.messages, outcomes[n], fields[n][generating.names[0]], None, own.cost, results[n])
        if n in fields
        else Attempt(own.id, sent.messages, None, None, own.error, own.cost, {})
        for n, (own, sent) in enumerate(zip(called, previews.render(task, rows)))
    ]


def _prepared(context: Context, request: RunRequest) -> tuple[planning.RunPlan, Plan, list[StoredBlock], Indexes]:
    if not (request.task and isinstance(request.task.code, Generation)) or request.upload_id is not None:
        raise InvalidInput("Only a generation can be tried, and only on a stored dataset. Start a run instead.")
    plan = planning.plan(context, request)
    assert plan.task
    previews.check_size(size := sum(span.size for span in plan.spans))
    stored = list(stored_blocks(context.db, plan.spans, plan.fields, None))
    return plan, plan.task, stored, selections.indexes(Rows.of(stored), plan.selection)[:size]


def _laid_over(
    stored: list[StoredBlock], names: tuple[str, ...], added: dict[int, dict[str, Any]]
) -> tuple[list[StoredBlock], dict[str, Field]]:
    """The blocks with new fields on the rows of some indexes, and what those fields hold."""
    ends = np.cumsum([0, *(len(Rows.of([block], ())) for block in stored)]).tolist()
    made = [block_format.from_rows([added.get(n, {}) for n in range(*own)]) for own in pairwise(ends)]
    laid = [
        structs.replace(block, layers=(*block.layers, Layer(names, new.narrow, new.wide)))
        for block, new in zip(stored, made)
    ]
    return laid, block_format.merge_fields([new.fields for new in made])
