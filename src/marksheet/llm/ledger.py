"""The record of calls: their usage, traces and answers. They are paid for, so it is written without a lease."""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import structs

from marksheet.llm.advance import Advance
from marksheet.llm.budget import Budget
from marksheet.llm.calls import Call
from marksheet.llm.completions import Completion
from marksheet.llm.failures import Failure
from marksheet.model.judges import Spending, Trace, Usage
from marksheet.store import calls, runs
from marksheet.store.database import Database, Tx

R = TypeVar("R")


@dataclass
class Account:
    """What the clients of a run and its variants share in a process, also one that hears out its calls after a cancel.

    `recent` holds the calls in flight and the last answers, by cache key. `stored` is their usage in the store.
    """

    budget: Budget = field(default_factory=lambda: Budget(Spending(), Usage()))
    stored: Usage | None = None
    recent: OrderedDict[str, asyncio.Future[Any]] = field(default_factory=OrderedDict)
    storing: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0


_accounts: dict[tuple[Database, int], Account] = {}


@asynccontextmanager
async def account_of(db: Database, run_id: int) -> AsyncIterator[Account]:
    def spent() -> Usage:
        with db.read() as tx:
            return calls.of_run(tx, run_id)

    def shared() -> tuple[int, Spending]:
        """The caps are read afresh, since resuming another variant may have changed them."""
        with db.read() as tx:
            run = runs.get(tx, run_id)
        return run.group_id or run.id, run.spending

    group_id, caps = await asyncio.to_thread(shared)
    key = db, group_id
    account = _accounts.setdefault(key, Account())
    account.users += 1
    try:
        async with account.storing:
            if account.stored is None:
                account.stored = await asyncio.to_thread(spent)
                account.budget = Budget(caps, account.stored)
        account.budget.caps = caps
        yield account
    finally:
        account.users -= 1
        if not account.users:
            del _accounts[key]


class Ledger:
    """One client's record. `usage` is all that it has used; `traces` and `answers` are those not yet stored.

    Without an execution its answers are cached only if it `remembers`.
    """

    def __init__(self, db: Database, account: Account, payer: calls.Payer, remembers: bool = False) -> None:
        self._remembers = remembers
        self._db, self.account, self.payer = db, account, payer
        self.key = secrets.token_hex(12)
        self.usage, self._stored = Usage(), Usage()
        self.traces: list[Trace] = []
        self.answers: dict[str, Any] = {}
        self.advance = Advance()
        self._next: asyncio.Task[None] | None = None

    def trace(
        self,
        call: Call[Any],
        reply: str | None = None,
        label: str | None = None,
        error: str | None = None,
        paid: Completion | Failure | None = None,
        seconds: float | None = None,
    ) -> None:
        prompt, output = paid.tokens[:2] if paid and paid.tokens else (None, None)
        cost = paid.cost if paid else None
        self.traces.append(
            Trace(call.position, call.id, call.request.messages, reply, label, error, prompt, output, cost, seconds)
        )

    async def commit_soon(self) -> None:
        """Wait for a commit that begins after this. All who wait meanwhile share it."""
        self._next = self._next or asyncio.create_task(self.commit())
        await asyncio.shield(self._next)

    async def commit(self) -> None:
        account = self.account
        async with account.storing:
            if self._next is asyncio.current_task():
                self._next = None
            unsettled, cost = self.advance.to_store(account.budget)
            usage = structs.replace(self.usage, unsettled=unsettled, unsettled_cost=cost)
            if usage == self._stored and not self.traces:
                self.advance.stored()
                return
            traces, answers = self.traces, self.answers
            self.traces, self.answers = [], {}
            total = await asyncio.to_thread(self._write, usage, traces, answers)
            self.advance.stored()
            if total is not None and account.stored is not None:
                # Another process may be spending too, if the run was cancelled in one and resumed in the other.
                elsewhere = total.minus(account.stored).minus(usage.minus(self._stored))
                account.budget.charge(elsewhere.billable_calls, elsewhere.billable_cost)
                account.stored = total
            self._stored = usage

    async def write_apart(self, change: Callable[[Tx], R]) -> R:
        """Commit a change that may record usage under another key, as a batch has. The budget is charged for it."""

        def write() -> tuple[R, Usage | None]:
            with self._db.append() as tx:
                # The step's row is locked first, as by every writer of its usage.
                calls.record(tx, self.key, self.payer, self._stored, None)
                return change(tx), calls.record(tx, self.key, self.payer, self._stored, None)

        account = self.account
        async with account.storing:
            result, total = await asyncio.to_thread(self._db.patiently, write)
            if total is not None and account.stored is not None:
                added = total.minus(account.stored)
                account.budget.charge(added.billable_calls, added.billable_cost)
                account.stored = total
        return result

    def _write(self, usage: Usage, traces: list[Trace], answers: dict[str, Any]) -> Usage | None:
        # A preview leaves nothing but its usage.
        kept = self.payer.execution_id is not None
        traced = calls.trace_piece(traces) if traces and kept else None

        def write() -> Usage | None:
            with self._db.append() as tx:
                calls.remember(tx, answers if kept or self._remembers else {})
                return calls.record(tx, self.key, self.payer, usage, traced)

        return self._db.patiently(write)
