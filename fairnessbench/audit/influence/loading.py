"""A user's model, from its name."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fairnessbench.audit.influence.blackbox import Model
from fairnessbench.errors import InputError
from fairnessbench.files.imports import import_named
from fairnessbench.files.table import find_column


@dataclass(frozen=True)
class Loaded:
    model: Model
    columns: list[str]  # those of the table that it takes


def load_model(name: str, table: pd.DataFrame, *, allow_pickle: bool) -> Loaded:
    with redirect_stdout(sys.stderr):
        is_function = ":" in name and not Path(name).is_file()
        found = import_named(name) if is_function else _unpickled(Path(name), allow_pickle)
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

    def model(rows: pd.DataFrame) -> Any:
        with _users_code(f"The model {name} failed on the table's rows"):
            return predict(rows.to_numpy() if unnamed else rows.set_axis(own_names, axis=1))

    return Loaded(model, columns)


def _unpickled(path: Path, allowed: bool) -> Any:
    import joblib

    if not path.is_file() or path.suffix == ".py":
        raise InputError(f"{path} is not a model file. Name one, or a function as module:function.")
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
