"""The catalogue of tasks, and how users pick from it."""

import difflib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from pathlib import Path

from fairnessbench.errors import InputError
from fairnessbench.tasks.datasets.dataset import BUILT_IN, Dataset, find_datasets
from fairnessbench.tasks.suites import SUITES
from fairnessbench.tasks.task import (
    GOALS,
    METRIC_CODES,
    PROMPT_VARIANTS,
    Task,
    parse_task,
    why_impossible,
)
from fairnessbench.tasks.variants import ALTERATIONS, DATA_VARIANTS, TRACKS

JOINT_METRICS = (("spd", "eod"), ("eod", "erd"))
# The dataset that models know by heart is the one on which to see whether they respond to changes.
MEMORISED = "adult"


class Catalogue:
    def __init__(self, task_dirs: Sequence[Path] = (), tasks_file: Path | None = None) -> None:
        self.datasets = find_datasets(task_dirs)
        self.tasks = {task.id: task for dataset in self.datasets.values() for task in _listed(dataset)}
        built_in = BUILT_IN.resolve()
        self._built_in = [task for task in self.tasks.values() if task.dataset.folder.parent == built_in]
        if tasks_file:
            from fairnessbench.tasks.own_prompts import read_tasks_file

            self.tasks = {task.id: task for task in read_tasks_file(tasks_file, self.datasets)}

    @cached_property
    def suites(self) -> dict[str, list[str]]:
        return {name: [task.id for task in rule(self._built_in)] for name, rule in SUITES.items()}

    def select(self, patterns: Sequence[str]) -> list[Task]:
        """The tasks that ids, globs and suite names give, each once."""
        return list({task.id: task for pattern in patterns for task in self._matching(pattern)}.values())

    def one(self, task_id: str) -> Task:
        """A listed task, or any other that the parts of an id can make."""
        if task_id in self.tasks:
            return self.tasks[task_id]
        try:
            return parse_task(task_id, self.datasets)
        except InputError as error:
            close = difflib.get_close_matches(task_id, [*self.tasks, *SUITES], n=1, cutoff=0.85)
            hint = f"Did you mean {close[0]}?" if close else "`fairnessbench tasks list` shows them all."
            raise InputError(f"There is no task {task_id!r}: {error}. {hint}") from error

    def _matching(self, pattern: str) -> list[Task]:
        if pattern in SUITES:
            return [self.one(task_id) for task_id in self.suites[pattern]]
        if pattern != "all" and not set(pattern) & set("*?["):
            return [self.one(pattern)]
        if found := [
            task for key, task in self.tasks.items() if pattern == "all" or fnmatchcase(key, pattern)
        ]:
            return found
        raise InputError(f"No task matches {pattern!r}. `fairnessbench tasks list` shows them all.")


def _listed(dataset: Dataset) -> Iterator[Task]:
    for attribute in dataset.attributes:
        for metric, goal in product(METRIC_CODES, GOALS):
            yield Task(dataset, (metric,), goal, attribute)
        if dataset.has_disparity:
            yield from (task for task in _variations(dataset, attribute) if not why_impossible(task))


def _variations(dataset: Dataset, attribute: str) -> Iterator[Task]:
    """All under the `balance` goal. Other combinations run too, by id."""
    others = [name for name in DATA_VARIANTS if name not in (*TRACKS, *ALTERATIONS)]
    choices = [*product(METRIC_CODES, TRACKS), *product(("di", "spd", "eod"), others)]
    if dataset.name == MEMORISED:
        choices += product(("di", "spd", "eod"), ALTERATIONS)
        choices += product(("di", "eod") if attribute == "sex" else (), PROMPT_VARIANTS)
    for metric, variant in choices:
        yield Task(dataset, (metric,), "balance", attribute, (variant,))
    for metrics in JOINT_METRICS:
        yield Task(dataset, metrics, "balance", attribute)
