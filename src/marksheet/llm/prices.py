"""What tokens cost: by the connection's own prices, else by the list that genai-prices ships."""

from functools import lru_cache

from marksheet.llm.completions import Tokens
from marksheet.model.judges import Connection


@lru_cache(maxsize=4096)
def cost(connection: Connection, model: str, tokens: Tokens, tier: str | None = None) -> float | None:
    if connection.input_price is not None and connection.output_price is not None:
        return (tokens.input * connection.input_price + tokens.output * connection.output_price) / 1e6
    if not _is_listed(connection, model):
        return None
    return _listed(connection, model, tokens)


@lru_cache(maxsize=256)
def _is_listed(connection: Connection, model: str) -> bool:
    try:
        _listed(connection, model, Tokens(1, 1, 0))
    except (LookupError, ValueError):
        return False
    return True


def _listed(connection: Connection, model: str, tokens: Tokens) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=min(tokens.cached, tokens.input)
    )
    name = model.partition("/")[2]
    if connection.base_url:
        return float(calc_price(usage, name, provider_api_url=connection.base_url).total_price)
    return float(calc_price(usage, name, provider_id=connection.protocol).total_price)
