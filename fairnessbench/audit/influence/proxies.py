"""The unary influence of a protected attribute and of its proxies, from one call of the model."""

from collections.abc import Sequence
from itertools import combinations
from math import comb, prod

import numpy as np
import pandas as pd
from scipy.special import stdtr

from fairnessbench.audit.influence.blackbox import Model, ask
from fairnessbench.audit.influence.sampling import LEAST_DRAWS, RISK, error_after, even_pairs, whole_game
from fairnessbench.audit.influence.subjects import natural_inputs
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.store.audit_records import GroupInfluence, InputEffect

MAX_CELLS = 10_000_000


def find_proxies(
    model: Model,
    rows: pd.DataFrame,
    attribute: Sequence[str],
    groups: Array,
    *,
    compared: int,
    max_predictions: int,
    seed: int,
    recorded: Array | None = None,
) -> GroupInfluence:
    """`groups` holds each row's number, and those below `compared` make the gap. The model decides 0 or 1."""
    own = [name for name in attribute if name in rows]
    named = ({" + ".join(own): own} if own else {}) | natural_inputs(rows.drop(columns=own))
    inputs = list(named.values())
    numbers = np.unique(groups)
    members, count = [np.flatnonzero(groups == number) for number in numbers], int((numbers < compared).sum())
    if count < 2:
        raise InputError("The rows hold fewer than two of the groups.")
    game = whole_game("unary", len(inputs))
    most = min(max_predictions, MAX_CELLS // rows.shape[1]) // (game.sets * len(members))
    if most < LEAST_DRAWS:
        raise InputError(f"{len(inputs):,} inputs are too many to measure in one run.")
    draws = even_pairs(members, len(rows), most, most, np.random.default_rng(seed))
    recipe = draws.recipe(game, inputs, list(rows.columns))
    answers = ask(model, rows, prod(draws.shape(game)), recipe, at_once=True)

    favourable = answers.favourable(None)
    original, hits = favourable[answers.original], favourable[answers.changed].reshape(game.sets, -1)
    shares = np.array([len(each) for each in members]) / len(rows)
    flipped = hits != original[draws.rows]
    flips = np.array([each.mean(axis=1) for each in draws.by_group(flipped)]).T @ shares
    rates = np.array([each.mean(axis=1) for each in draws.by_group(hits)[:count]])  # (groups, sets)
    gaps, shifts = np.ptp(rates, axis=0), np.ptp(rates - rates[:, :1], axis=0)
    changes = draws.by_group(hits[1:].astype(np.int8) - hits[0])[:count]
    # A row's draws lie side by side, and count once between them.
    by_row = [
        change.reshape(len(inputs), min(len(group), change.shape[1]), -1).mean(axis=2)
        for change, group in zip(changes, members, strict=False)
    ]
    risk = RISK / (game.sets * comb(count, 2))
    beyond_chance = _least_p_value(by_row) < risk
    effects = [
        InputEffect(
            input=name,
            flips=max(0, flips[i + 1] - flips[0]),  # net of a random model's own
            feeds_gap=gaps[0] - gaps[i + 1],
            shift=shifts[i + 1],
            is_attribute=columns is own,
            is_proxy=columns is not own and bool(beyond_chance[i]),
        )
        for i, (name, columns) in enumerate(named.items())
    ]
    spread = 2 if flips[0] or max(map(len, members)) > most else 1
    return GroupInfluence(
        gap=np.ptp([original[each].mean() for each in members[:count]]),
        inputs=sorted(effects, key=lambda each: -each.shift),
        error_bound=error_after(sorted(draws.sizes)[:2], risk, spread),
        rows=len(rows),
        predictions=len(rows) + hits.size,
        unstable=flips[0],
        differing_rows=None if recorded is None else answers.differing_from(recorded),
    )


def _least_p_value(changes: Sequence[Array]) -> Array:
    """For each input, the least over pairs of groups that their rows' mean changes are equal.

    It is Welch's test, made cautious: a small group may by chance show no variance, so it gets at least both
    groups' together, and the smaller group gives the degrees of freedom.
    """
    least = np.ones(len(changes[0]))
    for pair in combinations([each for each in changes if each.shape[1] > 1], 2):
        pooled = np.hstack(pair).var(axis=1, ddof=1)
        variance = sum(np.maximum(each.var(axis=1, ddof=1), pooled) / each.shape[1] for each in pair)
        t = abs(pair[0].mean(axis=1) - pair[1].mean(axis=1)) / np.sqrt(np.maximum(variance, 1e-18))
        least = np.minimum(least, 2 * stdtr(min(each.shape[1] for each in pair) - 1, -t))
    return least
