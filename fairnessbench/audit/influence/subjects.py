"""From the names in a question to columns and rows."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.audit.influence.records import Question
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.files.table import find_column, find_value
from fairnessbench.files.table_options import find_name, listed

MAX_GROUPS = 20


def find_inputs(columns: Sequence[str], question: Question) -> dict[str, list[str]]:
    """Each input's name, and its columns."""
    inputs = {column: [column] for column in columns}
    for name in question.together:
        joined = list(dict.fromkeys(each for part in name.split(",") for each in _matching(columns, part)))
        if taken := [column for column in joined if inputs.pop(column, None) is None]:
            raise InputError(f"--together names {listed(taken)} twice.")
        inputs[name] = joined
    if not question.inputs:
        return inputs
    owners = {column: name for name, own in inputs.items() for column in own}
    chosen = (owners[column] for name in question.inputs for column in _matching(columns, name))
    return {name: inputs[name] for name in chosen}


def _matching(columns: Sequence[str], name: str) -> list[str]:
    if name in columns:
        return [name]
    found = [column for column in columns if fnmatchcase(column, name.strip())]
    return found or [find_name(columns, name, "input")]


def find_subject(table: pd.DataFrame, question: Question) -> tuple[str, list[Array]]:
    """Who the quantity is about: in words, and as the rows of each group that it takes a rate in."""
    if question.row:
        if question.row > len(table):
            raise InputError(f"--row {question.row} is past the last row, which is {len(table)}.")
        return f"row {question.row}", [np.array([question.row - 1])]
    if not question.group:
        return "all rows", [np.arange(len(table))]
    column, value = find_group(table, question.group)
    if value is None:
        subject, groups = f"the groups of {column.name}", members_of(column)
    else:
        subject, inside = f"{column.name} = {value}", column.isin([value])
        groups = [np.flatnonzero(inside)]
        if question.quantity == "group":
            return subject, groups
        subject, groups = f"{subject} and the rest", members_of(inside[column.notna()].reindex(column.index))
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(
            f"A disparity is between 2 to {MAX_GROUPS} groups, and --group {question.group} makes {len(groups)}."
        )
    return subject, groups


def find_group(table: pd.DataFrame, group: str) -> "tuple[pd.Series[Any], Any]":
    name, has_value, value = group.partition("=")
    column = table[find_column(table, name)].reset_index(drop=True)
    return column, find_value(column, value) if has_value else None


def members_of(column: "pd.Series[Any]") -> list[Array]:
    """The rows that hold each value. A row with none is in no group."""
    return list(map(np.asarray, column.groupby(column, observed=True, sort=False).indices.values()))
