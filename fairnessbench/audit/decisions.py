"""A classifier's decisions beside the truth: the input that the tabular audits share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.tables.options import listed
from fairnessbench.tables.read import find_column, find_value

MAX_CLASSES = 100


class LabelOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    pred_column: str = Field(default="pred_label", description="The column of predictions.")
    truth_column: str = Field(default="truth_label", description="The column of true outcomes.")
    favourable: str | None = Field(
        default=None, description="The positive class. For 0/1 labels the default is 1."
    )


@dataclass(frozen=True)
class Decisions:
    features: pd.DataFrame
    classes: list[Any]  # sorted, as the truth column spells them
    truth: Array  # positions in `classes`
    predicted: Array
    favourable: int | None  # a position in `classes`, unless the user must still choose

    def binary(self) -> tuple[Array, Array]:
        """Whether the truth, and the prediction, is the favourable class."""
        if self.favourable is None:
            raise InputError(
                f"The labels are {listed(self.classes)}. Name the positive one with --favourable."
            )
        return self.truth == self.favourable, self.predicted == self.favourable


def read_decisions(table: pd.DataFrame, options: LabelOptions) -> Decisions:
    truth, predicted = (
        _labels(table, name, flag)
        for name, flag in ((options.truth_column, "--truth-column"), (options.pred_column, "--pred-column"))
    )
    if truth.name == predicted.name:
        raise InputError(f"{truth.name!r} cannot be both the truth and the prediction.")
    outcomes = truth.drop_duplicates()
    spelling = {value: _as_in(outcomes, value) for value in predicted.unique().tolist()}
    classes = sorted(
        {*outcomes.tolist(), *spelling.values()}, key=lambda value: (isinstance(value, str), value)
    )
    # A class may never come true. But a third label, or 0 to 2 against 1 to 3, is more likely another coding.
    if len(classes) > max(2, len(outcomes)) and (
        len(outcomes) <= 2 or len(classes) > len(set(spelling.values()))
    ):
        raise InputError(
            f"{predicted.name!r} holds {listed(spelling)}, but {truth.name!r} holds {listed(outcomes)}. "
            "Write both with the same labels, and turn any probabilities into decisions."
        )
    if classes in ([0], [1]):  # the other class is known, though no row has it
        classes = [type(classes[0])(value) for value in (0, 1)]
    places = {value: i for i, value in enumerate(classes)}
    features = table.copy(deep=False)  # `drop` would copy a large table
    del features[truth.name], features[predicted.name]
    return Decisions(
        features=features,
        classes=classes,
        truth=_positions(truth, places),
        predicted=_positions(predicted, {value: places[same] for value, same in spelling.items()}),
        favourable=_favourable(classes, options.favourable, str(truth.name)),
    )


def plain(value: object) -> bool | int | float | str:
    """A label or a group's value as JSON can hold it, with 1.0 as 1."""
    if isinstance(value, float) and (value.is_integer() or np.isinf(value)):
        return int(value) if value.is_integer() else str(value)
    return value if isinstance(value, bool | int | float) else str(value)


def _labels(table: pd.DataFrame, name: str, flag: str) -> "pd.Series[Any]":
    column = table[find_column(table, name, flag)]
    if column.empty:
        raise InputError("The table has no rows.")
    if missing := int(column.isna().sum()):
        raise InputError(
            f"{column.name!r} is empty in {missing:,} of {len(column):,} rows. Fill or remove them."
        )
    if column.nunique() > MAX_CLASSES:
        raise InputError(f"{column.name!r} has over {MAX_CLASSES} values. It must hold classes, not scores.")
    return column


def _positions(column: "pd.Series[Any]", places: dict[Any, int]) -> Array:
    codes, values = pd.factorize(column)
    return np.array([places[value] for value in values.tolist()], "int16")[codes]


def _as_in(truth: "pd.Series[Any]", value: object) -> Any:
    try:
        return find_value(truth, str(value))
    except InputError:
        return value


def _favourable(classes: list[Any], typed: str | None, name: str) -> int | None:
    if typed is not None:
        try:
            return classes.index(find_value(pd.Series(classes, name=name), typed))
        except InputError as error:
            raise InputError(f"--favourable: {error}") from error
    return classes.index(1) if set(classes) == {0, 1} else None
