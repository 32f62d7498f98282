"""A step that calls a model, on a few rows, outside the cache. Only what its calls used is recorded."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import structs

from marksheet.datasets import pieces
from marksheet.datasets.rows import Rows
from marksheet.engine.steps.calls.items import Asking
from marksheet.engine.steps.calls.session import Session
from marksheet.evaluators.scorer import Plan
from marksheet.llm.calls import Ending
from marksheet.llm.client import Client
from marksheet.llm.ledger import Account, Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import scheduler_for, start
from marksheet.model import limits
from marksheet.model.judges import Connection, Trace, Usage
from marksheet.model.runs import Result
from marksheet.store.calls import Payer
from marksheet.store.database import Database


class Tried(NamedTuple):
    """`gave_up` is the reason, if the preview ran out of patience or was cancelled."""

    results: list[Result]
    gave_up: str | None
    # Each row's outcome, where it got that far.
    outcomes: list[Any]


class _Itemized(Ledger):
    """A ledger that also keeps each row's cost, which is None if a reply's price is unknown."""

    def __init__(self, db: Database, payer: Payer) -> None:
        super().__init__(db, Account(), payer)
        self.costs: dict[int, float | None] = {}

    def _write(self, usage: Usage, traces: list[Trace], answers: dict[str, Any]) -> Usage | None:
        for trace in traces:
            if trace.reply is not None or trace.input_tokens is not None:
                before = self.costs.get(trace.position, 0.0)
                self.costs[trace.position] = None if before is None or trace.cost is None else before + trace.cost
        return super()._write(usage, traces, answers)


def try_out(
    db: Database, user_id: int | None, connection: Connection, plan: Plan, rows: Rows, cancelled: Callable[[], bool]
) -> Tried:
    interrupted = threading.Event()
    ledger = _Itemized(db, Payer((asking := Asking(None, connection, plan)).start.model, user_id))
    work = start(_call(ledger, asking, rows, lambda: interrupted.is_set() or cancelled()))
    try:
        return work.result()
    finally:
        # After Ctrl-C, the calls are given up and counted.
        interrupted.set()
        work.exception()


def _by_position(tables: list[pa.Table]) -> dict[int, list[Result]]:
    """Each row's result in each series."""
    if not tables:
        return {}
    records = pieces.all_records(table := pieces.joined(tables))
    width = len(records) // len(table)
    return {position: records[n * width : (n + 1) * width] for n, position in enumerate(table["position"].to_pylist())}


async def _call(ledger: _Itemized, asking: Asking, rows: Rows, cancelled: Callable[[], bool]) -> Tried:
    patience, tables = min(asking.start.seconds, limits.PREVIEW_SECONDS), list[pa.Table]()
    usage, replies, replied_at = ledger.usage, 0, 0.0

    def watch() -> None:
        nonlocal replies, replied_at
        if usage.calls > replies:
            replies, replied_at = usage.calls, time.monotonic()
        if cancelled():
            client.end(Ending("The preview was cancelled.", "cancelled"), abandon=True)
        elif time.monotonic() - replied_at > patience:
            advice = usage.last_failure or "Check the connection's server. A run waits longer."
            client.end(Ending(f"The preview got no reply for {patience:g} s. {advice}", "cancelled"), abandon=True)

    async with scheduler_for(asking.connection) as scheduler:
        calls = asking.start
        client = Client[Any](scheduler, ledger, calls.seconds, Usage(), Outlook(Usage()), False, calls.embeds)
        replied_at = time.monotonic()
        items = list(asking.items([(rows, np.arange(len(rows)))]))
        await Session(client, asking, Usage(), tables.append).run(iter(items), watch)
    outcomes = [item.outcome for some in items for item in some]
    reason = client.ending.reason if client.ending else None
    found, results = _by_position(tables), []
    for position, id_ in enumerate(rows.ids):
        # A row's cost is given once, so that costs add up.
        first, *others = found.get(position) or [Result(id_, None, None, None, reason)]
        results.append(structs.replace(first, cost=ledger.costs.get(position, 0.0)))
        results += [structs.replace(each, cost=0.0) for each in others]
    return Tried(results, reason if client.ending and client.ending.status == "cancelled" else None, outcomes)
