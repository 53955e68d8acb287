"""Fits long text into a prompt, and values into a sentence or a table."""

import math


def shorten(text: str, limit: int) -> str:
    """Keeps the start and the end, and says how much lay between."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters cut]\n{text[-(limit // 2) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float | None, places: int = 4) -> str:
    """Only what was free reads as zero."""
    if amount is None or math.isnan(amount):
        return "unknown"
    least = 10.0**-places
    return f"<${least:.{places}f}" if 0 < amount < least else f"${amount:,.{places}f}"


def cell_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:z.3f}" if isinstance(value, float) else str(value)
