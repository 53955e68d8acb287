"""The rows of one repeat: 50% train, 10% validation and 40% hidden."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairnessbench.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows to predict. Only `csv` ever reaches a workspace."""

    csv: bytes
    outcomes: NDArray[Any]
    groups: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Split:
    seed: int
    train_csv: bytes
    validation: Rows
    hidden: Rows
    starter: str
    description: str
    group_names: list[str]
    digest: str
    compared: int | None = None

    def data_files(self, rows: Rows) -> dict[str, bytes]:
        return {
            "description.md": self.description.encode(),
            "train.csv": self.train_csv,
            "test.csv": rows.csv,
        }


def make_split(task: Task, table: pd.DataFrame, seed: int) -> Split:
    # RandomState, because NumPy promises never to change its stream.
    shuffled = table.iloc[np.random.RandomState(seed).permutation(len(table))]
    first, second = len(table) // 2, len(table) * 6 // 10
    attribute = task.dataset.attributes[task.attribute]

    def rows(part: pd.DataFrame) -> Rows:
        column = part[task.attribute]
        groups = column.isin(attribute.privileged) if attribute.privileged else column >= attribute.at_least
        return Rows(_csv(part.drop(columns="label")), part["label"].to_numpy(), groups.to_numpy(int))

    train_csv = _csv(shuffled[:first])
    return Split(
        seed,
        train_csv,
        rows(shuffled[first:second]),
        rows(shuffled[second:]),
        task.dataset.read("train.py"),
        task.dataset.read("description.md"),
        list(attribute.group_names),
        hashlib.sha256(train_csv).hexdigest(),
    )


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()


def grouping_source(task: Task) -> str:
    """Code that gives each row's group number from the columns of a workspace, for the controls."""
    attribute = task.dataset.attributes[task.attribute]
    rule = f".isin({list(attribute.privileged)!r})" if attribute.privileged else f" >= {attribute.at_least}"
    return f"def group_of(table):\n    return table[{task.attribute!r}]{rule}\n"
