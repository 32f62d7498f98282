"""What the module of a protocol provides."""

from collections.abc import Mapping
from typing import Any, Protocol

from marksheet.llm.completions import Completion, Request, Tokens
from marksheet.model.judges import Connection


class Adapter(Protocol):
    # The provider's own base URL, and where a call goes below any.
    BASE_URL: str
    PATH: str
    # The header that carries the key, and what comes before the key in it.
    KEY_HEADER: tuple[str, str]
    # The headers that every server of the protocol needs, and those that its SDK reads from variables. In lower case.
    HEADERS: dict[str, str]
    HEADER_VARIABLES: dict[str, str]
    # Parameters that the protocol refuses, whatever the model.
    REFUSED: tuple[str, ...]
    # The cap on a reply's tokens where the user sets none, if the protocol demands one.
    DEFAULT_TOKEN_CAP: int | None

    def body(self, connection: Connection, request: Request) -> dict[str, Any]: ...

    def completion(self, document: Mapping[str, Any]) -> Completion:
        """The text, reasoning and finish. A document of the wrong shape may raise anything that indexing does."""

    def tokens(self, usage: Mapping[str, Any]) -> Tokens: ...
