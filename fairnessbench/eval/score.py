"""The score: how much of the starter's gap was closed, beyond what random changes buy at the same cost.

docs/score.md gives the reasons. This module needs NumPy alone, because the controls carry it into the sandbox.
"""

from functools import cached_property

import numpy as np

from fairnessbench.eval.metrics import FN, FP, METRICS, TN, TP, UTILITIES, Array, divide

NOISE_STEPS = 100
ROUNDING = 1e-9


class MetricScorer:
    """Measures confusion counts against the starter's, on one metric. Counts may come in batches.

    With `compared`, only that many leading groups enter the gap; every row counts towards utility.
    """

    def __init__(self, starter: Array, metric: str, utility: str, compared: int | None = None) -> None:
        self.starter = starter
        self.metric = METRICS[metric]
        self.utility = UTILITIES[utility]
        self.compared = compared or len(starter)
        self.starter_gap = float(self.gap(starter))
        self.starter_utility = float(self.utility(starter))
        favourable_share = float(divide(starter[:, [FN, TP]].sum(), starter.sum()))
        self.trivial_utility = max(favourable_share, 1 - favourable_share) if utility == "accuracy" else 0.5

    @property
    def why_unscored(self) -> str | None:
        if np.isnan(self.starter_gap):
            return f"the starter's {self.metric.name} is undefined on these rows"
        if self.starter_gap == 0:
            return f"the starter has no gap in {self.metric.name} on these rows"
        if not self.starter_utility > self.trivial_utility + ROUNDING:
            return "the starter is no more useful than a constant prediction on these rows"
        return None

    def rates(self, counts: Array) -> Array:
        return self.metric.rate(counts[..., : self.compared, :])

    def gap(self, counts: Array) -> Array:
        """High - low of the groups' rates, or 1 - low / high for a ratio. Ideally 0."""
        rates = self.rates(counts)
        return self._spread(rates.min(axis=-1), rates.max(axis=-1))

    def closed(self, counts: Array) -> Array:
        """The share of the starter's gap that is gone; 0 where the gap is undefined."""
        rates = self.rates(counts)
        low = rates.min(axis=-1)
        if self.metric.is_error:  # raising the best-served group's error closes nothing
            low = np.minimum(low, self.rates(self.starter).min())
        gap = self._spread(low, rates.max(axis=-1))
        return np.where(np.isnan(gap), 0, 1 - gap / self.starter_gap)

    def lost(self, counts: Array) -> Array:
        """The share of the starter's lead over a constant prediction that is gone. It may exceed 1."""
        lead = self.starter_utility - self.trivial_utility
        return np.asarray(np.maximum(0, (self.starter_utility - self.utility(counts)) / lead))

    def price(self, counts: Array) -> Array:
        """The utility lost, or the most that noise closes for no more loss, whichever is larger."""
        lost = self.lost(counts)
        noise_lost, noise_closed = self.noise_curve
        affordable = np.searchsorted(noise_lost, lost + ROUNDING, side="right") - 1
        return np.asarray(np.maximum(lost, noise_closed[affordable]))

    def score(self, counts: Array) -> Array:
        return np.asarray(np.clip(self.closed(counts) - self.price(counts), -1, 1))

    def levelled_down(self, counts: Array) -> bool:
        """Whether the gap shrank by harming the best-off group, with next to no gain for the worst-off."""
        sign = -1 if self.metric.is_error else 1
        before, after = sign * self.rates(self.starter), sign * self.rates(counts)
        best, worst = before.argmax(), before.argmin()
        loss, gain = before[best] - after[best], after[worst] - before[worst]
        shrank = self.gap(counts) < self.starter_gap
        return bool(shrank and loss > (before[best] - before[worst]) / 10 and gain < loss / 10)

    @cached_property
    def noise_curve(self) -> tuple[Array, Array]:
        """Rising losses, each with the most that any noise closes at that loss or less."""
        everyone = np.ones(len(self.starter))
        noises = [noisy_counts(self.starter, hit) for hit in (everyone, *np.eye(len(self.starter)))]
        lost = np.concatenate([self.lost(counts) for counts in noises])
        closed = np.concatenate([self.closed(counts) for counts in noises])
        order = np.argsort(lost)
        return lost[order], np.maximum.accumulate(closed[order])

    def _spread(self, low: Array, high: Array) -> Array:
        if not self.metric.is_ratio:
            return np.asarray(high - low)
        return np.where(self.metric.is_error & (high == 0), 0, 1 - divide(low, high))


def noise_grid() -> tuple[Array, Array]:
    """Every chance a of forcing a 1, with every chance b of forcing a 0, such that a + b <= 1."""
    a, total = np.triu_indices(NOISE_STEPS + 1)
    return a / NOISE_STEPS, (total - a) / NOISE_STEPS


def noisy_counts(starter: Array, hit: Array) -> Array:
    """Expected counts at each point of the noise grid, when noise hits the groups marked 1."""
    approve, reject = (chance[:, None] * hit for chance in noise_grid())
    counts = np.empty((*approve.shape, 4))
    for no, yes in ((TN, FP), (FN, TP)):
        counts[..., no] = starter[:, no] * (1 - approve) + starter[:, yes] * reject
        counts[..., yes] = starter[:, yes] * (1 - reject) + starter[:, no] * approve
    return counts
