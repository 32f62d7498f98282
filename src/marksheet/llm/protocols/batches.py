"""The batch APIs of both protocols, through their official SDKs, in terms that are the same for both."""

import asyncio
import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from marksheet.llm.completions import Request
from marksheet.llm.failures import Failure, FailureKind, classify
from marksheet.llm.protocols.provider import Provider
from marksheet.model.judges import Connection

_SECONDS, _TRANSFER_SECONDS = 60, 1_800
# What a refusal is classified against when it is about no one call.
_NO_REQUEST = Request("", (), {})
_ADDED_HEADERS = ("authorization", "x-stainless-retry-count", "x-stainless-read-timeout", "x-stainless-timeout")
_ANTHROPIC_STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class BatchError(Exception):
    """`status` is None where the provider gave no answer that could be read."""

    def __init__(self, failure: Failure, status: int | None = None) -> None:
        super().__init__(failure.message)
        self.failure, self.status = failure, status

    @property
    def did_nothing(self) -> bool:
        return self.failure.kind is FailureKind.UNREACHABLE or (self.status or 500) in set(range(400, 500)) - {408, 409}


class Remote(NamedTuple):
    """A batch as its provider tells of it. `results` are the paths of its lines, once it has `ended`.

    `rejected` says why it was refused whole, and it was `crowded` out if the account's queue had no room for it.
    """

    id: str
    created: float
    calls: int
    ended: bool
    cancelled: bool
    results: tuple[str, ...]
    token: str | None = None
    rejected: str | None = None
    crowded: bool = False


class Line(NamedTuple):
    """What an ordinary call would have got over HTTP."""

    status: int
    body: str


class BatchApi(Provider, ABC):
    BATCHES: str
    AFTER: str
    MOST_CALLS: int
    MOST_BYTES: int
    # Whether a batch carries a token of ours. Otherwise only its results tell whose it is.
    NAMED: bool
    CLIENT: str

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._sdk = sdk = import_module(connection.protocol)
        # A redirect could take the key to another host.
        http = sdk.DefaultAioHttpClient(follow_redirects=False)
        self._client = getattr(sdk, self.CLIENT)(
            api_key="none", base_url=str(self._base), max_retries=0, timeout=None, http_client=http
        )
        # The headers are those of an ordinary call. The SDK's own describe this machine, or are for its own connection.
        theirs = {name.lower() for name in [*self._client.default_headers, *_ADDED_HEADERS]} - {"content-type"}
        self._options: dict[str, Any] = {"headers": dict.fromkeys(theirs, sdk.Omit()) | self._headers}

    @abstractmethod
    def entry(self, custom_id: str, request: Request) -> bytes: ...

    @abstractmethod
    async def order(self, token: str, entries: Sequence[bytes]) -> bytes:
        """The body that creates a batch. Making it costs nothing."""

    @abstractmethod
    def _remote(self, document: Mapping[str, Any]) -> Remote: ...

    @abstractmethod
    def _line(self, document: Mapping[str, Any]) -> tuple[int, Any] | None: ...

    async def create(self, order: bytes) -> str:
        async with self._exchange(_TRANSFER_SECONDS):
            return self._remote(json.loads(await self._post(self.BATCHES, order))).id

    async def cancel(self, id_: str) -> None:
        async with self._exchange():
            await self._post(f"{self.BATCHES}/{id_}/cancel", b"{}")

    async def look(self, id_: str) -> Remote:
        async with self._exchange():
            return self._remote(json.loads(await self._get(f"{self.BATCHES}/{id_}")))

    async def since(self, moment: float) -> list[Remote]:
        """The account's batches, newest first, back to that moment or further."""
        found: list[Remote] = []
        while True:
            after = {self.AFTER: found[-1].id} if found else {}
            async with self._exchange():
                page = json.loads(await self._get(self.BATCHES, limit=100, **after))
                found += map(self._remote, page["data"])
                if not page["data"] or not page["has_more"] or found[-1].created < moment:
                    return found

    async def lines(self, batch: Remote) -> dict[str, Line | None]:
        """By custom id. None is for a call that expired or was cancelled."""
        found: dict[str, Line | None] = {}
        for path in batch.results:
            async with self._exchange(_TRANSFER_SECONDS):
                found |= await asyncio.to_thread(dict, self._lines(await self._get(path)))
        return found

    def _lines(self, content: bytes) -> Iterator[tuple[str, Line | None]]:
        for text in filter(bytes.strip, content.split(b"\n")):
            document = json.loads(self._scrubbed(text.decode(errors="replace")))
            line = self._line(document)
            yield document["custom_id"], Line(line[0], json.dumps(line[1])) if line else None

    async def _get(self, path: str, **params: Any) -> bytes:
        return bytes(await self._client.get(path, cast_to=bytes, options=self._options | {"params": params}))

    async def _post(self, path: str, content: bytes) -> bytes:
        # Older SDKs take bytes as `body`, which newer ones deprecate.
        name = "content" if "content" in inspect.signature(self._client.post).parameters else "body"
        return bytes(await self._client.post(path, cast_to=bytes, options=self._options, **{name: content}))

    async def close(self) -> None:
        await self._client.close()

    @asynccontextmanager
    async def _exchange(self, seconds: float = _SECONDS) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except self._sdk.APIStatusError as error:
            body = self._scrubbed(error.response.text)
            failure = classify(error.status_code, error.response.headers, body, _NO_REQUEST, None)
            raise BatchError(failure, error.status_code) from None
        except TimeoutError:
            message = f"The connection {self._connection.name!r} failed: it did not answer in {seconds:g} s."
            raise BatchError(Failure(FailureKind.PASSING, message)) from None
        except (self._sdk.APIConnectionError, OSError) as error:
            cause: BaseException = error
            while cause.__cause__ and not isinstance(cause, self._http.ClientError):
                cause = cause.__cause__
            raise BatchError(self._broken(cause)) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            message = f"The connection {self._connection.name!r} did not answer as its protocol's batch API does."
            raise BatchError(Failure(FailureKind.FATAL, message)) from None


