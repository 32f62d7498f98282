"""A watch's calls to a model: through the cache, and within what is left of the day's budget."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from marksheet.datasets.rows import Rows
from marksheet.engine.steps.calls.items import Asking
from marksheet.engine.steps.calls.session import Session
from marksheet.evaluators.scorer import Plan
from marksheet.llm.budget import Budget
from marksheet.llm.calls import Ending
from marksheet.llm.client import Client
from marksheet.llm.ledger import Account, Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import scheduler_for, start
from marksheet.model.judges import Connection, Spending, Trace, Usage
from marksheet.model.watches import WatchSettings
from marksheet.store import watch_work
from marksheet.store.calls import Payer
from marksheet.store.database import Database

_HOUR, _DAY = 3_600, 86_400


def allowance(
    settings: WatchSettings, spent: Mapping[int, Usage], judges: Sequence[int], link_id: int, moment: datetime
) -> Spending:
    """What one of the `judges` may spend now. They have equal shares, and no two can be given the same part.

    The budget comes free evenly through the day, an hour ahead, so that the morning's rows cannot use it all.
    """
    moment = moment.astimezone(UTC)
    free = min(1.0, (moment.timestamp() % _DAY + _HOUR) / _DAY)

    def left(budget: float, used: dict[int, float]) -> float:
        due = {each: max(budget * free / len(judges) - used.get(each, 0), 0) for each in judges}
        # A judge that was there before another came, or that has gone, may have spent more than a share.
        together = max(budget * free - sum(used.values()), 0)
        return due[link_id] and due[link_id] * min(1, together / sum(due.values()))

    cost, calls = settings.daily_cost, settings.daily_calls
    return Spending(
        max_cost=cost and left(cost, {each: usage.billable_cost for each, usage in spent.items()}),
        max_calls=calls and int(left(calls, {each: usage.billable_calls for each, usage in spent.items()}) + 1e-9),
    )


class DayLedger(Ledger):
    """Adds to a link's entry for the day."""

    def __init__(self, db: Database, lease: watch_work.Lease, day: date, payer: Payer, caps: Spending) -> None:
        super().__init__(db, Account(Budget(caps, Usage())), payer)
        self._lease, self._day, self._counted = lease, day, Usage()

    def _write(self, usage: Usage, traces: list[Trace], answers: dict[str, Any]) -> None:
        def write() -> None:
            with self._db.append() as tx:
                watch_work.spend(tx, self._lease, self._day, self.payer, usage.minus(self._counted), answers)

        self._db.patiently(write)
        self._counted = usage


class Asked(NamedTuple):
    tables: list[pa.Table]
    ending: Ending | None


def ask(
    db: Database, ledger: Ledger, connection: Connection, plan: Plan, rows: Rows, unwanted: Callable[[], bool]
) -> Asked:
    asking, tables = Asking(db, connection, plan), list[pa.Table]()

    async def work() -> Ending | None:
        def watch() -> None:
            if unwanted():
                client.end(Ending("It was stopped.", "cancelled"), abandon=True)

        async with scheduler_for(connection) as scheduler:
            calls = asking.start
            client = Client[Any](scheduler, ledger, calls.seconds, Usage(), Outlook(Usage()), True, calls.embeds)
            items = asking.items([(rows, np.arange(len(rows)))])
            await Session(client, asking, Usage(), tables.append).run(items, watch)
        return client.ending

    return Asked(tables, start(work()).result())
