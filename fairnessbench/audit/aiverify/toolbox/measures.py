"""The ten measures, as true rates or as the original computes them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairnessbench.audit.aiverify.toolbox.schema import Entry, Measures, Rates, ToolboxOutput
from fairnessbench.audit.decisions import Decisions, plain
from fairnessbench.audit.metrics.comparing import counts_by_class
from fairnessbench.audit.metrics.groups import combinations, distinct
from fairnessbench.audit.metrics.schema import Label
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import FN, FP, TN, TP, Array, divide, selection_rate
from fairnessbench.tables.options import listed

MAX_PAIRS = 200_000  # over all classes
STAND_INS = {"true": -1, "compatible": 0}  # for an undefined value

# Each is the first cell's share of the two.
SHARES = {
    "True Positive Rate": (TP, FN),
    "True Negative Rate": (TN, FP),
    "Positive Predictive Value Parity": (TP, FP),
    "Negative Predictive Value Parity": (TN, FN),
    "False Positive Rate": (FP, TN),
    "False Negative Rate": (FN, TP),
    "False Discovery Rate": (FP, TP),
    "False Omission Rate": (FN, TN),
}


def toolbox_measures(decisions: Decisions, sensitive: pd.DataFrame, rates: Rates = "true") -> ToolboxOutput:
    """`compatible` divides a group's count by the total over all groups, as the original does."""
    for name, missing in sensitive.isna().sum().items():
        if missing:
            raise InputError(f"{name!r} is empty in {missing:,} of {len(sensitive):,} rows. Fill it in.")
    columns = [distinct(sensitive[name]) for name in sensitive]
    numbers, cells = combinations([positions for positions, _ in columns])
    groups = [[plain(values[i]) for (_, values), i in zip(columns, cell, strict=True)] for cell in cells]
    true_classes = np.unique(decisions.truth)
    if len(groups) < 2:
        raise InputError(f"Every row has the same {listed(sensitive)}, so there are no groups to compare.")
    if len(true_classes) * len(groups) * (len(groups) - 1) // 2 > MAX_PAIRS:
        raise InputError(f"The groups and classes make over {MAX_PAIRS:,} pairs, which is the limit.")
    counts = counts_by_class(decisions, numbers, len(groups))
    return ToolboxOutput(
        sensitive_feature=[str(name) for name in sensitive],
        output_classes=[plain(decisions.classes[i]) for i in true_classes],
        results=[_measures(counts[i], groups, rates) for i in true_classes],
        rates=rates,
    )


def _measures(counts: Array, groups: Sequence[list[Label]], rates: Rates) -> Measures:
    def entries(subjects: Sequence[list[Label]], values: Array) -> list[Entry]:
        return [
            Entry(group=group, metric=STAND_INS[rates], undefined=True)
            if np.isnan(value)
            else Entry(group=group, metric=value)
            for group, value in zip(subjects, values.tolist(), strict=True)
        ]

    wholes = counts if rates == "true" else counts.sum(axis=0)
    found = {
        name: entries(groups, divide(counts[:, cell], wholes[..., cell] + wholes[..., other]))
        for name, (cell, other) in SHARES.items()
    }
    first, second = np.triu_indices(len(groups), 1)
    pairs = [groups[i] + groups[j] for i, j in zip(first.tolist(), second.tolist(), strict=True)]
    shares, selected = selection_rate(counts), counts[:, TP] + counts[:, FP]
    found["Disparate Impact"] = entries(pairs, divide(shares[first], shares[second]))
    found["Equal Selection Parity"] = entries(pairs, abs(selected[first] - selected[second]))
    return Measures.model_validate(found)
