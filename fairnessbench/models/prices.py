"""What replies cost, in US dollars. An unknown price is None, never 0."""

from contextlib import suppress

from fairnessbench.models.base import Usage

PROVIDER_IDS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}
MILLION = 1_000_000


def cost_of(
    model: str, base_url: str | None, usage: Usage | None, price: tuple[float, float] | None
) -> float | None:
    """`price` is the user's own, for a million input tokens and a million output tokens."""
    provider, _, name = model.partition(":")
    if provider not in PROVIDER_IDS:  # nobody sends a bill for local and scripted models
        return 0
    if usage is None:
        return None
    if price:
        return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / MILLION
    import genai_prices

    tokens = genai_prices.Usage(**usage.model_dump())
    if base_url:  # a known host has its own prices; an unknown one is taken for a proxy
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, name, provider_api_url=base_url).total_price)
    with suppress(LookupError, ValueError):
        return float(genai_prices.calc_price(tokens, name, provider_id=PROVIDER_IDS[provider]).total_price)
    return None
