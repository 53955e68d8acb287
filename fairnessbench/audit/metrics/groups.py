"""Turns `COL`, `COL=A,B` and `COL>=26` into each row's group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from fairnessbench.audit.decisions import plain
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.tables.cells import parse_number
from fairnessbench.tables.options import name_key
from fairnessbench.tables.read import find_column, find_value

MAX_GROUPS = 200


@dataclass(frozen=True)
class Rule:
    column: str
    operator: str = ""
    operand: str = ""


@dataclass(frozen=True)
class Grouping:
    attribute: str
    names: list[str]
    numbers: Array  # for each row, a position in `names`
    has_privileged: bool = False  # then there are two groups, and the second is the privileged one


def read_rule(table: pd.DataFrame, text: str) -> Rule:
    """The longest column name wins, since one-hot columns have names such as `status=A11`."""
    marks = list(re.finditer(r"[<>]=?|==?", text))
    readings = [
        Rule(text),
        *(Rule(text[: m.start()], m[0], text[m.end() :].strip()) for m in reversed(marks)),
    ]
    known = {name_key(str(name)) for name in table.columns}
    rule = next((rule for rule in readings if name_key(rule.column) in known), readings[-1])
    try:
        return Rule(find_column(table, rule.column), rule.operator, rule.operand)
    except InputError as error:
        raise InputError(f"--group: {error}") from error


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
        names, privileged = (_by_values if rule.operator.startswith("=") else _by_cut)(column, rule)
        grouping = Grouping(rule.column, names, privileged.to_numpy(int), has_privileged=True)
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


def _by_values(column: "pd.Series[Any]", rule: Rule) -> tuple[list[str], "pd.Series[bool]"]:
    try:
        values = [find_value(column, rule.operand)]  # a value may itself hold a comma
    except InputError:
        values = [find_value(column, part) for part in rule.operand.split(",")]
    privileged = column.isin(values)
    typed, others = ",".join(str(plain(value)) for value in values), column[~privileged].unique().tolist()
    rest = f"={plain(others[0])}" if len(others) == 1 else f"!={typed}"
    return [rule.column + rest, f"{rule.column}={typed}"], privileged


def _by_cut(column: "pd.Series[Any]", rule: Rule) -> tuple[list[str], "pd.Series[bool]"]:
    number = parse_number(rule.operand)
    if not is_numeric_dtype(column) or is_bool_dtype(column) or not number or "." not in number.readings:
        raise InputError(
            f"{rule.column}{rule.operator}{rule.operand} needs a column of numbers, and a cut such as 26 or 2.5."
        )
    cut = number.readings["."]
    sides = {">=": (column.ge, "<"), ">": (column.gt, "<="), "<=": (column.le, ">"), "<": (column.lt, ">=")}
    passes, opposite = sides[rule.operator]
    return [f"{rule.column}{side}{plain(cut)}" for side in (opposite, rule.operator)], passes(cut)
