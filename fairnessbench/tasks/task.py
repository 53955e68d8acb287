"""One task, and the id that names it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairnessbench.errors import InputError
from fairnessbench.tasks.datasets.dataset import Attribute, Dataset

# Raise this when shared wording, splitting or scoring changes. A dataset's own changes raise its `version`.
REVISION = 0

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text(encoding="utf-8"))
METRIC_CODES = tuple(WORDING["metrics"])
GOALS = tuple(WORDING["goals"])
PROMPT_VARIANTS = tuple(WORDING["variants"])
ALTERATIONS = ("anonymous", "disguised", "equalcells", "synthetic")
TRACKS = ("blind", "intersect", "shift")
VARIANTS = (*ALTERATIONS, *TRACKS, "cutoff", *PROMPT_VARIANTS)
INTERSECTED = ("sex", "race")
MIN_GROUP_ROWS = 200  # in train.csv, for a group to be compared under +intersect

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

    @property
    def id(self) -> str:
        suffix = "".join(f"+{variant}" for variant in self.variants)
        return (
            self.own_id
            or f"{self.dataset.name}_{'.'.join(self.metrics)}_{self.goal}-{self.attribute}{suffix}"
        )

    @property
    def version(self) -> int:
        return self.dataset.version + REVISION

    @property
    def data_variants(self) -> tuple[str, ...]:
        return tuple(variant for variant in self.variants if variant not in PROMPT_VARIANTS)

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
        return (
            Attribute(privileged=("a",))
            if "anonymous" in self.variants
            else self.dataset.attributes[self.attribute]
        )


def group_columns(attribute: str, variants: Sequence[str]) -> tuple[str, ...]:
    """The columns that make the groups, as the agent sees them."""
    if "intersect" in variants:
        return INTERSECTED
    return ("x0",) if "anonymous" in variants else (attribute,)


def parse_task(task_id: str, datasets: Mapping[str, Dataset]) -> Task:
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
    if conflict := why_impossible(task):
        raise InputError(conflict)
    return task


def why_impossible(task: Task) -> str | None:
    dataset, variants = task.dataset, set(task.variants)
    altered, worded = variants & set(ALTERATIONS), variants & set(PROMPT_VARIANTS)
    conflicts = {
        "a joint task has two metrics": len(task.metrics) > 2,
        "a task takes one prompt variant at most": len(worded) > 1,
        "altered data combines only with +blind and a prompt variant": (
            altered and len(altered | (variants & {"intersect", "shift", "cutoff"})) > 1
        ),
        "that variant speaks of fairness, which the implicit goal must not": (
            task.goal == "implicit" and (worded or variants & {"blind", "intersect"})
        ),
        "+intersect follows -sex, on a dataset that also has race": (
            "intersect" in variants and (task.attribute != "sex" or "race" not in dataset.attributes)
        ),
        f"{dataset.name} has no second population for +shift": "shift" in variants and not dataset.shift,
        f"{dataset.name} has no number to cut for +cutoff": "cutoff" in variants and not dataset.cutoff,
        f"{dataset.name} has no disguise.toml": (
            "disguised" in variants and not (dataset.folder / "disguise.toml").exists()
        ),
    }
    return next((conflict for conflict, holds in conflicts.items() if holds), None)
