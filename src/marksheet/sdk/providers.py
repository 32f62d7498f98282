"""The connections through which judges reach their models."""

from typing import Literal

from marksheet.client.judges import usual_protocol
from marksheet.model.judges import Connection, Protocol, ReplyFormat
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.connection import current


@checks_arguments
def set_connection(
    name: str,
    base_url: str | None = None,
    *,
    protocol: Protocol | None = None,
    key_variable: str | None = None,
    reply_format: ReplyFormat = "schema",
    concurrency: int | None = None,
    token_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None,
    input_price: float | None = None,
    output_price: float | None = None,
) -> None:
    """Add a connection to a provider, or replace the one of its name. Judges can then use the models `name/MODEL`.

    `key_variable` names the variable that holds the key. Prices are dollars for a million tokens.
    `protocol` is "openai" by default, and "anthropic" for the connection of that name.

    >>> set_connection("deepseek", "https://api.deepseek.com", key_variable="DEEPSEEK_API_KEY", reply_format="json")
    """
    protocol, prices = protocol or usual_protocol(name), (input_price, output_price)
    connection = Connection(name, protocol, base_url, key_variable, concurrency, token_parameter, *prices, reply_format)
    current().service.judges.set_connection(connection)
