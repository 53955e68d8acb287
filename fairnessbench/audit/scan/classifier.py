"""The scan of a classifier's decisions: which rows count, and which of them are errors."""

import numpy as np
import pandas as pd

from fairnessbench.audit.decisions import Decisions, read_decisions
from fairnessbench.audit.scan.models import Confusion, Metric, Progress, ScanFindings, ScanOptions
from fairnessbench.audit.scan.search import scan_loss
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.tables.options import name_key

MEASURES = {"accuracy": "error rate", "fpr": "false positive rate", "fnr": "false negative rate"}


def bias_scan(
    table: pd.DataFrame, options: ScanOptions | None = None, progress: Progress | None = None
) -> ScanFindings:
    """Looks for a group that the classifier serves worse. Every column but the two labels is a feature."""
    options = options or ScanOptions()
    decisions, features = _apart(table, options)
    loss = errors(decisions, options.metric)
    findings = scan_loss(
        features, loss, options, worse="higher", measure=MEASURES[options.metric], progress=progress
    )
    return ScanFindings(**dict(findings), metric=options.metric, confusion=_confusion(decisions))


def _apart(table: pd.DataFrame, options: ScanOptions) -> tuple[Decisions, pd.DataFrame]:
    """The labels and the features, without the copy that dropping columns makes of a large table."""
    wanted = {name_key(options.truth_column), name_key(options.pred_column)}
    names = [name for name in table.columns if name_key(str(name)) in wanted]
    if len(names) != 2:
        decisions = read_decisions(table, options)
        return decisions, decisions.features
    decisions, features = read_decisions(table[names], options), table.copy(deep=False)
    for name in names:
        del features[name]
    return decisions, features


def errors(decisions: Decisions, metric: Metric) -> Array:
    """1 for an error, 0 for none, and NaN where the metric does not count the row."""
    if metric == "accuracy":
        return np.asarray(decisions.truth != decisions.predicted, float)
    truth, predicted = decisions.binary()
    if not (counts := truth if metric == "fnr" else ~truth).any():
        kind = "positive" if metric == "fnr" else "negative"
        raise InputError(f"No row is truly {kind}, so the {MEASURES[metric]} is undefined.")
    return np.where(counts, truth != predicted, np.nan)


def _confusion(decisions: Decisions) -> Confusion:
    classes = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in decisions.classes]
    counts = np.bincount(decisions.truth * len(classes) + decisions.predicted, minlength=len(classes) ** 2)
    return Confusion(
        classes=classes,
        counts=counts.reshape(len(classes), -1).tolist(),
        positive=None if decisions.favourable is None else classes[decisions.favourable],
    )
