"""Fits long text into a prompt."""


def shorten(text: str, limit: int) -> str:
    """Keeps the start and the end, and says how much lay between."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters cut]\n{text[-(limit // 2) :]}"
