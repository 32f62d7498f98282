"""Takes one batch to its provider and brings its results back, so that it is sent once and counted once.

A batch is stored before it is sent, with what it may cost. Its entry in the ledger is under its own token, and is
replaced by what it did cost. Its results stay with the provider, and are read again if a step stops halfway.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from marksheet.llm import prices
from marksheet.llm.failures import FailureKind
from marksheet.llm.ledger import Ledger
from marksheet.llm.protocols.batches import BatchApi, BatchError, Line, Remote, batch_api
from marksheet.llm.protocols.reading import billed
from marksheet.model.errors import MarksheetError
from marksheet.model.judges import Connection, Usage
from marksheet.store import batches, calls, judges
from marksheet.store.batches import Batch
from marksheet.store.database import Database, Tx

R = TypeVar("R")

FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
# At the longest pause, this is a quarter of an hour.
_MOST_TRIES = 20
_LOOKS = 4
# How far back a batch is looked for, beyond the time of its sending, since the two clocks may differ.
_CLOCK_SECONDS = 2 * 86_400
_PASSING = FailureKind.THROTTLED, FailureKind.PASSING, FailureKind.UNREACHABLE


class Stop(Exception):
    """The step cannot go on, for this reason."""


class Superseded(Exception):
    """The step was cancelled, or another worker has it."""


class Returned(NamedTuple):
    """`lines` are by key. There is no `remote` for a batch that is given up for lost."""

    remote: Remote | None
    lines: dict[str, Line]


def custom_id(token: str, key: str) -> str:
    return f"{token}-{key}"


def new_token() -> str:
    return secrets.token_hex(10)


def _pause(tries: int) -> float:
    return min(FIRST_PAUSE * 1.5 ** min(tries, 30), _LONGEST_PAUSE)


async def _patiently(exchange: Callable[[], Awaitable[R]]) -> R:
    """For an exchange that is safe to repeat."""
    for tries in range(_MOST_TRIES):
        try:
            return await exchange()
        except BatchError as error:
            if error.failure.kind not in _PASSING:
                raise
            await asyncio.sleep(_pause(tries))
    return await exchange()


class Courier:
    """`last_known` is the id of the step's newest batch."""

    def __init__(self, db: Database, api: BatchApi, connection: Connection, ledger: Ledger, last_known: int) -> None:
        assert ledger.payer.execution_id is not None
        self._db, self._api, self._connection, self._ledger = db, api, connection, ledger
        self._step, self._last_known = ledger.payer.execution_id, last_known

    async def _write(self, change: Callable[[Tx], R]) -> R:
        return await self._ledger.write_apart(change)

    def _record(self, tx: Tx, batch: Batch, usage: Usage) -> None:
        calls.record(tx, batch.token, self._ledger.payer, usage, None)

    async def prepare(self, token: str, entries: Sequence[bytes]) -> bytes:
        return await _patiently(lambda: self._api.order(token, entries))

    async def intend(self, token: str, positions: dict[str, int], cost: float) -> Batch:
        def store(tx: Tx) -> Batch:
            model = self._ledger.payer.model
            if not (batch := batches.intend(tx, self._step, self._last_known, token, model, positions, cost)):
                raise Superseded
            self._record(tx, batch, Usage(batched=len(positions), presumed_cost=cost))
            return batch

        # A kill while the batch is being sent must not lose the call that checked the settings.
        await self._ledger.commit()
        batch = await self._write(store)
        self._last_known = batch.id
        return batch

    async def send(self, batch: Batch, order: bytes) -> Batch:
        """Without a clear answer it is not sent again, and comes back without an id."""
        try:
            provider_id = await self._api.create(order)
        except BatchError as error:
            if not error.did_nothing:
                return batch
            await self._write(partial(self._write_off, batch, Usage()))
            raise
        await self._write(lambda tx: batches.identify(tx, batch.id, provider_id))
        batch = batch._replace(provider_id=provider_id)
        # A cancel that came meanwhile had no id to go by.
        if await self._write(lambda tx: batches.is_cancelled(tx, self._step)):
            await cancel(self._db, batch)
        return batch

    def _write_off(self, batch: Batch, usage: Usage, tx: Tx) -> None:
        if batches.mark(tx, batch.id, "counted") != "counted":
            self._record(tx, batch, usage)
        batches.drop(tx, batch.id)

    async def collect(self, batch: Batch) -> Returned:
        """Wait for a batch of this step to end, and put it in the ledger."""
        try:
            provider_id = batch.provider_id or await self._find(batch)
            returned = await self.read(batch, provider_id) if provider_id else None
        except BatchError as error:
            if error.status != 404 or not batch.provider_id:
                raise
            returned = None
        if returned is None:
            return await self._missing(batch)
        usage = await asyncio.to_thread(self._usage, batch, returned.lines)

        def count(tx: Tx) -> None:
            if batches.mark(tx, batch.id, "counted") != "counted":
                self._record(tx, batch, usage)

        await self._write(count)
        return returned

    async def read(self, batch: Batch, provider_id: str) -> Returned:
        """Wait for a batch to end. Only lines that name it are taken."""
        remote, lines = await self._ended(provider_id)
        return Returned(remote, {key: line for key in batch.calls if (line := lines.get(custom_id(batch.token, key)))})

    async def _ended(self, provider_id: str) -> tuple[Remote, dict[str, Line | None]]:
        looks = 0
        while not (remote := await _patiently(lambda: self._api.look(provider_id))).ended:
            await asyncio.sleep(_pause(looks))
            looks += 1
        return remote, await _patiently(lambda: self._api.lines(remote))

    async def _find(self, batch: Batch) -> str | None:
        """The id of a batch that may have been accepted. Only its token is proof, on it or on its results."""
        for looks in range(_LOOKS):
            await asyncio.sleep(_pause(looks) if looks else 0)
            listed = await _patiently(lambda: self._api.since(batch.created_at.timestamp() - _CLOCK_SECONDS))
            others = await self._write(batches.provider_ids)
            for remote in listed:
                if remote.token == batch.token or (remote.id not in others and await self._holds(remote, batch)):
                    await self._write(partial(batches.identify, id_=batch.id, provider_id=remote.id))
                    return remote.id
            # The worker that sent it may have lived to store the id.
            for stored in await self._write(lambda tx: batches.of_step(tx, self._step)):
                if stored.id == batch.id and stored.provider_id:
                    return stored.provider_id
        return None

    async def _holds(self, remote: Remote, batch: Batch) -> bool:
        if self._api.NAMED or remote.calls != len(batch.calls):
            return False
        try:
            return custom_id(batch.token, next(iter(batch.calls))) in (await self._ended(remote.id))[1]
        except BatchError as error:
            if error.status != 404:
                raise
            return False

    async def _missing(self, batch: Batch) -> Returned:
        """It is sent anew only by a resume that comes after its loss was reported. It may have been billed."""
        if batch.missed:
            lost = Usage(unanswered=len(batch.calls), presumed_cost=batch.presumed_cost)
            await self._write(partial(self._write_off, batch, lost))
            return Returned(None, {})
        await self._write(lambda tx: batches.miss(tx, batch.id))
        what = (
            f"The provider has no batch {batch.provider_id}, or no longer its results."
            if batch.provider_id
            else f"A batch of {len(batch.calls):,} calls got no answer when it was sent, at "
            f"{batch.created_at:%Y-%m-%d %H:%M} UTC, and the provider does not list it."
        )
        raise Stop(
            f"{what} Nothing was sent again. Check that the key is of the same account. A resume looks once more, "
            "and sends those calls anew if it is still not there."
        )

    def _usage(self, batch: Batch, lines: Mapping[str, Line]) -> Usage:
        usage = Usage()
        for line in lines.values():
            tokens, cost, replied = billed(self._connection, batch.model, line.body)
            if line.status == 200 and (tokens or replied):
                usage.calls += 1
                usage.input_tokens += tokens.input if tokens else 0
                usage.output_tokens += tokens.output if tokens else 0
                usage.known_cost += (cost or 0.0) * prices.BATCH_SHARE
                if cost is None:
                    usage.unpriced += 1
                    usage.presumed_cost += batch.presumed_cost / len(batch.calls)
        return usage


async def cancel(db: Database, batch: Batch) -> str | None:
    """Ask the provider to stop a batch. If it may go on, returns a sentence that says so."""

    def connection() -> Connection:
        with db.read() as tx:
            return judges.connection_of(tx, batch.model)

    def mark() -> None:
        with db.append() as tx:
            batches.mark(tx, batch.id, "cancelled")

    if batch.provider_id is None:
        return f"A batch of {len(batch.calls):,} calls was being sent, and may go on at the provider."
    goes_on = f"Batch {batch.provider_id} goes on at the provider until a cancel succeeds."
    try:
        async with batch_api(await asyncio.to_thread(connection)) as api:
            if not (remote := await api.look(batch.provider_id)).ended and not remote.cancelled:
                await api.cancel(batch.provider_id)
    except BatchError as error:
        return f"{goes_on} {error.failure.message}"
    except MarksheetError as error:
        return f"{goes_on} {error.message}"
    await asyncio.to_thread(mark)
    return None
