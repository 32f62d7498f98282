"""One call to a provider, through its official SDK."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import msgspec

from marksheet.llm.failures import Failure, classify
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Judge, Message
from marksheet.model.judges import Connection

DEFAULT_TOKEN_CAP = 8_000
TOKEN_PARAMETERS = ("max_tokens", "max_completion_tokens")
_PLAIN_HEADERS = {"accept", "content-type", "anthropic-version"}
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


def request_body(
    connection: Connection, judge: Judge, messages: Sequence[Message], schema: Mapping[str, Any]
) -> dict[str, Any]:
    body = {name: value for name, value in judge.parameters.items() if name not in TOKEN_PARAMETERS}
    cap = next((judge.parameters[name] for name in TOKEN_PARAMETERS if name in judge.parameters), DEFAULT_TOKEN_CAP)
    body["model"] = judge.model.partition("/")[2]
    turns = [{"role": message.role, "content": message.content} for message in messages]
    if connection.protocol == "anthropic":
        return body | {
            "max_tokens": cap,
            "system": "\n\n".join(message.content for message in messages if message.role == "system"),
            "messages": [turn for turn in turns if turn["role"] != "system"],
            "output_config": {**body.get("output_config", {}), "format": {"type": "json_schema", "schema": schema}},
        }
    # OpenAI's reasoning models refuse max_tokens, and Ollama reads nothing else.
    host = urlsplit(connection.base_url or "https://api.openai.com").hostname or ""
    official = host.endswith((".openai.com", ".azure.com"))
    return body | {
        connection.token_parameter or TOKEN_PARAMETERS[official]: cap,
        "messages": turns,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": schema},
        },
    }


class Provider:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, key_of(connection)
        self._sdk = sdk = import_module(connection.protocol)
        is_openai = connection.protocol == "openai"
        # A redirect could take the key to another host.
        http = sdk.DefaultAioHttpClient(follow_redirects=False)
        # Merging its default headers into each request would take a tenth of a call's time.
        http.headers.clear()
        self._client = (sdk.AsyncOpenAI if is_openai else sdk.AsyncAnthropic)(
            api_key=self._key or "none",
            base_url=endpoint(connection) or None,
            max_retries=0,
            timeout=None,
            http_client=http,
        )
        # A whole URL and an encoded body spare the SDK a good part of its work for each call.
        base = self._client.base_url
        self._url = str(base.copy_with(path=base.path + ("chat/completions" if is_openai else "v1/messages")))
        # The SDKs take an organisation and other headers from the environment. Those are for their own connection.
        foreign = [name for name in self._client.default_headers if name.lower() not in _PLAIN_HEADERS]
        # They also describe this machine, which is no provider's business.
        about_us = [name for name in foreign if name.startswith("X-Stainless")]
        omitted = [*_PER_CALL_HEADERS, *([*foreign, "Authorization"] if connection.base_url else about_us)]
        name, value = ("Authorization", f"Bearer {self._key}") if is_openai else ("X-Api-Key", self._key)
        if not self._key:
            # Both SDKs refuse to send a request without a key, unless it leaves out Authorization by name.
            omitted, value = [*omitted, "Authorization"], sdk.Omit()
        headers = {other: sdk.Omit() for other in omitted if other.lower() != name.lower()}
        headers |= {name: value, "Accept-Encoding": "gzip"}
        # An option that is left out has its default copied for each call.
        self._options = {"headers": headers, "params": {}, "max_retries": 0, "timeout": None}

    def _scrubbed(self, text: str) -> str:
        """Some servers quote the key in their answer. A short one is a placeholder, and may be an ordinary word."""
        if not self._key or len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")

    async def call(self, body: Mapping[str, Any], seconds: float) -> str | Failure:
        """The body of the reply. The time limit is for the whole call, however slowly the bytes come."""
        try:
            async with asyncio.timeout(seconds):
                content = msgspec.json.encode(body)
                reply = await self._client.post(self._url, cast_to=bytes, content=content, options=self._options)
            return self._scrubbed(reply.decode(errors="replace"))
        except TimeoutError:
            return Failure(
                "timeout", f"The call passed its time limit of {seconds:g} s. If it needs that long, raise `timeout`."
            )
        except self._sdk.APIStatusError as error:
            return classify(error.status_code, error.response.headers, self._scrubbed(error.response.text))
        except (self._sdk.APIConnectionError, OSError) as error:
            cause = error.__cause__ or error
            kind = "unreachable" if "Cannot connect" in str(cause) else "passing"
            return Failure(kind, self._scrubbed(f"The connection {self._connection.name!r} failed: {cause!r}"))

    async def close(self) -> None:
        await self._client.close()
