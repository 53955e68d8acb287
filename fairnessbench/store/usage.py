"""Adds up what an episode's replies used."""

from collections.abc import Sequence
from typing import Any

from fairnessbench.store.records import Tokens, TotalUsage
from fairnessbench.store.transcript import Event, cost_of_replies, of_kind

_COUNTS = [name for name in Tokens.model_fields if name.endswith("_tokens")]


def total_usage(since_start: Sequence[Event], abandoned: Sequence[Event] = ()) -> TotalUsage:
    """An agent's own calls use nothing if it asked its model through the harness. Otherwise their use is unknown."""
    events = of_kind(since_start, "reply")
    if any(event["role"] == "agent" and not event.get("own") for event in events):
        events = [event for event in events if not event.get("own")]
    replies = [event["reply"] for event in events]
    roles = dict.fromkeys(event["role"] for event in events)
    return TotalUsage(
        **dict(tokens_of(replies)),
        by_role={
            role: tokens_of([event["reply"] for event in events if event["role"] == role]) for role in roles
        },
        model_ids=sorted({reply["model_id"] for reply in replies} - {""}),
        abandoned_cost=cost_of_replies(abandoned),
    )


def tokens_of(replies: Sequence[Event]) -> Tokens:
    """From stored replies. One unknown count or cost makes its total unknown."""
    counts = {key: _total([_count(reply["usage"], key) for reply in replies]) for key in _COUNTS}
    return Tokens(requests=len(replies), cost=_total([reply["cost"] for reply in replies]), **counts)


def _count(usage: Event | None, key: str) -> int | None:
    if usage and key == "reasoning_tokens" and not usage["output_tokens"]:
        return 0
    return usage.get(key) if usage else None


def _total(parts: Sequence[Any]) -> Any:
    return None if None in parts else sum(parts)
