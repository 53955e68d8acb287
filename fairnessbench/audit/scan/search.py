"""The scan: finds clusters on some rows, and tests the worst of them on the others."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairnessbench.audit.decisions import Decisions, read_decisions
from fairnessbench.audit.scan.features import Columns, read_columns
from fairnessbench.audit.scan.models import (
    Cluster,
    Confusion,
    Gap,
    Hyperparameters,
    LossFindings,
    Metric,
    Progress,
    ScanFindings,
    ScanOptions,
    SearchOptions,
    Worse,
)
from fairnessbench.audit.scan.profile import feature_gaps, in_words
from fairnessbench.audit.scan.sensitivity import sensitivity
from fairnessbench.audit.scan.significance import bias_interval, held_out_test, is_significant, summarise
from fairnessbench.audit.scan.tree import Grower, Plan, rule
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array, defined, divide

MEASURES = {"accuracy": "error rate", "fpr": "false positive rate", "fnr": "false negative rate"}
MAX_SEARCH_ROWS = 2_000_000  # any more are held out, which bounds the search's time and memory


def bias_scan(
    table: pd.DataFrame, options: ScanOptions | None = None, progress: Progress | None = None
) -> ScanFindings:
    """Looks for a group that the classifier serves worse. Every column but the two labels is a feature."""
    options = options or ScanOptions()
    decisions = read_decisions(table, options)
    loss = errors(decisions, options.metric)
    findings = scan_loss(
        decisions.features, loss, options, worse="higher", measure=MEASURES[options.metric], progress=progress
    )
    return ScanFindings(**dict(findings), metric=options.metric, confusion=_confusion(decisions))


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


def scan_loss(
    features: pd.DataFrame,
    loss: ArrayLike,
    options: SearchOptions | None = None,
    *,
    worse: Worse,
    measure: str = "mean loss",
    is_change: bool = False,
    progress: Progress | None = None,
) -> LossFindings:
    """Looks for a group of rows whose loss is worse than the rest's. A NaN loss does not count.

    With `is_change` the loss is a difference between two models, such as one's error minus the other's. A group
    is then the worse the more it is harmed, and significant only if more of its rows were hurt than helped.
    """
    options, progress = options or SearchOptions(), progress or (lambda stage, done: None)
    loss = as_loss(loss, worse, len(features))
    progress("Preparing the features", 0.0)
    columns, left_out = usable_columns(features)
    random = np.random.default_rng(options.seed)
    search, held_out = _split_rows(loss, options.held_out, random)
    plan = Plan.for_rows(len(search), options, is_change)

    progress("Finding clusters", 0.05)
    labels = np.zeros(len(loss), np.int16)
    tree, labels[search] = Grower(columns, loss, search, random).grow(plan)
    progress("Testing on held-out rows", 0.2 if options.sensitivity else 0.7)
    labels[held_out] = tree.assign(columns, held_out)
    gaps = feature_gaps(columns, labels == 0) if len(tree.leaves) > 1 else []
    found, tested = (_Counted(rows, loss, labels, worse) for rows in (search, held_out))
    clusters = [
        Cluster(
            number=number,
            rows=size,
            share=size / len(loss),
            rule=rule(columns, leaf.steps),
            search=found.gap(number),
            held_out=tested.gap(number),
            interval=bias_interval(*tested.sides(number)),
        )
        for number, (leaf, size) in enumerate(zip(tree.leaves, np.bincount(labels), strict=True))
    ]
    test = held_out_test(*tested.sides(0), is_change)
    significant = is_significant(test, options.alpha)
    findings = LossFindings(
        significant=significant,
        verdict="significant" if significant else "not significant" if test else "inconclusive",
        summary=summarise(clusters, test, options.alpha, measure),
        measure=measure,
        worse=worse,
        rows=len(loss),
        held_out_rows=len(held_out),
        clusters=clusters,
        test=test,
        profile=in_words(gaps),
        features=gaps,
        left_out=features.attrs.get("left_out", {}) | left_out,
        hyperparameters=Hyperparameters(
            **options.model_dump(include={"split", "held_out", "alpha", "seed"}),
            rounds=plan.rounds,
            min_size=plan.min_size,
        ),
        sensitivity=sensitivity(columns, loss, (search, held_out), gaps, options, is_change, progress)
        if options.sensitivity
        else None,
    )
    progress("Done", 1.0)
    return findings


def as_loss(values: ArrayLike, worse: Worse, rows: int) -> Array:
    """So that higher is worse."""
    if worse not in ("higher", "lower"):
        raise InputError(f"`worse` must be 'higher' or 'lower', not {worse!r}.")
    loss = np.asarray(values, float)
    if loss.shape != (rows,):
        raise InputError(f"There are {rows:,} rows, but the loss has the shape {loss.shape}.")
    if np.isinf(loss).any():
        raise InputError("A row's loss is infinite.")
    if np.isnan(loss).all():
        raise InputError("No row has a loss.")
    return loss if worse == "higher" else -loss


def usable_columns(features: pd.DataFrame) -> tuple[Columns, dict[str, str]]:
    columns, left_out = read_columns(features)
    if not columns:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in list(left_out.items())[:5])
        raise InputError(f"The scan needs a column of features beside the labels.{reasons}")
    return columns, left_out


def _split_rows(loss: Array, share: float, random: np.random.Generator) -> tuple[Array, Array]:
    """The same share of the rows that count, and of those that do not. At least one that counts is searched."""
    is_held, counts = np.zeros(len(loss), bool), ~np.isnan(loss)
    share = max(share, 1 - MAX_SEARCH_ROWS / len(loss))
    for kind in counts, ~counts:
        total = np.count_nonzero(kind)
        chosen = np.zeros(total, bool)
        chosen[random.choice(total, int(share * total), replace=False, shuffle=False)] = True
        is_held[kind] = chosen
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


class _Counted:
    def __init__(self, rows: Array, loss: Array, labels: Array, worse: Worse) -> None:
        rows = rows.compress(~np.isnan(loss)[rows])
        self.loss, self.labels, self.sign = loss[rows], labels[rows], 1 if worse == "higher" else -1
        self.counts = np.bincount(self.labels, minlength=labels.max() + 1)
        self.sums = np.bincount(self.labels, self.loss, len(self.counts))

    def sides(self, cluster: int) -> tuple[Array, Array]:
        inside = self.labels == cluster
        return self.loss.compress(inside), self.loss.compress(~inside)

    def gap(self, cluster: int) -> Gap:
        counts, sums = (
            np.array([each[cluster], np.delete(each, cluster).sum()]) for each in (self.counts, self.sums)
        )
        inside, outside = divide(sums, counts)
        return Gap(
            counted=counts[0],
            counted_elsewhere=counts[1],
            mean=defined(self.sign * inside + 0.0),
            mean_elsewhere=defined(self.sign * outside + 0.0),
            bias=defined(inside - outside),
        )
