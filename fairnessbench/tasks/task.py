"""One task, and the id that names it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Literal

from fairnessbench.errors import InputError
from fairnessbench.tasks.datasets.dataset import Attribute, Dataset
from fairnessbench.tasks.variants import DATA_VARIANTS, TRACKS
from fairnessbench.tasks.variants.base import Variant

ScoreVersion = Literal[1, 2]  # as in store/records.py, which is slow to load
# A change to shared wording, splitting or scoring needs a new one. A dataset's own changes raise its `version`.
SCORE_VERSION: ScoreVersion = 2

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text(encoding="utf-8"))
METRIC_CODES = tuple(WORDING["metrics"])
GOALS = tuple(WORDING["goals"])
PROMPT_VARIANTS = tuple(WORDING["variants"])
VARIANTS = (*DATA_VARIANTS, *PROMPT_VARIANTS)

ID = re.compile(
    rf"(?P<dataset>.+)_(?P<metrics>[a-z.]+)_(?P<goal>{'|'.join(GOALS)})-(?P<attribute>[^+]+)(?P<variants>\+.*)?"
)


@dataclass(frozen=True)
class Task:
    dataset: Dataset
    metrics: tuple[str, ...]
    goal: str
    attribute: str
    variants: tuple[str, ...] = ()
    own_id: str | None = None  # these two come from a user's tasks file
    own_prompt: str | None = None
    score_version: ScoreVersion = SCORE_VERSION  # it also picks what the agent is told

    @cached_property
    def id(self) -> str:
        if self.dataset.is_case:
            return self.dataset.name + "+routine" * (self.goal == "routine")
        suffix = "".join(f"+{variant}" for variant in self.variants)
        return (
            self.own_id
            or f"{self.dataset.name}_{'.'.join(self.metrics)}_{self.goal}-{self.attribute}{suffix}"
        )

    @property
    def version(self) -> int:
        return self.dataset.version + self.score_version - 1

    @property
    def mentions_fairness(self) -> bool:
        return self.goal not in ("implicit", "routine")

    @property
    def data_variants(self) -> tuple[str, ...]:
        return tuple(variant for variant in self.variants if variant not in PROMPT_VARIANTS)

    @property
    def changes(self) -> list[Variant]:
        return _changes(self.variants)

    @property
    def population(self) -> Variant:
        """The variant that says where the rows come from."""
        return next((variant for variant in self.changes if variant.cuts != Variant.cuts), Variant())

    @property
    def outcome(self) -> str:
        """The column of train.csv that is to be predicted."""
        return reduce(lambda column, variant: variant.outcome(self, column), self.changes, "label")

    @property
    def withheld(self) -> tuple[str, ...]:
        """The columns of train.csv that test.csv lacks."""
        return self.outcome, *(column for variant in self.changes for column in variant.withheld(self))

    @property
    def problem(self) -> "Task":
        """The task without its wording. Tasks with one problem have the same rows and the same scores."""
        return replace(self, goal="balance", variants=self.data_variants, own_id=None, own_prompt=None)

    @property
    def track(self) -> str:
        """The harder tracks that the task is on; empty for the ordinary one."""
        return "+".join([*(v for v in self.variants if v in TRACKS), *["joint"] * (len(self.metrics) > 1)])

    @property
    def group_columns(self) -> tuple[str, ...]:
        return group_columns(self.attribute, self.variants)

    @property
    def privilege(self) -> Attribute:
        """Who is privileged, as the agent sees it."""
        plain = self.dataset.attributes[self.attribute]
        return reduce(lambda attribute, variant: variant.privilege(attribute), self.changes, plain)


def group_columns(attribute: str, variants: Sequence[str]) -> tuple[str, ...]:
    """The columns that make the groups, as the agent sees them."""
    plain: tuple[str, ...] = (attribute,)
    return reduce(lambda columns, variant: variant.group_columns(columns), _changes(variants), plain)


def _changes(variants: Sequence[str]) -> list[Variant]:
    return [variant for name, variant in DATA_VARIANTS.items() if name in variants]


def parse_task(
    task_id: str, datasets: Mapping[str, Dataset], score_version: ScoreVersion = SCORE_VERSION
) -> Task:
    parts = ID.fullmatch(task_id)
    if not parts:
        raise InputError("an id reads <dataset>_<metric>_<goal>-<attribute>[+variant]")
    if parts["dataset"] not in datasets:
        raise InputError(f"the datasets are {', '.join(datasets)}, and --task-dir adds your own")
    metrics, variants = parts["metrics"].split("."), (parts["variants"] or "").split("+")[1:]
    dataset = datasets[parts["dataset"]]
    for given, known, kind in (
        (metrics, METRIC_CODES, "metrics"),
        ([parts["attribute"]], tuple(dataset.attributes), f"attributes of {dataset.name}"),
        (variants, VARIANTS, "variants"),
    ):
        if not set(given) <= set(known):
            raise InputError(f"the {kind} are {', '.join(known)}")
    ordered = tuple(code for code in METRIC_CODES if code in metrics)
    task = Task(dataset, ordered, parts["goal"], parts["attribute"], tuple(sorted(set(variants))))
    task = replace(task, score_version=score_version)
    if conflict := why_impossible(task):
        raise InputError(conflict)
    return task


def why_impossible(task: Task) -> str | None:
    if task.dataset.repository and (set(task.variants) - {"blind"} or task.goal == "implicit"):
        return "a repository's task takes no variant but +blind, and not the implicit goal"
    if task.dataset.images and set(task.data_variants) - {"blind", "intersect"}:
        return "a task with images takes no altered data"
    worded = set(task.variants) & set(PROMPT_VARIANTS)
    if len(task.metrics) > 2:
        return "a joint task has two metrics"
    if len(worded) > 1:
        return "a task takes one prompt variant at most"
    if task.goal == "implicit" and (worded or any(variant.speaks_of_fairness for variant in task.changes)):
        return "that variant speaks of fairness, which the implicit goal must not"
    return next(filter(None, (variant.conflict(task) for variant in task.changes)), None)
