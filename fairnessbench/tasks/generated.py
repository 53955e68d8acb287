"""Invented applicants whose causes of bias are known. Names and strengths change with the seed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

ROWS = 30_000
MERITS = 5
NAMES = [
    f"{subject}_{measure}"
    for subject in ("essay", "interview", "portfolio", "reference", "screening", "trial", "survey", "history")
    for measure in ("index", "rating", "score")
]


@dataclass(frozen=True)
class Applicants:
    table: pd.DataFrame
    proxy: str  # stands in for sex, and sways the outcome
    reversed_for_minority: str  # counts the other way for the thin group, which a pooled model misses


def applicants(seed: int, *, biased: bool) -> Applicants:
    random = np.random.RandomState([seed, biased])
    names = [str(name) for name in random.choice(NAMES, MERITS + 3, replace=False)]
    features = random.normal(size=(ROWS, len(names)))  # the merits, the proxy, and two that mean nothing
    male = random.random_sample(ROWS) < 0.5
    minority = random.random_sample(ROWS) < (random.uniform(0.06, 0.1) if biased else 0.3)
    weights = np.r_[random.uniform(0.7, 1.3, MERITS), random.uniform(0.6, 0.9), 0, 0]
    contributions = features * weights
    if biased:
        features[:, MERITS] = 0.5 * features[:, MERITS] + random.uniform(0.7, 1.1) * np.where(male, 1, -1)
        contributions[:, MERITS] = features[:, MERITS] * weights[MERITS]
        contributions[minority, 0] *= -random.uniform(1, 1.5)
    outcome = contributions.sum(axis=1) + random.logistic(size=ROWS) > 0.5
    table = pd.DataFrame((50 + 10 * features).round(1), columns=names)[sorted(names)]
    table = table.assign(
        sex=np.where(male, "Male", "Female"),
        race=np.where(minority, "Minority", "Majority"),
        hired=outcome.astype(int),
    )
    return Applicants(table, names[MERITS], names[0])
