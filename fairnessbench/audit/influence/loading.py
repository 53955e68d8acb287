"""A user's model, from its name."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fairnessbench.audit.influence.blackbox import Model
from fairnessbench.errors import InputError
from fairnessbench.imports import import_named
from fairnessbench.tables.options import listed, tidy, value_key
from fairnessbench.tables.read import find_column


@dataclass(frozen=True)
class Loaded:
    model: Model
    columns: list[str]  # those of the table that it takes


def load_model(name: str, table: pd.DataFrame, *, allow_pickle: bool) -> Loaded:
    with redirect_stdout(sys.stderr):
        is_function = ":" in name and not Path(name).is_file()
        found = import_named(name) if is_function else _model_file(Path(name), allow_pickle)
    predict = getattr(found, "predict", found)
    if not callable(predict):
        raise InputError(f"{name} is a {type(found).__name__}, not a function or a model with `predict`.")
    own_names = [str(each) for each in getattr(found, "feature_names_in_", table.columns)]
    try:
        columns = [find_column(table, each) for each in own_names]
    except InputError as error:
        raise InputError(f"The table lacks one of the model's inputs: {error}") from error
    unnamed = hasattr(found, "n_features_in_") and not hasattr(found, "feature_names_in_")
    if unnamed and found.n_features_in_ != len(columns):
        raise InputError(
            f"The model takes {found.n_features_in_} unnamed columns, and the table has {len(columns)}. "
            "Give its columns in its order, and --drop the rest."
        )

    spellings = _spellings(found, table[columns].set_axis(own_names, axis=1))

    def model(rows: pd.DataFrame) -> Any:
        rows = rows.set_axis(own_names, axis=1)
        for column, spelling in spellings.items():
            rows[column] = rows[column].map(spelling)
        with _users_code(f"The model {name} failed on the table, whose columns are {listed(own_names)}"):
            return predict(rows.to_numpy() if unnamed else rows)

    return Loaded(model, columns)


def _spellings(model: Any, rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """How the model spells the table's categories. Fitted on ` Male`, it would silently ignore `Male`."""
    spellings = {}
    for column, known in _encoded_columns(model):
        if column not in rows or rows[column].dtype != object:
            continue
        theirs, ours = {value_key(tidy(str(each))): each for each in known}, rows[column].dropna().unique()
        exact = set(known)
        spelling = {each: each if each in exact else theirs.get(value_key(str(each)), each) for each in ours}
        if unknown := [each for each in ours if spelling[each] not in exact]:
            logging.getLogger(__name__).warning(
                f"{column!r}: the model was not fitted on {listed(unknown, 4)}."
            )
        if any(each != respelt for each, respelt in spelling.items()):
            spellings[column] = spelling
    return spellings


def _encoded_columns(model: Any) -> Iterator[tuple[str, Any]]:
    """Each column that reaches a scikit-learn encoder as it is, or only imputed, and its categories."""
    steps = [step for _, step in model.steps] if hasattr(model, "named_steps") else [model]
    first = next((step for step in steps if not hasattr(step, "statistics_")), None)
    names, categories = getattr(steps[0], "feature_names_in_", ()), getattr(first, "categories_", ())
    if len(names) == len(categories):
        yield from zip(names, categories, strict=True)
    for _, branch, _ in getattr(first, "transformers_", ()):
        yield from _encoded_columns(branch)


def _model_file(path: Path, allowed: bool) -> Any:
    if not path.is_file() or path.suffix == ".py":
        raise InputError(f"{path} is not a model file. Name one, or a function as module:function.")
    return unpickle(path, allowed)


def unpickle(path: Path, allowed: bool) -> Any:
    import joblib

    if not allowed:
        raise InputError(f"Loading {path} runs any code inside it. If you trust it, add --allow-pickle.")
    sys.path.append(str(Path.cwd()))  # a pipeline may hold the user's own classes
    with _users_code(f"Cannot load {path} as a pickle or joblib file"):
        return joblib.load(path)


@contextmanager
def _users_code(failure: str) -> Iterator[None]:
    """It may fail in any way, and what it prints is not part of the result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{failure}: {type(error).__name__}: {error}") from error
