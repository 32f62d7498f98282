"""Sends the texts of many calls for embeddings in one request, and gives each call its own vector and share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from marksheet.llm.calls import Call
from marksheet.llm.completions import Completion, Finish, Tokens
from marksheet.llm.failures import Failure, FailureKind

# The most in one request. A token is a byte at least, and OpenAI takes 300,000.
TEXTS, BYTES = 64, 100_000
# A request that is not full goes after this long. That decides its size, and nothing else.
_GATHER_SECONDS = 0.05

# With the request's seconds.
Outcome = tuple[Completion | Failure, float]
_Member = tuple[Call[Any], asyncio.Future[Outcome | None]]


@dataclass
class Room:
    """What is taken of one request."""

    texts: int = 0
    size: int = 0

    def take(self, size: int) -> bool:
        """Whether a text of this size fits. The first always does."""
        if self.texts and (self.texts == TEXTS or self.size + size > BYTES):
            return False
        self.texts, self.size = self.texts + 1, self.size + size
        return True


@dataclass
class _Bundle:
    members: list[_Member] = field(default_factory=list)
    room: Room = field(default_factory=Room)
    full: asyncio.Event = field(default_factory=asyncio.Event)


class Bundler:
    """The first call of a bundle sends it. `send` makes one request, and gives None once its client has ended."""

    def __init__(self, send: Callable[[Call[Any]], Awaitable[Outcome | None]]) -> None:
        self._send = send
        self._open: _Bundle | None = None

    async def ask(self, call: Call[Any]) -> Outcome | None:
        size, own = len(call.request.text.encode()), asyncio.Future[Outcome | None]()
        if self._open and self._open.room.take(size):
            self._open.members.append((call, own))
            return await asyncio.shield(own)
        if self._open:
            self._open.full.set()
        bundle = self._open = _Bundle([(call, own)], Room(1, size))
        try:
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(bundle.full.wait(), _GATHER_SECONDS)
            finally:
                if self._open is bundle:
                    self._open = None
            await self._settle(bundle.members)
        finally:
            for _, reply in bundle.members:
                if not reply.done():
                    reply.set_result(None)
        return own.result()

    async def _settle(self, members: list[_Member]) -> None:
        """A request that may have failed over one text is halved, so that the other texts get their vectors."""
        first, messages = members[0][0], tuple(call.request.messages[0] for call, _ in members)
        if (sent := await self._send(first._replace(request=first.request._replace(messages=messages)))) is None:
            return
        outcome, seconds = sent
        if len(members) > 1 and may_be_one_text(outcome):
            await self._settle(members[: len(members) // 2])
            await self._settle(members[len(members) // 2 :])
            return
        for (_, reply), share in zip(members, _shares(outcome, [len(each.content) + 1 for each in messages])):
            reply.set_result((share, seconds))


def may_be_one_text(outcome: Completion | Failure) -> bool:
    if isinstance(outcome, Completion):
        return outcome.finish is Finish.PROMPT_CUT
    return outcome.kind in (FailureKind.ROW, FailureKind.DOUBTFUL)


def _shares(outcome: Completion | Failure, lengths: list[int]) -> Iterator[Completion | Failure]:
    """A provider counts only the whole request, so the traces divide its tokens and cost by the texts' lengths."""
    whole, tokens = sum(lengths), outcome.tokens
    for index, (start, end) in enumerate(pairwise([0, *accumulate(lengths)])):
        own = tokens and Tokens(tokens.input * end // whole - tokens.input * start // whole, 0)
        share = outcome._replace(tokens=own, cost=outcome.cost and outcome.cost * (end - start) / whole)
        if isinstance(share, Completion) and share.vectors:
            said = f"A vector, which is number {index + 1} of the {len(lengths)} in its request."
            share = share._replace(text=share.vectors[index], vectors=(), raw=said)
        yield share
