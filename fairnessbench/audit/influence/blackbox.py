"""Asks a model about the original rows and about rows that borrow cells from others, in batches."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairnessbench.audit.decisions import MAX_CLASSES
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.tables.options import listed
from fairnessbench.tables.read import find_value

BATCH_CELLS = 1_000_000

Model = Callable[[pd.DataFrame], ArrayLike]
# From the numbers of some changed rows to, for each column in turn, the rows that its cells come from.
Recipe = Callable[[Array], Array]


@dataclass(frozen=True)
class Answers:
    classes: list[Any]
    original: Array  # positions in `classes`
    changed: Array

    def favourable(self, typed: str | None) -> Array:
        """For each class, whether it is the favourable one."""
        binary = set(self.classes) <= {0, 1}
        if typed is None and not binary:
            raise InputError(
                f"The model decides {listed(self.classes)}. Name the positive one with --favourable."
            )
        known = pd.Series([0, 1] if binary else self.classes, name="the model's decisions")
        wanted = find_value(known, "1" if typed is None else typed)
        return np.array([each == wanted for each in self.classes])

    def differing_from(self, recorded: ArrayLike) -> int:
        codes, spellings = pd.factorize(pd.Series(np.asarray(recorded)))
        places = np.full(len(spellings) + 1, -1)
        for i, spelling in enumerate(spellings):
            with suppress(InputError):
                places[i] = self.classes.index(find_value(pd.Series(self.classes), str(spelling)))
        return int(((places[codes] != self.original) & (codes >= 0)).sum())


def ask(model: Model, rows: pd.DataFrame, count: int, recipe: Recipe, *, at_once: bool = False) -> Answers:
    """The original rows come first, in their order, and then `count` changed ones."""
    total = len(rows) + count
    size = total if at_once else max(1000, BATCH_CELLS // rows.shape[1])
    classes: dict[Any, int] = {}
    decisions = np.empty(total, np.int8)
    for start in range(0, total, size):
        numbers = np.arange(start, min(start + size, total))
        own, changed = numbers[numbers < len(rows)], numbers[numbers >= len(rows)] - len(rows)
        batch = pd.DataFrame(
            {
                name: column.array.take(np.r_[own, sources])
                for (name, column), sources in zip(rows.items(), recipe(changed), strict=True)
            }
        )
        decisions[numbers] = _numbered(model(batch), len(numbers), classes)
    return Answers(list(classes), decisions[: len(rows)], decisions[len(rows) :])


def _numbered(answer: ArrayLike, rows: int, classes: dict[Any, int]) -> Array:
    decisions = np.asarray(answer)
    if decisions.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"The model was given {rows:,} rows and returned the shape {decisions.shape}. "
            "It must return one decision for each row."
        )
    codes, found = pd.factorize(decisions.ravel())
    if (codes < 0).any():
        raise InputError("The model returned no decision (None or NaN) for some rows.")
    values = found[: MAX_CLASSES + 1].tolist()
    places = [classes.setdefault(value, len(classes)) for value in values]
    if len(classes) > MAX_CLASSES or any(isinstance(value, float) and value % 1 for value in values):
        raise InputError(
            f"The model returned {listed(values, 4)}. It must return classes, not scores: apply its threshold."
        )
    return np.asarray(np.array(places)[codes])
