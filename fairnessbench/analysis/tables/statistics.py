"""Means, intervals and comparisons for a fixed suite of tasks. docs/statistics.md gives the method."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

LEVEL = 0.05
LEAST_DEGREES = 2
ROUGH_BELOW = 30  # episodes; a rare invalid episode is then likely not to have been seen yet
COMPARISON_COLUMNS = ["first", "second", "pairs", "difference", "low", "high", "p", "p_holm", "verdict"]


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan  # two-sided, against a mean of 0
    caveat: str = ""


def suite_mean(episodes: pd.DataFrame, column: str) -> float:
    """Every task weighs the same, however many of its repeats have a value."""
    return float(episodes.groupby("task")[column].mean().mean())


def estimate(episodes: pd.DataFrame, column: str = "score") -> Estimate:
    """The suite's mean, with the uncertainty that comes from splits and from the agent's own randomness.

    Tasks on one dataset and repeat share their rows, so they form one block. Blocks vary within a dataset,
    and the datasets' variances add up, with Satterthwaite's degrees of freedom.
    """
    rows = episodes.dropna(subset=column)
    if rows.empty:
        return Estimate(np.nan, caveat="no scored episodes")
    values = rows[column].to_numpy(float)
    tasks, datasets, repeats = (pd.factorize(rows[name])[0] for name in ("task", "dataset", "repeat"))
    counts = np.bincount(tasks)
    task_means = np.bincount(tasks, values) / counts
    mean = float(task_means.mean())
    if single := int((counts == 1).sum()):
        return Estimate(
            mean, caveat=f"too little data for an interval: one repeat on {single} of {len(counts)} tasks"
        )

    shape = datasets.max() + 1, repeats.max() + 1
    blocks, present = np.zeros(shape), np.zeros(shape, bool)
    residuals = (values - task_means[tasks]) / np.sqrt(counts * (counts - 1))[tasks] / len(counts)
    np.add.at(blocks, (datasets, repeats), residuals)
    present[datasets, repeats] = True
    variances, degrees = (blocks**2).sum(axis=1), present.sum(axis=1) - 1
    if degrees.sum() < LEAST_DEGREES:
        return Estimate(mean, caveat="too little data for an interval: two repeats on one dataset")
    error = float(np.sqrt(variances.sum()))
    if error < 1e-12:  # t is undefined, but the blocks' agreement still supports a sign test
        p = 1.0 if abs(mean) < 1e-12 else 2.0 ** (1 - present.any(axis=0).sum())
        return Estimate(mean, p=p, caveat="no interval: every repeat gave the same result")
    freedom = variances.sum() ** 2 / (variances**2 / degrees).sum()
    margin = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    caveat = f"rough interval: under {ROUGH_BELOW} episodes" if len(rows) < ROUGH_BELOW else ""
    return Estimate(mean, mean - margin, mean + margin, float(2 * stdtr(freedom, -abs(mean) / error)), caveat)


def compare(episodes: pd.DataFrame) -> pd.DataFrame:
    """Every pair of entrants, on the tasks and repeats that both have, with Holm's correction."""
    scores = episodes.dropna(subset="score").pivot(
        index=["dataset", "task", "repeat"], columns="entrant", values="score"
    )
    order = scores.groupby("task").mean().mean().sort_values(ascending=False, kind="stable").index
    rows = []
    for first, second in combinations(order, 2):
        differences = (scores[first] - scores[second]).dropna()
        found = estimate(differences.reset_index(name="score"))
        rows.append((first, second, len(differences), found.mean, found.low, found.high, found.p, np.nan, ""))
    table = pd.DataFrame(rows, columns=COMPARISON_COLUMNS)
    table["p_holm"] = holm(table["p"].astype(float))
    table["verdict"] = [_verdict(row) for row in table.to_dict("records")]
    return table


def holm(p: "pd.Series[float]") -> "pd.Series[float]":
    tested = p.dropna().sort_values()
    return (tested * np.arange(len(tested), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _verdict(row: dict[Hashable, Any]) -> str:
    if np.isnan(row["p_holm"]):
        return "too little data to compare" if row["pairs"] else "no episodes in common"
    if row["p_holm"] >= LEVEL:
        return "cannot be told apart"
    return f"{row['first'] if row['difference'] > 0 else row['second']} is better"
