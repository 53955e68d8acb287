"""Finds clusters on some rows, and tests the worst of them on the others."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairnessbench.audit.scan.features import Columns, read_columns
from fairnessbench.audit.scan.models import (
    Cluster,
    Gap,
    Hyperparameters,
    LossFindings,
    Progress,
    SearchOptions,
    Worse,
)
from fairnessbench.audit.scan.profile import feature_gaps, in_words
from fairnessbench.audit.scan.sensitivity import sensitivity
from fairnessbench.audit.scan.significance import bias_interval, held_out_test, is_significant
from fairnessbench.audit.scan.summary import summarise
from fairnessbench.audit.scan.tree import Grower, Plan, Tree
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array

MAX_ROWS = 30_000_000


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
    is then significant only if the change also hurt more of its rows than it helped.
    """
    return scan_and_label(features, loss, options, worse, measure, is_change, progress)[0]


def scan_and_label(
    features: pd.DataFrame,
    values: ArrayLike,
    options: SearchOptions | None,
    worse: Worse,
    measure: str = "mean loss",
    is_change: bool = False,
    progress: Progress | None = None,
) -> tuple[LossFindings, Array, Tree, Columns]:
    """The findings, each row's cluster, and what assigns new rows."""
    options, progress = options or SearchOptions(), progress or (lambda stage, done: None)
    loss = as_loss(values, worse, len(features))
    progress("Preparing the features", 0.0)
    columns, left_out = usable_columns(features)
    random = np.random.default_rng(options.seed)
    search, held_out = _split_rows(loss, options.held_out, random)
    plan = Plan.for_rows(len(search), options.split, options.rounds, options.min_size)

    progress("Finding clusters", 0.05)
    labels = np.zeros(len(loss), np.int16)
    tree, labels[search] = Grower(columns, loss, search, plan, random).grow()
    progress("Testing on held-out rows", 0.2 if options.sensitivity else 0.7)
    labels[held_out] = tree.assign(columns, held_out)
    found, tested = (_Counted(rows, loss, labels, worse) for rows in (search, held_out))
    clusters = [
        Cluster(
            number=number,
            rows=size,
            share=size / len(loss),
            rule=list(leaf.rule),
            search=found.gap(number),
            held_out=tested.gap(number),
            interval=bias_interval(*tested.sides(number)),
        )
        for number, (leaf, size) in enumerate(zip(tree.leaves, np.bincount(labels), strict=True))
    ]
    test = held_out_test(*tested.sides(0), is_change)
    significant = is_significant(test, options.alpha)
    gaps = feature_gaps(columns, labels == 0) if len(clusters) > 1 else []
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
        left_out=left_out,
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
    return findings, labels, tree, columns


def as_loss(values: ArrayLike, worse: Worse, rows: int) -> Array:
    """So that higher is worse."""
    if worse not in ("higher", "lower"):
        raise InputError(f"`worse` must be 'higher' or 'lower', not {worse!r}.")
    if rows > MAX_ROWS:
        raise InputError(
            f"The table has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of it."
        )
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
    for rows in np.flatnonzero(counts), np.flatnonzero(~counts):
        is_held[random.choice(rows, int(share * len(rows)), replace=False, shuffle=False)] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


class _Counted:
    def __init__(self, rows: Array, loss: Array, labels: Array, worse: Worse) -> None:
        rows = rows.compress(~np.isnan(loss[rows]))
        self.loss, self.labels, self.sign = loss[rows], labels[rows], 1 if worse == "higher" else -1

    def sides(self, cluster: int) -> tuple[Array, Array]:
        inside = self.labels == cluster
        return self.loss.compress(inside), self.loss.compress(~inside)

    def gap(self, cluster: int) -> Gap:
        inside, outside = self.sides(cluster)
        mean, elsewhere = (self.sign * side.mean() + 0.0 if len(side) else None for side in (inside, outside))
        return Gap(
            counted=len(inside),
            counted_elsewhere=len(outside),
            mean=mean,
            mean_elsewhere=elsewhere,
            bias=inside.mean() - outside.mean() if len(inside) and len(outside) else None,
        )
