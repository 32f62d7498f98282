"""Starts a judge on the rows of an execution, or of a preview."""

import operator
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

import numpy as np
from msgspec.structs import astuple

from marksheet.datasets.arrays import Indexes
from marksheet.datasets.rows import Rows
from marksheet.engine.runs.recorder import Recorder
from marksheet.engine.steps.judge.cache import Item, prepared
from marksheet.engine.steps.judge.session import Report, Session
from marksheet.evaluators.judge.prompt import Prompt
from marksheet.evaluators.scorer import Plan
from marksheet.llm.budget import Budget
from marksheet.llm.scheduler import start
from marksheet.model.judges import Connection, Spending, Usage
from marksheet.model.runs import Execution, Result
from marksheet.store import judges
from marksheet.store.database import Database

Batches = Iterable[tuple[Rows, Indexes]]


class JudgeJob:
    def __init__(
        self,
        db: Database,
        execution: Execution,
        plan: Plan,
        batches: Batches,
        cache: bool,
        budget: Budget,
        recorder: Recorder,
    ) -> None:
        self._id, self._recorder, prompt = execution.id, recorder, Prompt(plan)
        self._usage = execution.usage or Usage()
        with db.read() as tx:
            connection = judges.connection_of(tx, prompt.judge)
        self._session = Session(connection, prompt, budget, cache, execution.summary.scored > 0, self._deliver)
        self.future: Future[None] = start(self._run(prepared(db if cache else None, connection, prompt, batches)))

    async def _run(self, items: Iterator[list[Item]]) -> None:
        if reason := await self._session.run(items):
            self._recorder.fail(self._id, reason)

    def _deliver(self, report: Report) -> bool:
        if report.rows or report.traces:
            traces = judges.trace_table(report.traces) if report.traces else None
            self._usage = Usage(*map(operator.add, astuple(self._usage), astuple(report.usage)))
            self._recorder.add(self._id, [report.table()], traces, self._usage, report.verdicts)
        return self._id in self._recorder.running

    def close(self) -> None:
        """Give up the calls in flight, and hand on what has been answered."""
        self._session.halt.set()
        self.future.result()


def try_out(connection: Connection, plan: Plan, rows: Rows) -> list[Result]:
    """Judge a few rows, without the cache, and record nothing."""
    reports: list[Report] = []
    prompt = Prompt(plan)

    def keep(report: Report) -> bool:
        reports.append(report)
        return True

    session = Session(connection, prompt, Budget(Spending(), []), False, False, keep)
    reason = start(session.run(prepared(None, connection, prompt, [(rows, np.arange(len(rows)))]))).result()
    found = {row.pop("position"): Result(**row) for report in reports for row in report.table().to_pylist()}
    return [found.get(position) or Result(id_, None, None, None, reason) for position, id_ in enumerate(rows.ids)]
