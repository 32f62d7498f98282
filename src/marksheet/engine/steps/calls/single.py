"""One question that is about no single row, through the cache and under the caps like any other."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from marksheet.evaluators.dialogue import Question
from marksheet.llm.budget import Budget
from marksheet.llm.cache import Cache
from marksheet.llm.calls import Call, Ending, Reader
from marksheet.llm.client import Client
from marksheet.llm.completions import Request
from marksheet.llm.ledger import Account, Ledger
from marksheet.llm.outlook import Outlook
from marksheet.llm.scheduler import scheduler_for, start
from marksheet.model import limits
from marksheet.model.errors import InvalidInput, RowError
from marksheet.model.judges import Connection, Spending, Usage
from marksheet.store import calls
from marksheet.store.database import Database

_WATCH_SECONDS = 0.05
# A request to a server waits for the answer, and must end before its client gives up.
_PATIENCE_SECONDS = 400.0


def ask(
    db: Database,
    payer: calls.Payer,
    connection: Connection,
    question: Question,
    spending: Spending,
    cancelled: Callable[[], bool],
) -> tuple[Any, str]:
    """The answer, and the key in the ledger of what it used. Raises InvalidInput if there is no answer."""
    form, interrupted = question.form, threading.Event()
    request = Request(payer.model, question.messages, {}, form.schema, form.tools, False)
    cache = Cache(db, connection, request, form.answer)
    key = cache.key(question.messages, question.repeat)
    call = Call(request, Reader(form.read, form.label), 0, "", key, cache.find([key]).get(key))

    async def asking() -> tuple[Any, str]:
        ledger = Ledger(db, Account(Budget(spending, Usage())), payer, remembers=True)
        async with scheduler_for(connection) as scheduler:
            client = Client[Any](scheduler, ledger, limits.JUDGE_SECONDS, Usage(), Outlook(Usage()), spending.cache)
            clock, task = asyncio.get_running_loop().time, asyncio.create_task(client.ask(call))
            deadline = clock() + _PATIENCE_SECONDS
            while not (await asyncio.wait([task], timeout=_WATCH_SECONDS))[0]:
                if interrupted.is_set() or cancelled():
                    client.end(Ending("It was cancelled.", "cancelled"), abandon=True)
                elif clock() > deadline:
                    client.end(Ending(f"It got no answer in {_PATIENCE_SECONDS:g} s."), abandon=True)
            await client.commit()
        if isinstance(answer := task.result(), RowError):
            raise InvalidInput(answer.message)
        if answer is None:
            assert client.ending
            is_capped = client.ending.status == "capped"
            raise InvalidInput("The call does not fit under the cap. Raise it." if is_capped else client.ending.reason)
        return answer, ledger.key

    work = start(asking())
    try:
        return work.result()
    finally:
        # After Ctrl-C, the call is given up and counted.
        interrupted.set()
        work.exception()
