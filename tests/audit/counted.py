"""Tables of decisions with known counts."""

import pandas as pd

CELLS = ((1, 1), (1, 0), (0, 1), (0, 0))


def with_counts(counts, column="group"):
    """`counts` gives each group's TP, FN, FP and TN."""
    rows = [
        (group, *cell)
        for group, sizes in counts.items()
        for cell, size in zip(CELLS, sizes, strict=True)
        for _ in range(size)
    ]
    return pd.DataFrame(rows, columns=[column, "truth_label", "pred_label"])
