"""Adds up what an episode's replies used."""

from collections.abc import Sequence

from fairnessbench.files.records import Tokens, TotalUsage
from fairnessbench.files.transcript import Event
from fairnessbench.models.base import Usage


def total_usage(events: Sequence[Event]) -> TotalUsage:
    replies = [event["reply"] for event in events]
    roles = dict.fromkeys(event["role"] for event in events)
    return TotalUsage(
        **dict(tokens_of(replies)),
        by_role={
            role: tokens_of([event["reply"] for event in events if event["role"] == role]) for role in roles
        },
        model_ids=sorted({reply["model_id"] for reply in replies} - {""}),
    )


def tokens_of(replies: Sequence[Event]) -> Tokens:
    """From stored replies. One unknown count or cost makes its total unknown."""
    usages, costs = [reply["usage"] for reply in replies], [reply["cost"] for reply in replies]
    counts = {
        key: None if None in usages else sum(usage[key] for usage in usages) for key in Usage.model_fields
    }
    return Tokens(requests=len(replies), cost=None if None in costs else sum(costs), **counts)