class OpenAiBatches(BatchApi):
    BATCHES, AFTER, MOST_CALLS, MOST_BYTES, NAMED = "batches", "after", 50_000, 200_000_000, True
    CLIENT, _ENDPOINT = "AsyncOpenAI", "/v1/chat/completions"

    def entry(self, custom_id: str, request: Request) -> bytes:
        body = self._adapter.body(self._connection, request)
        return msgspec.json.encode({"custom_id": custom_id, "method": "POST", "url": self._ENDPOINT, "body": body})

    async def order(self, token: str, entries: Sequence[bytes]) -> bytes:
        async with self._exchange(_TRANSFER_SECONDS):
            file = await self._client.files.create(
                file=(f"marksheet-{token}.jsonl", b"\n".join([*entries, b""])),
                purpose="batch",
                extra_headers=self._options["headers"],
            )
            order = {"input_file_id": file.id, "endpoint": self._ENDPOINT, "completion_window": "24h"}
        return msgspec.json.encode(order | {"metadata": {"marksheet": token}})

    def _remote(self, document: Mapping[str, Any]) -> Remote:
        status, errors = document["status"], (document.get("errors") or {}).get("data") or [{}]
        files = filter(None, (document.get("output_file_id"), document.get("error_file_id")))
        return Remote(
            document["id"],
            document["created_at"],
            (document.get("request_counts") or {}).get("total", 0),
            status in ("completed", "failed", "expired", "cancelled"),
            status in ("cancelling", "cancelled"),
            tuple(f"files/{id_}/content" for id_ in files),
            (document.get("metadata") or {}).get("marksheet"),
            self._scrubbed(errors[0].get("message") or "It gave no reason.") if status == "failed" else None,
            status == "failed" and errors[0].get("code") == "token_limit_exceeded",
        )

    def _line(self, document: Mapping[str, Any]) -> tuple[int, Any] | None:
        if response := document.get("response"):
            return response["status_code"], response["body"]
        unmade = document["error"].get("code") in ("batch_expired", "batch_cancelled")
        return None if unmade else (200, {"error": document["error"]})


class AnthropicBatches(BatchApi):
    BATCHES, AFTER, MOST_CALLS, MOST_BYTES, NAMED = "v1/messages/batches", "after_id", 100_000, 255_000_000, False
    CLIENT = "AsyncAnthropic"

    def entry(self, custom_id: str, request: Request) -> bytes:
        return msgspec.json.encode({"custom_id": custom_id, "params": self._adapter.body(self._connection, request)})

    async def order(self, token: str, entries: Sequence[bytes]) -> bytes:
        return b'{"requests":[%b]}' % b",".join(entries)

    def _remote(self, document: Mapping[str, Any]) -> Remote:
        return Remote(
            document["id"],
            datetime.fromisoformat(document["created_at"]).timestamp(),
            sum(document["request_counts"].values()),
            document["processing_status"] == "ended",
            bool(document.get("cancel_initiated_at")),
            # Its `results_url` could take the key to another host.
            (f"{self.BATCHES}/{document['id']}/results",),
        )

    def _line(self, document: Mapping[str, Any]) -> tuple[int, Any] | None:
        result = document["result"]
        if result["type"] == "errored":
            return _ANTHROPIC_STATUS.get(result["error"]["error"]["type"], 500), result["error"]
        return (200, result["message"]) if result["type"] == "succeeded" else None


@asynccontextmanager
async def batch_api(connection: Connection) -> AsyncIterator[BatchApi]:
    kind = OpenAiBatches if connection.protocol == "openai" else AnthropicBatches
    api = await asyncio.to_thread(kind, connection)
    try:
        yield api
    finally:
        await api.close()
