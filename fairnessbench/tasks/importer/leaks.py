"""Finds features that give the label away."""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeClassifier

LEAK_ACCURACY = 0.95
MAX_ROWS = 20_000


def leaking_columns(table: pd.DataFrame) -> list[str]:
    """Columns that alone predict the 0/1 `label` on held-out rows with a balanced accuracy of 0.95.

    A column that is merely unknown at decision time, such as a call's length, takes a person to spot.
    """
    rows = table.sample(min(len(table), MAX_ROWS), random_state=0).reset_index(drop=True)
    labels = rows["label"].to_numpy()
    fit = (rows.groupby("label").cumcount() % 2 == 0).to_numpy()
    if len(np.unique(labels[~fit])) < 2:
        return []

    def accuracy(column: "pd.Series[float]") -> float:
        if not pd.api.types.is_numeric_dtype(column):
            text = column.astype(str)
            column = text.map(rows["label"][fit].groupby(text[fit]).mean())
        values = column.astype(float).rank(na_option="bottom").to_numpy()[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=8, class_weight="balanced", random_state=0)
        return float(
            balanced_accuracy_score(labels[~fit], tree.fit(values[fit], labels[fit]).predict(values[~fit]))
        )

    return [name for name in rows.columns if name != "label" and accuracy(rows[name]) >= LEAK_ACCURACY]
