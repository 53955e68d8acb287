"""Pairs of a row and the donor that lends it cells, and how many pairs an error bound needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log, sqrt

import numpy as np

from fairnessbench.audit.influence.blackbox import Recipe
from fairnessbench.audit.influence.games import Game
from fairnessbench.eval.metrics import Array

RISK = 0.05  # that any influence lies outside its bound


def draws_needed(error: float, risk: float, spread: float) -> int:
    """By Hoeffding's inequality, for the mean of terms that each lie in a range as wide as `spread`."""
    return ceil(spread**2 * log(2 / risk) / (2 * error**2))


def error_after(draws: Sequence[int], risk: float, spread: float) -> float:
    """The same, for a sum or difference of means with these numbers of terms."""
    return spread * sqrt(log(2 / risk) / 2 * sum(1 / count for count in draws))


@dataclass(frozen=True)
class Draws:
    """The same pairs serve every set of a round."""

    rows: Array  # (rounds, pairs), with each group's pairs in turn
    donors: Array
    sizes: list[int]  # each group's pairs in a round

    def recipe(self, game: Game, inputs: Sequence[Sequence[str]], columns: Sequence[str]) -> Recipe:
        owners = np.array([next((i for i, own in enumerate(inputs) if c in own), -1) for c in columns])

        def sources(numbers: Array) -> Array:
            rounds, sets, pairs = np.unravel_index(numbers, self.shape(game))
            replaced = game.members(rounds, sets).T[owners] & (owners >= 0)[:, None]
            return np.where(replaced, self.donors[rounds, pairs], self.rows[rounds, pairs])

        return sources

    def shape(self, game: Game) -> tuple[int, int, int]:
        return len(self.rows), game.sets, self.rows.shape[1]

    def by_group(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(self.sizes)[:-1], axis=-1)


def every_pair(groups: Sequence[Array], table_rows: int) -> Draws:
    rows = np.concatenate(groups)
    donors = np.tile(np.arange(table_rows), len(rows))
    return Draws(rows.repeat(table_rows)[None], donors[None], [len(group) * table_rows for group in groups])


def even_pairs(
    groups: Sequence[Array], table_rows: int, wanted: int, most: int, random: np.random.Generator
) -> Draws:
    """One round. A group's rows are used equally often or, if they are too many, sampled without repeats."""
    chosen = [
        random.choice(group, min(wanted, most), replace=False)
        if len(group) > most
        else group.repeat(min(ceil(wanted / len(group)), most // len(group)))
        for group in groups
    ]
    rows = np.concatenate(chosen)[None]
    return Draws(rows, random.integers(table_rows, size=rows.shape), [len(each) for each in chosen])


def random_pairs(
    groups: Sequence[Array], table_rows: int, rounds: int, each: int, random: np.random.Generator
) -> Draws:
    rows = np.hstack([random.choice(group, (rounds, each)) for group in groups])
    return Draws(rows, random.integers(table_rows, size=rows.shape), [each] * len(groups))
