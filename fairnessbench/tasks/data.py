"""From a dataset's raw files to its prepared table."""

import runpy

import pandas as pd

from fairnessbench.tasks.dataset import Dataset


def load_table(dataset: Dataset) -> pd.DataFrame:
    """The features and `label`, which is 1 for the favourable outcome."""
    paths = [dataset.folder / file.name for file in dataset.files]
    table: pd.DataFrame = runpy.run_path(str(dataset.folder / "prepare.py"))["prepare"](*paths)
    labels = table.pop(dataset.label) == dataset.favourable
    return table.assign(label=labels.astype(int)).reset_index(drop=True)
