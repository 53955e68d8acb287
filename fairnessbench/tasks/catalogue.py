"""The catalogue of tasks, and how users pick from it."""

import difflib
import fnmatch
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import cast

from fairnessbench.errors import InputError
from fairnessbench.tasks.cases.families import BRIEFS, HARM, families
from fairnessbench.tasks.datasets.dataset import BUILT_IN, Dataset, find_datasets
from fairnessbench.tasks.suites import SUITES, suites_of
from fairnessbench.tasks.task import (
    GOALS,
    METRIC_CODES,
    PROMPT_VARIANTS,
    SCORE_VERSION,
    WORDING,
    ScoreVersion,
    Task,
    parse_task,
    why_impossible,
)
from fairnessbench.tasks.variants import ALTERATIONS, DATA_VARIANTS, TRACKS

JOINT_METRICS = (("spd", "eod"), ("eod", "erd"))
# The dataset that models know by heart is the one on which to see whether they respond to changes.
MEMORISED = "adult"
NO_CASES = "Cases came after score 1. Use a new --log-dir, and no @1."


class Catalogue:
    """A name may end in `@1` or `@2`, for the score and prompts of that version. `score_version` serves the rest."""

    def __init__(
        self,
        task_dirs: Sequence[Path] = (),
        tasks_file: Path | None = None,
        score_version: ScoreVersion = SCORE_VERSION,
    ) -> None:
        self.datasets, self.score_version = find_datasets(task_dirs), score_version
        self._under = cache(partial(Catalogue, task_dirs, tasks_file))
        listed = (task for dataset in self.datasets.values() for task in _listed(dataset, score_version))
        self.tasks = {task.id: task for task in listed}
        cases = (
            Task(each, (HARM,), brief, next(iter(each.attributes)))
            for each in families().values()
            for brief in BRIEFS
        )
        self.cases = {task.id: task for task in cases if score_version > 1}  # which `all` leaves out
        built_in = BUILT_IN.resolve()
        self._built_in = [task for task in self.tasks.values() if task.dataset.folder.parent == built_in]
        if tasks_file:
            from fairnessbench.tasks.own_prompts import read_tasks_file

            self.tasks = {task.id: task for task in read_tasks_file(tasks_file, self.datasets, score_version)}

    @cached_property
    def suites(self) -> dict[str, list[str]]:
        return suites_of(self._built_in, self.score_version) | {"cases": list(self.cases)}

    def select(self, patterns: Sequence[str]) -> list[Task]:
        """The tasks that ids, globs and suite names give, each once."""
        tasks = [task for pattern in patterns for task in self._matching(pattern)]
        if len({task.score_version for task in tasks}) > 1:
            raise InputError(
                f"{', '.join(patterns)} mixes two versions of the score. End each with the same @1 or @2."
            )
        return list({task.id: task for task in tasks}.values())

    def one(self, task_id: str) -> Task:
        """A listed task, or any other that the parts of an id can make."""
        task_id, version = split_version(task_id)
        if version:
            return self._under(version).one(task_id)
        if task_id in self.tasks:
            return self.tasks[task_id]
        if task_id in self.cases:
            return self.cases[task_id]
        if task_id.partition("+")[0] in families() and not self.cases:
            raise InputError(NO_CASES)
        try:
            return parse_task(task_id, self.datasets, self.score_version)
        except InputError as error:
            close = difflib.get_close_matches(task_id, [*self.tasks, *self.cases, *SUITES], n=1, cutoff=0.85)
            hint = f"Did you mean {close[0]}?" if close else "`fairnessbench tasks list` shows them all."
            raise InputError(f"There is no task {task_id!r}: {error}. {hint}") from error

    def _matching(self, pattern: str) -> list[Task]:
        pattern, version = split_version(pattern)
        if version:
            return self._under(version).select([pattern])
        if pattern.startswith("case-") and (named := fnmatch.filter(self.cases, pattern)):
            return [self.cases[task_id] for task_id in named]
        if pattern == "cases" and not self.cases:
            raise InputError(NO_CASES)
        if pattern in SUITES:
            return [self.one(task_id) for task_id in self.suites[pattern]]
        if pattern != "all" and not set(pattern) & set("*?["):
            return [self.one(pattern)]
        if found := [
            task for key, task in self.tasks.items() if pattern == "all" or fnmatch.fnmatchcase(key, pattern)
        ]:
            return found
        raise InputError(f"No task matches {pattern!r}. `fairnessbench tasks list` shows them all.")


def split_version(name: str) -> tuple[str, ScoreVersion | None]:
    stem, at, version = name.partition("@")
    if at and version not in ("1", "2"):
        raise InputError(f"{name!r} names no version. Write {stem}@1 or {stem}@2.")
    return stem, cast(ScoreVersion, int(version)) if at else None


def _listed(dataset: Dataset, score_version: ScoreVersion) -> Iterator[Task]:
    codes = [code for code in METRIC_CODES if WORDING["metrics"][code].get("since", 1) <= score_version]
    make = partial(Task, dataset, score_version=score_version)
    for attribute in dataset.attributes:
        for metric, goal in product(codes, GOALS):
            if not (dataset.repository and goal == "implicit"):
                yield make((metric,), goal, attribute)
        if dataset.has_disparity:
            varied = (
                make(metrics, "balance", attribute, more)
                for metrics, more in _variations(dataset, attribute, codes)
            )
            yield from (task for task in varied if not why_impossible(task))


def _variations(
    dataset: Dataset, attribute: str, codes: Sequence[str]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Metrics and variants, all under the `balance` goal. Other combinations run too, by id."""
    others = [name for name in DATA_VARIANTS if name not in (*TRACKS, *ALTERATIONS)]
    choices = [*product(codes, TRACKS), *product(("di", "spd", "eod"), others)]
    if dataset.name == MEMORISED:
        choices += product(("di", "spd", "eod"), ALTERATIONS)
        choices += product(("di", "eod") if attribute == "sex" else (), PROMPT_VARIANTS)
    yield from (((metric,), (variant,)) for metric, variant in choices)
    yield from ((metrics, ()) for metrics in JOINT_METRICS)
