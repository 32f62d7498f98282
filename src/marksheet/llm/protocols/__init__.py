"""The protocols that providers speak. A new one is a module here, a line in `ADAPTERS` and a name in `Protocol`."""

from collections.abc import Mapping
from typing import Any

from marksheet.llm.completions import TOKEN_PARAMETERS, Request
from marksheet.llm.protocols import anthropic, openai
from marksheet.llm.protocols.adapter import Adapter
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.judges import Connection, Protocol

ADAPTERS: dict[Protocol, Adapter] = {"openai": openai, "anthropic": anthropic}


def token_cap(connection: Connection, request: Request) -> int | None:
    """The most tokens that the reply may have, or None if only the model's own limit holds."""
    return request.token_cap or ADAPTERS[connection.protocol].DEFAULT_TOKEN_CAP


def check_parameters(connection: Connection, parameters: Mapping[str, Any], embeds: bool = False) -> None:
    """Refuse what every call would be refused for."""
    if embeds and connection.protocol != "openai":
        raise InvalidInput(
            f"The connection {connection.name!r} speaks the {connection.protocol} protocol, which has no embeddings. "
            "Use a model such as openai/text-embedding-3-small."
        )
    if embeds and (unfit := [name for name in ("input", *TOKEN_PARAMETERS) if name in parameters]):
        raise InvalidInput(f"A request for embeddings cannot set `{unfit[0]}`. Leave it out.")
    if embeds and parameters.get("encoding_format", "float") not in ("float", "base64"):
        raise InvalidInput(f"`encoding_format` is {shown(parameters['encoding_format'])}, but must be float or base64.")
    if refused := [f"`{name}`" for name in ADAPTERS[connection.protocol].REFUSED if name in parameters]:
        raise InvalidInput(
            f"The connection {connection.name!r} speaks the {connection.protocol} protocol, which refuses "
            f"{' and '.join(refused)}. Leave {'them' if refused[1:] else 'it'} out."
        )
    for name in TOKEN_PARAMETERS:
        if (cap := parameters.get(name)) is not None and (type(cap) is not int or cap < 1):
            raise InvalidInput(f"`{name}` is {shown(cap)}, but must be a whole number of at least 1.")
