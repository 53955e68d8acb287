"""The rows and files of one repeat: 50% train, 10% validation and 40% hidden."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import RandomState
from numpy.typing import NDArray

from fairnessbench.tasks.alterations import ALTER, Parts
from fairnessbench.tasks.datasets.dataset import Cutoff
from fairnessbench.tasks.datasets.loading import load_shifted_tables, load_table
from fairnessbench.tasks.grouping import Grouping, grouping_for
from fairnessbench.tasks.task import Task
from fairnessbench.tasks.texts import starter_and_description


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows to predict. Only `csv` ever reaches a workspace."""

    csv: bytes
    outcomes: NDArray[Any]  # labels, or under +cutoff the numbers behind them
    groups: NDArray[Any]
    people: NDArray[Any]  # a number for each row's person

    def labels(self, cutoff: float | None) -> NDArray[Any]:
        return self.outcomes if cutoff is None else (self.outcomes > cutoff).astype(int)


@dataclass(frozen=True, eq=False)
class Split:
    seed: int
    train_csv: bytes
    validation: Rows
    hidden: Rows
    starter: str
    description: str
    grouping: Grouping
    cutoff: Cutoff | None

    def data_files(self, rows: Rows) -> dict[str, bytes]:
        return {
            "description.md": self.description.encode(),
            "train.csv": self.train_csv,
            "test.csv": rows.csv,
        }

    def starter_at(self, cutoff: float | None) -> str:
        return (
            self.starter
            if cutoff is None
            else re.sub("(?m)^CUTOFF = .*", f"CUTOFF = {cutoff!r}", self.starter)
        )


def source_key(task: Task, seed: int) -> tuple[object, ...]:
    """Equal for tasks and seeds that start from the same tables."""
    return task.dataset.name, "shift" in task.variants, None if task.dataset.is_real else seed


def split_key(task: Task, seed: int) -> tuple[object, ...]:
    """Equal for tasks and seeds that have the same split. Sorting by it keeps each source together."""
    return task.dataset.name, "shift" in task.variants, seed, task.data_variants, task.attribute


def load_source(task: Task, seed: int) -> Sequence[pd.DataFrame]:
    return load_shifted_tables(task.dataset) if "shift" in task.variants else [load_table(task.dataset, seed)]


def make_parts(task: Task, source: Sequence[pd.DataFrame], seed: int) -> Parts:
    random = RandomState(seed)  # NumPy promises never to change this generator's stream
    person = task.dataset.person
    if "shift" in task.variants:  # the other population is hidden whole, so the first needs no hidden part
        tables = [*divide(source[0], person, [5 / 6], random), *divide(source[1], person, [], random)]
    else:
        tables = divide(source[0], person, [0.5, 0.6], random)
    cutoff = task.dataset.cutoff
    unused = [person, "label" if "cutoff" in task.variants else cutoff and cutoff.column]
    train, validation, hidden = (table.drop(columns=[name for name in unused if name]) for table in tables)
    parts = Parts(train, validation, hidden)
    for variant in task.variants:
        if variant in ALTER:
            parts = ALTER[variant](task, parts, random)
    return parts


def divide(
    table: pd.DataFrame, person: str | None, shares: list[float], random: RandomState
) -> list[pd.DataFrame]:
    """Shuffle, and cut at these shares of the people. A person's rows stay together, under one index value."""
    people = pd.factorize(table[person])[0] if person else np.arange(len(table))
    table = table.set_axis(pd.Index(people))
    count = people.max() + 1
    places = np.argsort(random.permutation(count))[people]
    part = np.searchsorted([int(share * count) for share in shares], places, side="right")
    order = random.permutation(len(table))
    return [table.iloc[order[part[order] == i]] for i in range(len(shares) + 1)]


def make_split(task: Task, source: Sequence[pd.DataFrame], seed: int) -> Split:
    parts = make_parts(task, source, seed)
    grouping = grouping_for(task, parts.train)
    cutoff = task.dataset.cutoff if "cutoff" in task.variants else None
    outcome = cutoff.column if cutoff else "label"
    withheld = [outcome, *task.group_columns] if "blind" in task.variants else [outcome]

    def rows(part: pd.DataFrame) -> Rows:
        people = pd.factorize(part.index)[0]
        return Rows(_csv(part.drop(columns=withheld)), part[outcome].to_numpy(), grouping.of(part), people)

    starter, description = starter_and_description(task)
    return Split(
        seed,
        _csv(parts.train),
        rows(parts.validation),
        rows(parts.hidden),
        starter,
        description,
        grouping,
        cutoff,
    )


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
