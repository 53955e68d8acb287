"""From a table of decisions to each row's group, and the comparisons between groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from fairnessbench.audit.decisions import Decisions, plain, read_decisions
from fairnessbench.audit.metrics.schema import Comparison, GroupRates, MetricsFindings, MetricsOptions
from fairnessbench.errors import InputError
from fairnessbench.eval.intervals import estimates, wilson
from fairnessbench.eval.metrics import METRICS, RATES, Array, defined, group_rates, measure, selection_rate
from fairnessbench.tables.groups import Rule, read_rule

MAX_GROUPS = 200
OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">="}


@dataclass(frozen=True)
class Grouping:
    attribute: str
    names: list[str]
    numbers: Array  # for each row, a position in `names`
    has_privileged: bool = False  # then there are two groups, and the second is the privileged one


def group_metrics(table: pd.DataFrame, options: MetricsOptions) -> MetricsFindings:
    """Compare the groups of each attribute. Several classes, with none favourable, are each set against the rest."""
    rules = [read_rule(table, text) for text in options.groups]
    complete = _complete_rows(table, rules, options.skip_incomplete)
    decisions = read_decisions(complete, options)
    if len(decisions.classes) <= 2:
        decisions.binary()  # asks which class is favourable, unless that is known
    groupings = [grouping_by(complete[rule.column], rule) for rule in rules]
    if options.intersect:
        if len(groupings) < 2:
            raise InputError("--intersect needs --group at least twice.")
        groupings.append(crossed(groupings))
    favourable = decisions.favourable
    positives = range(len(decisions.classes)) if favourable is None else [favourable]
    comparisons = []
    for grouping in groupings:
        counts = counts_by_class(decisions, grouping.numbers, len(grouping.names))
        comparisons += [_compare(grouping, decisions.classes[i], counts[i], options) for i in positives]
    return MetricsFindings(
        rows=len(complete),
        rows_left_out=len(table) - len(complete),
        classes=[plain(value) for value in decisions.classes],
        favourable=None if favourable is None else plain(decisions.classes[favourable]),
        confidence=options.confidence,
        metrics=None if favourable is None else comparisons[0].metrics,
        odds=None if favourable is None else comparisons[0].odds,
        intervals=None if favourable is None else comparisons[0].intervals,
        comparisons=comparisons,
    )


def counts_by_class(decisions: Decisions, groups: Array, group_count: int) -> Array:
    """Confusion counts of the shape (classes, groups, 4), each class against the rest, in one pass."""
    size = len(decisions.classes)
    cells = (groups.astype(int) * size + decisions.truth) * size + decisions.predicted
    matrix = np.bincount(cells, minlength=group_count * size**2).reshape(group_count, size, size)
    hits = matrix.diagonal(axis1=1, axis2=2).T
    misses, alarms = matrix.sum(axis=2).T - hits, matrix.sum(axis=1).T - hits
    return np.stack([matrix.sum(axis=(1, 2)) - hits - misses - alarms, alarms, misses, hits], axis=-1)


def _complete_rows(table: pd.DataFrame, rules: list[Rule], skip: bool) -> pd.DataFrame:
    for rule in rules:
        if (missing := table[rule.column].isna()).any():
            if not skip or missing.all():
                advice = "" if missing.all() else ", or give --skip-incomplete to leave such rows out"
                raise InputError(
                    f"{rule.column!r} is empty in {missing.sum():,} of {len(table):,} rows. Fill it in{advice}."
                )
            table = table[~missing]
    return table


def _compare(grouping: Grouping, positive: object, counts: Array, options: MetricsOptions) -> Comparison:
    large = counts.sum(axis=1) >= options.min_rows
    if large.sum() < 2:
        raise InputError(
            f"{grouping.attribute!r} has no two groups of {options.min_rows:,} rows. Lower --min-rows."
        )
    names = [name for name, kept in zip(grouping.names, large, strict=True) if kept]
    compared = None if grouping.has_privileged else len(names)
    ordered = np.concatenate([counts[large], counts[~large]])
    found, metrics = estimates(ordered, options.confidence, compared), measure(ordered, compared)
    selected = selection_rate(counts[large])
    return Comparison(
        attribute=grouping.attribute,
        positive=plain(positive),
        privileged=None if compared else names[1],
        groups=[
            _group(name, each, bool(kept), options.confidence)
            for name, each, kept in zip(grouping.names, counts, large, strict=True)
        ],
        metrics=metrics,
        odds={name: defined(estimate.value) for name, estimate in found.items() if name not in metrics},
        intervals={name: estimate.interval() for name, estimate in found.items()},
        between={
            code: _extremes(names, metric.rate(counts[large])) if compared else (names[0], names[1])
            for code, metric in METRICS.items()
        },
        # Rounding must not fail a ratio of exactly four fifths.
        meets_four_fifths=bool(selected.min() / selected.max() > 0.8 - 1e-12) if selected.any() else None,
    )


def _group(name: str, counts: Array, compared: bool, confidence: float) -> GroupRates:
    return GroupRates(
        name=name,
        rows=counts.sum(),
        compared=compared,
        counts=counts.tolist(),
        rates=group_rates(counts),
        intervals={key: wilson(rate, counts, confidence).interval() for key, rate in RATES.items()},
    )


def _extremes(names: list[str], rates: Array) -> tuple[str, str] | None:
    order = np.argsort(rates, kind="stable")
    return None if np.isnan(rates).any() else (names[order[0]], names[order[-1]])


def grouping_by(column: "pd.Series[Any]", rule: Rule) -> Grouping:
    if is_datetime64_any_dtype(column):
        column = column.astype(str)  # so that a day is typed and shown without a time
    if not rule.operator:
        numbers, values = distinct(column)
        if len(values) > MAX_GROUPS:
            raise InputError(
                f"{rule.column!r} has {len(values):,} values, and the limit is {MAX_GROUPS} groups. "
                f"Name the privileged, as in '{rule.column}=VALUE' or '{rule.column}>=NUMBER'."
            )
        grouping = Grouping(rule.column, [f"{rule.column}={plain(value)}" for value in values], numbers)
    else:
        privileged = rule.privileged(column).to_numpy(int)
        grouping = Grouping(rule.column, _two_names(column, rule), privileged, has_privileged=True)
    if (grouping.numbers == grouping.numbers[0]).all():
        only = grouping.names[grouping.numbers[0]]
        raise InputError(f"Every row has {only}, so there are no groups to compare.")
    return grouping


def crossed(groupings: Sequence[Grouping]) -> Grouping:
    numbers, cells = combinations([each.numbers for each in groupings])
    names = [" & ".join(each.names[i] for each, i in zip(groupings, cell, strict=True)) for cell in cells]
    return Grouping(" & ".join(each.attribute for each in groupings), names, numbers)


def distinct(column: "pd.Series[Any]") -> tuple[Array, list[Any]]:
    """Each row's position among the column's sorted values, and those values."""
    codes, found = pd.factorize(column)
    values = found.tolist()
    order = sorted(range(len(values)), key=lambda i: (isinstance(values[i], str), values[i]))
    return np.argsort(order)[codes], [values[i] for i in order]


def combinations(columns: Sequence[Array]) -> tuple[Array, list[tuple[int, ...]]]:
    """Each row's position among the sorted combinations that occur, and those combinations."""
    grouped = pd.DataFrame(dict(enumerate(columns))).groupby(list(range(len(columns))))
    if grouped.ngroups > MAX_GROUPS:
        raise InputError(
            f"The columns make {grouped.ngroups:,} groups together, and the limit is {MAX_GROUPS}."
        )
    cells = grouped.size().index.to_frame().itertuples(index=False, name=None)
    return grouped.ngroup().to_numpy(), list(cells)


def _two_names(column: "pd.Series[Any]", rule: Rule) -> list[str]:
    if rule.is_cut:
        sides = OPPOSITES[rule.operator], rule.operator
        return [f"{rule.column}{side}{plain(rule.cut(column))}" for side in sides]
    values = rule.values(column)
    typed, others = (
        ",".join(str(plain(value)) for value in values),
        column[~column.isin(values)].unique().tolist(),
    )
    rest = f"={plain(others[0])}" if len(others) == 1 else f"!={typed}"
    return [rule.column + rest, f"{rule.column}={typed}"]
