"""One call to a provider, over HTTP."""

import asyncio
import errno
import os
from base64 import b64encode
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from marksheet.llm import prices
from marksheet.llm.completions import Completion, Request
from marksheet.llm.failures import Failure, FailureKind, classify
from marksheet.llm.protocols import ADAPTERS, embeddings, ollama, token_cap
from marksheet.llm.protocols.reading import read
from marksheet.model.errors import InvalidInput
from marksheet.model.judges import Connection
from marksheet.model.remedies import remedy

if TYPE_CHECKING:
    from aiohttp import ClientSession

# Sooner than servers close an idle connection, which would lose the call that is just being sent on it.
_IDLE_SECONDS = 5
_BUSY = (408, 429, 502, 503, 504)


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


def _headers(connection: Connection, key: str | None) -> dict[str, str]:
    adapter = ADAPTERS[connection.protocol]
    headers = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "marksheet", **adapter.HEADERS}
    key_header, prefix = adapter.KEY_HEADER
    # The SDKs' variables are for their own connection.
    if not connection.base_url:
        # Both SDKs send the key so, and a gateway that was set up for them may read nothing else.
        named = [("authorization", f"Bearer {key}")]
        named += [(name, os.environ.get(variable, "")) for name, variable in adapter.HEADER_VARIABLES.items()]
        lines = os.environ.get(f"{connection.protocol.upper()}_CUSTOM_HEADERS", "").split("\n")
        named += [line.partition(":")[::2] for line in lines]
        headers |= {name.strip().lower(): value.strip() for name, value in named if value.strip()}
    if key:
        return headers | {key_header: prefix + key}
    return {name: value for name, value in headers.items() if name not in (key_header, "authorization")}


class Provider:
    """Making one imports aiohttp and reads certificates and prices, so it is done off the event loop."""

    def __init__(self, connection: Connection) -> None:
        import aiohttp
        from yarl import URL

        from marksheet.llm.protocols.network import certificates, proxy_for

        adapter = ADAPTERS[connection.protocol]
        self._connection, self._adapter, self._key, self._http = connection, adapter, key_of(connection), aiohttp
        self._headers = _headers(connection, self._key)
        base = URL(endpoint(connection).strip() or adapter.BASE_URL)
        if base.user or base.password:
            login = f"{base.user or ''}:{base.password or ''}"
            self._headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self._base, self._proxy = base.with_user(None) if base.absolute else base, proxy_for(str(base))
        self._urls = {
            path: (self._base / path).with_query(self._base.query) for path in (adapter.PATH, embeddings.PATH)
        }
        self._root = self._base.with_path(self._base.path.rstrip("/").removesuffix("v1"), keep_query=True)
        self._urls[ollama.PATH] = (self._root / ollama.PATH).with_query(self._base.query)
        self._ollama: bool | None = None if endpoint(connection) and self._root.path.endswith("/") else False
        self._greeting = asyncio.Lock()
        self._tls = certificates() if base.scheme == "https" or (self._proxy or "").startswith("https:") else None
        prices.load(connection)

    @cached_property
    def _session(self) -> "ClientSession":
        """The scheduler limits the calls at once, and each caller its own time."""
        from aiohttp import ClientSession, ClientTimeout, TCPConnector

        connector = TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=self._tls or True)
        return ClientSession(connector=connector, proxy=self._proxy, timeout=ClientTimeout())

    def _broken(self, error: BaseException) -> Failure:
        kind, reason = self._why(error)
        return Failure(kind, self._scrubbed(f"The connection {self._connection.name!r} failed: {reason}"))

    def _why(self, error: BaseException) -> tuple[FailureKind, str]:
        if isinstance(error, self._http.ClientConnectorError):
            refused = f"{error.host}:{error.port} refused to connect. Start the server there, or correct the base URL."
            return FailureKind.UNREACHABLE, refused if error.errno == errno.ECONNREFUSED else str(error)
        # The text of these two holds the request's headers, or the proxy's password.
        if isinstance(error, self._http.ClientHttpProxyError):
            return FailureKind.UNREACHABLE, f"Its proxy answered {error.status} {error.message}."
        if isinstance(error, self._http.ClientResponseError):
            return FailureKind.PASSING, error.message
        return FailureKind.PASSING, repr(error)

    def _scrubbed(self, text: str) -> str:
        """Some servers quote the key in their answer. A short one is a placeholder, and may be an ordinary word."""
        if not self._key or len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")

    async def _is_ollama(self) -> bool:
        """The server is asked until it gives a clear answer."""
        async with self._greeting:
            if self._ollama is None:
                async with self._session.get(self._root, headers=self._headers, allow_redirects=False) as reply:
                    if reply.status not in _BUSY:
                        self._ollama = reply.status == 200 and await reply.read() == ollama.GREETING
        return bool(self._ollama)

    async def call(self, request: Request, seconds: float) -> Completion | Failure:
        """The time limit is for the whole call, however slowly the bytes come."""
        by_ollama, sent = False, False
        # The session has no headers of its own, which a proxy would be sent.
        headers = self._headers | {"content-type": "application/json"}
        try:
            async with asyncio.timeout(seconds):
                if not request.embeds:
                    path, body = self._adapter.PATH, self._adapter.body(self._connection, request)
                elif by_ollama := await self._is_ollama():
                    path, body = ollama.PATH, ollama.body(request)
                else:
                    path, body = embeddings.PATH, embeddings.body(request)
                url, content, sent = self._urls[path], msgspec.json.encode(body), True
                # A redirect could take the key to another host.
                async with self._session.post(url, data=content, headers=headers, allow_redirects=False) as reply:
                    text = self._scrubbed((await reply.read()).decode(errors="replace"))
        except TimeoutError:
            message = (
                f"The call passed its time limit of {seconds:g} s. If it needs that long, raise {remedy('timeout')}."
            )
            return Failure(FailureKind.TIMEOUT, message, unanswered=sent)
        except (self._http.ClientError, OSError) as error:
            failure = self._broken(error)
            return failure._replace(unanswered=sent and failure.kind is not FailureKind.UNREACHABLE)
        if not 200 <= reply.status < 300:
            return classify(reply.status, reply.headers, text, request, token_cap(self._connection, request))
        return read(self._connection, request, text, by_ollama)

    async def close(self) -> None:
        await self._session.close()
