"""What tokens cost: by the connection's own prices, else by the list that genai-prices ships."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from marksheet.llm.completions import Tokens
from marksheet.model.judges import Connection

# The settings that choose among a model's prices, with their values.
Tier = tuple[tuple[str, str], ...]
# What both providers charge for a call in a batch, of the ordinary price.
BATCH_SHARE = 0.5


def tier_of(*sources: Mapping[str, Any]) -> Tier:
    """From a request's parameters, a reply or its usage, which all use the same keys. A later source wins."""
    keys = "service_tier", "speed"
    named = {key: each[key] for each in sources for key in keys if isinstance(each.get(key), str)}
    # The list has no prices for batches. Should it gain some, they must not be halved again.
    return tuple(each for each in named.items() if each != ("service_tier", "batch"))


def load(connection: Connection) -> None:
    """Reading the list takes 0.2 s. Done at the first reply, that would count as the latency of the calls beside it."""
    cost(connection, "any/model", Tokens(1, 1))


@lru_cache(maxsize=4096)
def cost(connection: Connection, model: str, tokens: Tokens, tier: Tier = ()) -> float | None:
    if connection.input_price is not None and connection.output_price is not None:
        return (tokens.input * connection.input_price + tokens.output * connection.output_price) / 1e6
    if not _is_listed(connection, model):
        return None
    return _listed(connection, model, tokens, tier)


@lru_cache(maxsize=256)
def _is_listed(connection: Connection, model: str) -> bool:
    try:
        _listed(connection, model, Tokens(1, 1), ())
    except (LookupError, ValueError):
        return False
    return True


def _listed(connection: Connection, model: str, tokens: Tokens, tier: Tier) -> float:
    from genai_prices import Usage, calc_price

    # The library refuses parts that add up to more than their whole.
    cached = min(tokens.cached, tokens.input)
    written = min(tokens.written, tokens.input - cached)
    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(tokens.written_for_an_hour, written),
    )
    name, context = model.partition("/")[2], dict(tier)
    if connection.base_url:
        return float(calc_price(usage, name, provider_api_url=connection.base_url, price_context=context).total_price)
    return float(calc_price(usage, name, provider_id=connection.protocol, price_context=context).total_price)
