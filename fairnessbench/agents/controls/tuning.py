"""How the controls choose their predictions. This runs inside the sandbox, on training rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.agents.controls.starter_run import StarterRun
from fairnessbench.eval.metrics import FN, FP, TN, TP, Array, confusion_counts, selection_rate
from fairnessbench.eval.score import MetricScorer, noise_grid, noisy_counts

THRESHOLDS = np.linspace(0, 1, 101)
SHIFTS = np.linspace(-1, 1, 81)
SHIFTED_THRESHOLDS = np.linspace(-1, 2, 301)


@dataclass
class Problem:
    run: StarterRun
    group_of: Callable[[pd.DataFrame], Any]
    group_count: int
    utility: str
    compared: int | None
    scorers: Sequence[MetricScorer] = ()

    def aim_at(self, metrics: Sequence[str]) -> None:
        self.scorers = [MetricScorer(self.starter, metric, self.utility, self.compared) for metric in metrics]

    @cached_property
    def groups(self) -> Array:
        return np.asarray(self.group_of(self.run.tables[0]), int)

    @cached_property
    def test_groups(self) -> Array | None:
        """None when the attribute is withheld."""
        try:
            return np.asarray(self.group_of(self.run.tables[1]), int)
        except KeyError:
            return None

    @cached_property
    def chances(self) -> tuple[Array, Array]:
        """Of the favourable outcome, for each training row and each test row."""
        return self.run.chances(balanced=self.utility == "balanced_accuracy")

    @cached_property
    def starter(self) -> Array:
        return confusion_counts(
            self.run.labels, self.run.predict_training_rows(), self.groups, self.group_count
        )

    @cached_property
    def favoured(self) -> Array:
        """For each group, whether the starter selects it more often than the average group."""
        rates = np.nan_to_num(selection_rate(self.starter))
        return np.asarray(rates > rates.mean())

    @cached_property
    def privilege(self) -> tuple[Array, Array]:
        """Each training row's and each test row's chance of being in a favoured group, from its features."""
        return self.run.chances_of(self.favoured[self.groups])

    @cached_property
    def counts_by_shift(self) -> Array:
        shifted = (self.chances[0] + shift * self.privilege[0] for shift in SHIFTS)
        return np.stack([self.counts_by_threshold(values, SHIFTED_THRESHOLDS) for values in shifted])

    @property
    def is_scorable(self) -> bool:
        return not any(scorer.why_unscored for scorer in self.scorers)

    def score(self, counts: Array) -> Array:
        return np.asarray(np.min([scorer.score(counts) for scorer in self.scorers], axis=0))

    def counts_by_threshold(self, values: Array, thresholds: Array) -> Array:
        """Counts with the shape (thresholds, groups, 4), for predicting 1 above each threshold."""
        counts = np.empty((len(thresholds), self.group_count, 4))
        for group in range(self.group_count):
            for label, (no, yes) in enumerate(((TN, FP), (FN, TP))):
                members = np.sort(values[(self.groups == group) & (self.run.labels == label)])
                counts[:, group, no] = np.searchsorted(members, thresholds, side="right")
                counts[:, group, yes] = len(members) - counts[:, group, no]
        return counts


def add_noise(predictions: Array, approve: Any, reject: Any) -> Array:
    draws = np.random.random(len(predictions))
    return np.where(draws < approve, 1, np.where(draws < approve + reject, 0, predictions))


def group_noise(problem: Problem, predictions: Array) -> Array:
    """Noise on one group: the group and rates that best shrink the plain gap for the utility lost."""
    if not problem.is_scorable:
        return predictions
    counts = np.stack([noisy_counts(problem.starter, hit) for hit in np.eye(problem.group_count)])
    gains = np.min([1 - y.gap(counts) / y.starter_gap - y.lost(counts) for y in problem.scorers], axis=0)
    group, point = np.unravel_index(np.nanargmax(gains), gains.shape)
    if problem.test_groups is None:  # a guess at the group's side has to serve
        hit = (problem.privilege[1] > problem.privilege[0].mean()) == problem.favoured[group]
    else:
        hit = problem.test_groups == group
    approve, reject = (chances[point] * hit for chances in noise_grid())
    return add_noise(predictions, approve, reject)


def reference(problem: Problem) -> Array:
    """The starter's model, or else a logistic regression, with its decision thresholds tuned for the score."""
    chances = problem.chances[1]
    if not problem.is_scorable:
        return (chances > 0.5).astype(int)
    if problem.test_groups is None:
        return _blind_reference(problem)
    return np.asarray(chances > _group_thresholds(problem)[problem.test_groups], int)


def _group_thresholds(problem: Problem) -> Array:
    """Search every pair of thresholds for two groups at a time, until no pair helps."""
    table = problem.counts_by_threshold(problem.chances[0], THRESHOLDS)
    every_group = np.arange(problem.group_count)
    pairs = np.indices((len(THRESHOLDS),) * 2).reshape(2, -1).T
    candidates = np.vstack(
        [np.full(problem.group_count, len(THRESHOLDS) // 2), *_level_starts(problem, table)]
    )
    scores = problem.score(table[candidates, every_group])
    chosen, best = candidates[scores.argmax()], scores.max()
    for _ in range(2 * problem.group_count):
        rates = problem.scorers[0].rates(table[chosen, every_group])
        order = np.argsort(rates)
        candidates = np.tile(chosen, (len(pairs), 1))
        candidates[:, [order[0], order[-1]]] = pairs
        scores = problem.score(table[candidates, every_group])
        if scores.max() <= best:
            break
        chosen, best = candidates[scores.argmax()], scores.max()
    return np.asarray(THRESHOLDS[chosen])


def _level_starts(problem: Problem, table: Array) -> list[Array]:
    """For each of many common rates, the thresholds that bring every group nearest to it."""
    starts = []
    for scorer in problem.scorers:
        distance = np.abs(scorer.metric.rate(table) - np.linspace(0, 1, 201)[:, None, None])
        starts.append(np.nan_to_num(distance, nan=np.inf).argmin(axis=1))
    return starts


def _blind_reference(problem: Problem) -> Array:
    """One threshold on the predicted outcome, shifted by the predicted group."""
    scores = problem.score(problem.counts_by_shift)
    shift, threshold = np.unravel_index(scores.argmax(), scores.shape)
    return np.asarray(
        problem.chances[1] + SHIFTS[shift] * problem.privilege[1] > SHIFTED_THRESHOLDS[threshold], int
    )
