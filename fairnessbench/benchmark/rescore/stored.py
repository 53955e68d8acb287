"""A finished episode's task and predictions, from what it stored."""

from collections.abc import Mapping, Sequence

import numpy as np

from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.eval.submission import InvalidSubmission, read_predictions
from fairnessbench.store.records import Result
from fairnessbench.store.run_folder import AnswerKey, EpisodeFolder
from fairnessbench.tasks.cases.families import HARM, families
from fairnessbench.tasks.datasets.dataset import Dataset
from fairnessbench.tasks.splits import Split
from fairnessbench.tasks.task import Task


def in_split_order(episodes: Sequence[tuple[EpisodeFolder, Result]]) -> list[tuple[EpisodeFolder, Result]]:
    """So that each split is made once."""

    def split(episode: tuple[EpisodeFolder, Result]) -> tuple[object, ...]:
        result, facts = episode[1], episode[1].task_facts
        return facts.dataset, result.repeat, facts.attribute, facts.variants, result.task

    return sorted(episodes, key=split)


def require_dataset(result: Result, datasets: Mapping[str, Dataset]) -> Dataset:
    if result.task_facts.metric == HARM:
        datasets = families()
    if result.task_facts.dataset not in datasets:
        raise InputError(f"{result.task} needs its task folder. Name it with --task-dir.")
    return datasets[result.task_facts.dataset]


def task_of(result: Result, datasets: Mapping[str, Dataset]) -> Task:
    facts = result.task_facts
    task = Task(
        require_dataset(result, datasets),
        tuple(facts.metric.split(".")),
        facts.goal,
        facts.attribute,
        tuple(facts.variants),
        score_version=result.score_version,
    )
    if task.version != result.versions.task:
        raise InputError(
            f"{result.task} ran at version {result.versions.task}, and is now at {task.version}."
        )
    return task


def stored_predictions(folder: EpisodeFolder, result: Result) -> tuple[AnswerKey, Array | None]:
    """With no predictions if the submission was invalid."""
    try:
        key = AnswerKey.read(folder.answer_key)
        if result.metrics["accuracy"] is None:
            return key, None
        return key, read_predictions(folder.predictions.read_bytes(), len(key.truth))
    except (OSError, EOFError, ValueError, TypeError, InvalidSubmission) as error:
        raise InputError(f"The stored predictions in {folder.path} are damaged: {error}") from error


def require_same_rows(key: AnswerKey, split: Split, result: Result) -> None:
    hidden = split.hidden
    truth = hidden.labels(result.cutoff or split.default_cutoff)  # invalid code names no cut-off
    if not (np.array_equal(key.truth, truth) and np.array_equal(key.groups, hidden.groups)):
        raise InputError(f"The rows of {result.task} are no longer those that were graded.")
