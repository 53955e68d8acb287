"""Adds up what an episode's replies used."""

from collections.abc import Sequence

from fairnessbench.files.records import Tokens, TotalUsage
from fairnessbench.files.transcript import Event
from fairnessbench.models.base import Usage


def total_usage(replies: Sequence[Event]) -> TotalUsage:
    roles = dict.fromkeys(event["role"] for event in replies)
    return TotalUsage(
        **_tokens(replies).model_dump(),
        by_role={role: _tokens([event for event in replies if event["role"] == role]) for role in roles},
        model_ids=sorted({event["reply"]["model_id"] for event in replies} - {""}),
    )


def _tokens(replies: Sequence[Event]) -> Tokens:
    usages = [event["reply"]["usage"] for event in replies]
    counts = {
        key: None if None in usages else sum(usage[key] for usage in usages) for key in Usage.model_fields
    }
    costs = [event["reply"]["cost"] for event in replies]
    return Tokens(requests=len(replies), cost=None if None in costs else sum(costs), **counts)
