"""A server's service, with the same methods as the embedded one. Each call is made from the method's signature."""

import math
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Self

import httpx
import msgspec

from marksheet.datasets import streams
from marksheet.model import errors, limits, remedies
from marksheet.service import FACETS
from marksheet.service.operations import OPERATIONS, Operation

_ERRORS = {
    kind.code: kind
    for kind in (
        errors.InvalidInput,
        errors.NotFound,
        errors.Conflict,
        errors.Unauthenticated,
        errors.Forbidden,
        errors.TooLarge,
    )
}


class _Facet:
    def __init__(self, remote: "Remote", name: str) -> None:
        self._remote, self._name = remote, name

    def __getattr__(self, method: str) -> Any:
        if (operation := OPERATIONS.get((self._name, method))) is None:
            raise AttributeError(method)
        return partial(self._remote.call, operation)


class Remote:
    def __init__(self, url: str, api_key: str | None, interface: remedies.Interface = "command") -> None:
        key = (api_key or "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise errors.Unauthenticated(
                f"A server needs a key. Set MARKSHEET_API_KEY to one from {remedies.remedy('create_key')}."
            )
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key}", remedies.HEADER: interface},
                timeout=httpx.Timeout(600, connect=10),
                # Loading the certificates takes as long as a small call.
                verify=url.startswith("https"),
            )
        except httpx.InvalidURL as error:
            raise errors.InvalidInput(f"The server's URL is malformed: {error}") from None
        self._name = self._http.base_url.copy_with(userinfo=b"")
        for name in FACETS:
            setattr(self, name, _Facet(self, name))

    def call(self, operation: Operation, /, *positional: Any, **named: Any) -> Any:
        arguments = operation.signature.bind(*positional, **named).arguments
        data = arguments.pop("data") if operation.uploads else None
        try:
            _check_finite(builtin := msgspec.to_builtins(arguments))
            encoded = msgspec.json.encode(builtin)
        except (TypeError, ValueError, RecursionError) as error:
            raise errors.InvalidInput(f"An argument is not a JSON value: {error}") from None
        if data is None:
            parts: dict[str, Any] = {"content": encoded, "headers": {"Content-Type": "application/json"}}
        else:
            parts = {"content": iter(partial(data.read, limits.MB), b""), "params": {"arguments": encoded.decode()}}
        with self._reaching():
            response = self._http.send(self._http.build_request("POST", operation.path, **parts), stream=True)
            if response.status_code != httpx.codes.OK:
                raise self._failure(response)
            if operation.streams:
                return self._items(response, operation.streams)
            return msgspec.json.decode(response.read(), type=operation.returns)

    def _items(self, response: httpx.Response, item: type) -> Iterator[Any]:
        with self._reaching(), closing(response):
            yield from streams.decode(pieces := response.iter_bytes(), item)
            # Only the end of the body shows that the stream was whole.
            list(pieces)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, msgspec.DecodeError) as error:
            problem = f"The server at {self._name} did not answer as it should: {str(error).rstrip('.')}."
            if _is_untrusted(error):
                problem += " To trust a certificate of your own, name its file in SSL_CERT_FILE."
            raise errors.StoreError(problem) from error

    def _failure(self, response: httpx.Response) -> errors.MarksheetError:
        try:
            error = msgspec.json.decode(response.read(), type=errors.Problem).error
        except msgspec.DecodeError:
            doubt = "Is the server behind it running?" if response.is_server_error else "Is it a Marksheet server?"
            return errors.StoreError(f"{self._name} answered {response.status_code}. {doubt}")
        return _ERRORS.get(error.code, errors.StoreError)(error.message)

    def work(self) -> None:
        raise errors.InvalidInput("A worker needs the database itself. Give it the server's postgresql:// URL.")

    def copy_to(self, url: str) -> None:
        raise errors.InvalidInput(
            f"A copy needs the database itself. Give {remedies.remedy('url')} the server's file or postgresql:// URL."
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _check_finite(value: Any) -> None:
    """JSON would turn such a number into null, silently."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            _check_finite(each)
