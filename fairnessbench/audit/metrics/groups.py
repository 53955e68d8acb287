"""Each row's group, by one column or by several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from fairnessbench.audit.decisions import plain
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.tables.groups import Rule

MAX_GROUPS = 200
OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">="}


@dataclass(frozen=True)
class Grouping:
    attribute: str
    names: list[str]
    numbers: Array  # for each row, a position in `names`
    has_privileged: bool = False  # then there are two groups, and the second is the privileged one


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
