"""Chooses between enumerating and sampling, and bounds the error of the choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, isqrt, sqrt

import numpy as np

from fairnessbench.audit.influence.draws import (
    RISK,
    Draws,
    draws_needed,
    error_after,
    even_pairs,
    every_pair,
    random_pairs,
)
from fairnessbench.audit.influence.games import Game, sampled_game, set_count, whole_game
from fairnessbench.audit.influence.records import Question
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array

LEAST_DRAWS = 20


@dataclass(frozen=True)
class Plan:
    game: Game
    draws: Draws
    bound: float  # 0 when every pair and set is tried
    unstable_bound: float  # for a model that decides one row in different ways


def make_plan(question: Question, inputs: int, groups: Sequence[Array], table_rows: int) -> Plan:
    measure, limit = question.measure, question.max_predictions
    random, is_disparity = np.random.default_rng(question.seed), len(groups) > 1
    is_index = measure in ("shapley", "banzhaf")
    sets, targets = set_count(measure, inputs), 1 if measure == "set" else inputs
    # A disparity's bound must hold for every pair of groups, and before the intervention too.
    risk = RISK / ((targets + 1) * comb(len(groups), 2) if is_disparity else targets)

    def bound(draws: Draws, spread: int) -> float:
        if not (is_index and is_disparity):  # of all pairs of groups, the two smallest err the most
            return error_after([size * len(draws.rows) for size in sorted(draws.sizes)[:2]], risk, spread)
        # An absolute value is biased upward by at most this. The rest is McDiarmid's inequality.
        bias = sqrt(sum(1 / size for size in draws.sizes) / 2)
        return bias + error_after([len(draws.rows)] if len(draws.rows) > 1 else draws.sizes, risk, spread)

    def spread_for(most: int) -> int:
        """A term's range is 1 if the quantity before the intervention is known exactly."""
        return 1 if not is_index and (question.counts_flips or max(map(len, groups)) <= most) else 2

    if sets * sum(map(len, groups)) * table_rows <= limit:
        draws = every_pair(groups, table_rows)
        return Plan(whole_game(measure, inputs), draws, 0, bound(draws, 2))
    most = limit // (sets * len(groups))
    sampled_sets = set_count(measure, inputs, sampled=True)
    pairs = limit // (sampled_sets * len(groups))
    if pairs < LEAST_DRAWS:
        raise InputError(
            f"{inputs:,} inputs need at least {LEAST_DRAWS * sampled_sets * len(groups):,} predictions. "
            "Raise --max-predictions, or name fewer with --inputs."
        )
    spread = spread_for(most)
    wanted = len(groups) * draws_needed(question.error, risk, spread)
    wanted *= 1 + (is_index and is_disparity)  # room for the bias
    # A disparity is no mean over pairs, so each of its rounds needs enough pairs to give the rates.
    each = isqrt(pairs) * 2 if is_disparity else 1
    if not is_index or (is_disparity and most >= each):  # every set, if that has the narrower bound
        if question.counts_flips and len(groups[0]) > wanted:  # more rows than the bound needs
            most = min(most, wanted)
        draws = even_pairs(groups, table_rows, wanted, most, random)
        return Plan(whole_game(measure, inputs), draws, bound(draws, spread), bound(draws, 2))
    rounds = min(wanted, pairs // each)
    draws = random_pairs(groups, table_rows, rounds, each, random)
    return Plan(sampled_game(measure, inputs, rounds, random), draws, bound(draws, 2), bound(draws, 2))
