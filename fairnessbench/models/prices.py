"""What replies cost, in US dollars. An unknown price is None, never 0."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from fairnessbench.models.base import Usage

PROVIDER_IDS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}
MILLION = 1_000_000


def cost_of(
    model: str, base_url: str | None, usage: Usage | None, price: Sequence[float] | None
) -> float | None:
    """`price` is the user's own, for a million tokens: input, output, and perhaps cache reads and cache writes."""
    provider, _, name = model.partition(":")
    if provider not in PROVIDER_IDS:  # nobody sends a bill for local and scripted models
        return 0
    if usage is None:
        return None
    if price:
        fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        counts = fresh, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
        return sum(count * rate for count, rate in zip_longest(counts, price, fillvalue=price[0])) / MILLION
    import genai_prices

    tokens = genai_prices.Usage(**usage.model_dump(exclude={"reasoning_tokens"}))
    if base_url:  # a known host has its own prices; an unknown one is taken for a proxy
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, name, provider_api_url=base_url).total_price)
    with suppress(LookupError, ValueError):
        return float(genai_prices.calc_price(tokens, name, provider_id=PROVIDER_IDS[provider]).total_price)
    return None
