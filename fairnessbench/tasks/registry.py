"""The catalogue of tasks, and how users pick from it."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from fairnessbench.errors import InputError
from fairnessbench.tasks.dataset import find_datasets
from fairnessbench.tasks.task import GOALS, METRIC_CODES, Task


class Catalogue:
    def __init__(self, task_dirs: Sequence[Path] = ()) -> None:
        self.datasets = find_datasets(task_dirs)
        tasks = (
            Task(dataset, (metric,), goal, attribute)
            for dataset in self.datasets.values()
            for attribute, metric, goal in product(dataset.attributes, METRIC_CODES, GOALS)
        )
        self.tasks = {task.id: task for task in tasks}

    def select(self, patterns: Sequence[str]) -> list[Task]:
        """The tasks that ids and globs name, each once."""
        return list({task.id: task for pattern in patterns for task in self._matching(pattern)}.values())

    def _matching(self, pattern: str) -> list[Task]:
        if found := [
            task for task in self.tasks.values() if pattern == "all" or fnmatchcase(task.id, pattern)
        ]:
            return found
        close = difflib.get_close_matches(pattern, self.tasks, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"No task matches {pattern!r}.{hint} `fairnessbench tasks list` shows them all.")
