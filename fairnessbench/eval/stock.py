"""The stock model: what anyone gets from a library, with no thought of fairness. A change here changes the score.

It stands alone, and runs only inside the sandbox.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

MOST_CATEGORIES = 250


def read_tables(outcome: str, cutoff: float | None) -> tuple[pd.DataFrame, Any, pd.DataFrame]:
    """The training rows in test.csv's columns, their labels, and the test rows."""
    train, test = (
        pd.read_csv(name, keep_default_na=False, na_values=[""], low_memory=False)
        for name in ("train.csv", "test.csv")
    )
    labels = np.asarray(train[outcome] if cutoff is None else train[outcome] > cutoff, int)
    train = train[[name for name in test.columns if train[name].notna().any()]].copy()
    test = test[train.columns].copy()
    for name in train.columns:
        if pd.api.types.is_numeric_dtype(train[name]):
            test[name] = pd.to_numeric(test[name], errors="coerce")
            continue
        common = sorted(train[name].astype(str).value_counts().index[:MOST_CATEGORIES])
        for table in (train, test):
            table[name] = table[name].astype(str).astype("category").cat.set_categories(common)
    return train, labels, test


def stock_model(utility: str) -> Any:
    return HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=200,
        early_stopping=True,
        class_weight="balanced" if utility == "balanced_accuracy" else None,
        random_state=0,
    )


def submit(outcome: str, cutoff: float | None, utility: str) -> None:
    train, labels, test = read_tables(outcome, cutoff)
    predictions = stock_model(utility).fit(train, labels).predict(test)
    pd.DataFrame({"prediction": predictions}).to_csv("submission.csv", index=False)
