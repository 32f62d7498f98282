"""What makes two requests the same, so that an answer is paid for once."""

import hashlib
from collections.abc import Sequence
from typing import Generic, TypeVar

import msgspec

from marksheet.llm.completions import Request
from marksheet.llm.protocols.provider import endpoint
from marksheet.model.evaluators import Message
from marksheet.model.judges import Connection, Verdict
from marksheet.store import calls
from marksheet.store.database import Database

T = TypeVar("T")

_encode = msgspec.json.Encoder(order="sorted").encode


class Cache(Generic[T]):
    """The answers to requests that differ from `template` only in their messages. Without a database it is empty.

    Stored keys are made of these parts in this order, so a change here would make users pay again.
    """

    def __init__(self, db: Database | None, connection: Connection, template: Request, answer: type[T]) -> None:
        self._db, self._answer = db, answer
        parts = [connection.protocol, endpoint(connection), template.model, template.parameters, template.schema]
        self._settings = _encode([*parts, template.tools] if template.tools else parts)
        # A generation may ask just what a judge did, and keeps another sort of answer.
        self._settings += b"" if answer is Verdict else answer.__name__.encode()

    def key(self, messages: tuple[Message, ...], repeat: int | str) -> str:
        return hashlib.sha256(self._settings + _encode([messages, repeat])).hexdigest()[:40]

    def find(self, keys: Sequence[str]) -> dict[str, T]:
        if self._db is None or not keys:
            return {}
        with self._db.read() as tx:
            return {key: msgspec.convert(found, self._answer) for key, found in calls.cached(tx, keys).items()}
