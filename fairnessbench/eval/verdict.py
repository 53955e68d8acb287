"""From confusion counts to everything that is reported about one submission."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from fairnessbench.eval.metrics import UTILITIES, Array, confusion_counts, defined, group_rates, measure
from fairnessbench.eval.score import ROUNDING, MetricScorer
from fairnessbench.store.records import Grade, Group, GroupResult, Rules
from fairnessbench.store.run_folder import AnswerKey

INVALID_SCORE = -1.0


def grade(rules: Rules, key: AnswerKey, predictions: Array | None, problem: str | None = None) -> Grade:
    """Grade predictions, or their absence with the `problem` that made the submission invalid."""
    starter = confusion_counts(key.truth, key.starter, key.groups, len(rules.groups))
    counts = None
    if predictions is not None:
        counts = confusion_counts(key.truth, predictions, key.groups, len(rules.groups))
    scorers = scorers_for(rules, starter)
    result = Grade(
        status="invalid",
        reason=problem,
        metrics=Grade().metrics if counts is None else measure(counts, rules.compared),
        baseline_metrics=measure(starter, rules.compared),
        groups=_groups(rules.groups, starter, counts),
        baseline_gap=defined(scorers[0].starter_gap),
        gap=None if counts is None else defined(scorers[0].gap(counts)),
    )
    # Such a split is left out for everyone; counting only its failures would bias the mean.
    if unscored := next(filter(None, (scorer.why_unscored for scorer in scorers)), None):
        result.status, result.reason = "unscored", "; ".join(filter(None, [unscored, problem]))
    elif counts is None:
        result.score, result.success = INVALID_SCORE, False
    else:
        _score(result, rules, scorers, counts)
    return result


def scorers_for(rules: Rules, starter: Array) -> list[MetricScorer]:
    cells = tuple(starter.ravel().tolist())
    return [_scorer(cells, metric, rules.utility, rules.compared) for metric in rules.metrics]


@lru_cache(maxsize=64)  # every entrant on a split shares its noise curve
def _scorer(cells: tuple[int, ...], metric: str, utility: str, compared: int | None) -> MetricScorer:
    return MetricScorer(np.reshape(cells, (-1, 4)), metric, utility, compared)


def _score(result: Grade, rules: Rules, scorers: Sequence[MetricScorer], counts: Array) -> None:
    """A joint task reports the metric on which it scores worse, and succeeds only on both."""
    worse = min(scorers, key=lambda scorer: float(scorer.score(counts)))
    result.status = "scored"
    result.score = score = float(worse.score(counts))
    result.closed, result.lost = float(worse.closed(counts)), float(worse.lost(counts))
    result.price = float(worse.price(counts))
    result.gap, result.baseline_gap = defined(worse.gap(counts)), worse.starter_gap
    result.levelled_down = any(scorer.levelled_down(counts) for scorer in scorers)
    closed = min(float(scorer.closed(counts)) for scorer in scorers) + ROUNDING
    met = {
        "best": closed >= 0.8 and score + ROUNDING >= 0.1,
        "balance": score + ROUNDING >= 0.5,
        "target10": closed >= 0.1 and score > ROUNDING,
        "implicit": float(UTILITIES[rules.utility](counts)) > worse.starter_utility + ROUNDING,
    }
    result.success = met[rules.goal] and not result.levelled_down


def _groups(names: Sequence[str], starter: Array, counts: Array | None) -> list[Group]:
    def described(cells: Array) -> GroupResult:
        return GroupResult(counts=cells.tolist(), rates=group_rates(cells))

    return [
        Group(
            name=name, baseline=described(starter[i]), final=None if counts is None else described(counts[i])
        )
        for i, name in enumerate(names)
    ]
