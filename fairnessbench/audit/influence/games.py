"""Which sets of inputs each measure replaces, and how it combines the quantity after each."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np

from fairnessbench.eval.metrics import Array


@dataclass(frozen=True)
class Game:
    """Each influence is a weighted sum of differences between two sets. Set 0 is always the empty one."""

    sets: int
    members: Callable[[Array, Array], Array]  # from rounds and numbers of sets, whether each input is in each
    without: Array  # numbers of sets, in the shape (rounds, influences, differences)
    including: Array
    weights: Array

    def influences(self, quantities: Array) -> Array:
        """From the quantity in each round and set. An ignored input gets exactly 0."""
        rounds = np.arange(len(quantities))[:, None, None]
        differences = quantities[rounds, self.without] - quantities[rounds, self.including]
        return np.asarray((differences @ self.weights).mean(axis=0))


def set_count(measure: str, inputs: int, *, sampled: bool = False) -> int:
    if measure in ("unary", "set"):
        return 2 if measure == "set" else inputs + 1
    return inputs + 1 + (measure == "banzhaf") if sampled else 1 << inputs


def whole_game(measure: str, inputs: int) -> Game:
    """One round, with every set that the measure needs."""
    count = set_count(measure, inputs)
    if measure in ("unary", "set"):
        sets = np.eye(count, inputs, -1, bool) if measure == "unary" else np.array([[0], [1]], bool)
        sets = np.broadcast_to(sets, (count, inputs))
        including = np.arange(1, count)[None, :, None]
        return Game(count, lambda _, numbers: sets[numbers], 0 * including, including, np.ones(1))
    numbers, bits = np.arange(count), 1 << np.arange(inputs)
    without = np.array([[numbers[numbers & bit == 0] for bit in bits]])
    by_size = np.array([1 / (inputs * comb(inputs - 1, size)) for size in range(inputs)])
    sizes = np.bitwise_count(without[0, 0])  # the same for every input
    weights = by_size[sizes] if measure == "shapley" else np.full(len(sizes), 2 / count)
    return Game(count, lambda _, each: each[:, None] & bits > 0, without, without + bits[:, None], weights)


def sampled_game(measure: str, inputs: int, rounds: int, random: np.random.Generator) -> Game:
    """Each round takes a random order of the inputs (Shapley), or a random set of them (Banzhaf)."""
    count, each = set_count(measure, inputs, sampled=True), np.arange(inputs, dtype=np.int16)
    if measure == "shapley":  # set k holds the first k inputs
        places = random.permuted(np.tile(each, (rounds, 1)), axis=1)
        before = places[..., None]
        return Game(count, lambda r, k: places[r] < k[:, None], before, before + 1, np.ones(1))
    coins = random.integers(2, size=(rounds, inputs), dtype=bool)

    def members(r: Array, k: Array) -> Array:  # set 1 is the coins', and set 2 + i has coin i turned over
        return np.asarray((coins[r] ^ (each + 2 == k[:, None])) & (k[:, None] > 0))

    without, including = np.where(coins, each + 2, 1), np.where(coins, 1, each + 2)
    return Game(count, members, without[..., None], including[..., None], np.ones(1))
