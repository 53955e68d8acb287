"""Fits long text into a prompt, and values into a sentence or a table."""

import json
import math
import re
from typing import Any

_HALF_PAIR = re.compile("[\ud800-\udfff]")
# Control characters, marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """What could command a terminal or disguise text becomes an escape, such as \\x1b."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """Keeps the start and the end, and says how much lay between."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters cut]\n{text[-(limit // 2) :]}"


def valid_unicode(value: Any) -> Any:
    """JSON can hold half of a surrogate pair, as when a reply ends inside an emoji. UTF-8 cannot."""
    text, halves = _HALF_PAIR.subn("\N{REPLACEMENT CHARACTER}", json.dumps(value, ensure_ascii=False))
    return json.loads(text) if halves else value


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
