"""One call to a provider, through its protocol's official SDK."""

import asyncio
import errno
import os
from importlib import import_module

import msgspec

from marksheet.llm.completions import Completion, Request
from marksheet.llm.failures import Failure, FailureKind, classify
from marksheet.llm.protocols import ADAPTERS, token_cap
from marksheet.llm.protocols.reading import read
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection
from marksheet.model.remedies import remedy

_PLAIN_HEADERS = ("accept", "content-type")
_PER_CALL_HEADERS = ("x-stainless-retry-count", "x-stainless-read-timeout", "x-stainless-timeout")


def endpoint(connection: Connection) -> str:
    """The connections `openai` and `anthropic` have no URL of their own, and read their SDK's variable."""
    return connection.base_url or os.environ.get(f"{connection.protocol.upper()}_BASE_URL", "")


def key_of(connection: Connection) -> str | None:
    key = os.environ.get(connection.key_variable, "").strip() if connection.key_variable else None
    # A local server behind OPENAI_BASE_URL may need no key.
    if key == "" and (connection.base_url or not endpoint(connection)):
        raise InvalidInput(
            f"The connection {connection.name!r} needs its key in the variable {connection.key_variable}."
        )
    if key and not (key.isascii() and key.isprintable()):
        raise InvalidInput(f"The variable {connection.key_variable} holds characters that no key has. Set it again.")
    return key or None


def why_unreached(error: BaseException | None) -> str | None:
    """Why no connection was made, if none was. The SDKs' own errors call each such failure a timeout."""
    from aiohttp import ClientConnectorError

    while error and not isinstance(error, ClientConnectorError):
        error = error.__cause__
    if not isinstance(error, ClientConnectorError):
        return None
    if error.errno == errno.ECONNREFUSED:
        return f"{error.host}:{error.port} refused to connect. Start the server there, or correct the base URL."
    return str(error)


class Provider:
    """Making one imports its SDK, which takes most of a second."""

    def __init__(self, connection: Connection) -> None:
        adapter = ADAPTERS[connection.protocol]
        self._connection, self._adapter, self._key = connection, adapter, key_of(connection)
        self._sdk = sdk = import_module(adapter.SDK)
        # A redirect could take the key to another host.
        http = sdk.DefaultAioHttpClient(follow_redirects=False)
        # Merging its default headers into each request would take a tenth of a call's time.
        http.headers.clear()
        self._client = getattr(sdk, adapter.CLIENT)(
            api_key=self._key or "none",
            base_url=endpoint(connection) or None,
            max_retries=0,
            timeout=None,
            http_client=http,
        )
        # A whole URL and an encoded body spare the SDK a good part of its work for each call.
        base = self._client.base_url
        self._url = str(base.copy_with(path=base.path + adapter.PATH))
        # The SDKs take an organisation and other headers from the environment. Those are for their own connection.
        needed = *_PLAIN_HEADERS, *adapter.HEADERS
        foreign = [name for name in self._client.default_headers if name.lower() not in needed]
        # They also describe this machine, which is no provider's business.
        about_us = [name for name in foreign if name.startswith("X-Stainless")]
        omitted = [*_PER_CALL_HEADERS, *([*foreign, "Authorization"] if connection.base_url else about_us)]
        name, prefix = adapter.KEY_HEADER
        if not self._key:
            # The SDKs refuse to send a request without a key, unless it leaves out Authorization by name.
            omitted.append("Authorization")
        headers = {other: sdk.Omit() for other in omitted if other.lower() != name.lower()}
        headers |= {name: prefix + self._key if self._key else sdk.Omit(), "Accept-Encoding": "gzip"}
        # An option that is left out has its default copied for each call.
        self._options = {"headers": headers, "params": {}, "max_retries": 0, "timeout": None}

    def _scrubbed(self, text: str) -> str:
        """Some servers quote the key in their answer. A short one is a placeholder, and may be an ordinary word."""
        if not self._key or len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")

    async def call(self, request: Request, seconds: float) -> Completion | Failure:
        """The time limit is for the whole call, however slowly the bytes come."""
        content = msgspec.json.encode(self._adapter.body(self._connection, request))
        try:
            async with asyncio.timeout(seconds):
                reply = await self._client.post(self._url, cast_to=bytes, content=content, options=self._options)
        except TimeoutError:
            message = (
                f"The call passed its time limit of {seconds:g} s. If it needs that long, raise {remedy('timeout')}."
            )
            return Failure(FailureKind.TIMEOUT, message, unanswered=True)
        except self._sdk.APIStatusError as error:
            body, cap = self._scrubbed(error.response.text), token_cap(self._connection, request)
            return classify(error.status_code, error.response.headers, body, request, cap)
        except (self._sdk.APIConnectionError, OSError) as error:
            unreached = why_unreached(error)
            reason = unreached or repr(error.__cause__ or error)
            message = self._scrubbed(f"The connection {self._connection.name!r} failed: {reason}")
            if unreached:
                return Failure(FailureKind.UNREACHABLE, message)
            return Failure(FailureKind.PASSING, message, unanswered=True)
        return read(self._connection, request, self._scrubbed(reply.decode(errors="replace")))

    async def close(self) -> None:
        await self._client.close()
