"""Scores a few rows by the same batch function as a run, and records nothing."""

from contextlib import closing

import numpy as np
import pyarrow as pa

from marksheet.datasets import pieces
from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows, StoredBlock
from marksheet.engine.processes.children import Children
from marksheet.engine.processes.supervisor import Assignment, run_assignment
from marksheet.engine.runs.batching import batching_of
from marksheet.engine.steps.score import Step
from marksheet.evaluators.scorer import Plan
from marksheet.model.runs import Result
from marksheet.model.work import WorkOptions
from marksheet.store.reading import in_order


def scored(plan: Plan, blocks: list[StoredBlock], rows: Indexes, options: WorkOptions) -> pa.Table | str:
    """The rows' results in order, or else why the evaluator cannot work at all."""
    step, waiting, tables = Step(0, plan, None, batching_of(plan)), np.arange(len(rows)), []
    with closing(Children(allow_unconfined=options.allow_unconfined)) as children:
        while len(waiting):
            job = step.job(rows[waiting], waiting, "together" if step.whole else "rows")
            (done,) = run_assignment(Assignment(blocks, [job]), children)
            if done.broken:
                return done.broken
            tables += done.tables
            waiting = np.setdiff1d(waiting, done.positions)
    return in_order(pieces.joined(tables))


def try_out(plan: Plan, blocks: list[StoredBlock], rows: Indexes, options: WorkOptions) -> list[Result]:
    if isinstance(found := scored(plan, blocks, rows, options), str):
        return [Result(id_, None, None, None, found) for id_ in Rows.of(blocks).take(rows).ids]
    return pieces.all_records(found)
