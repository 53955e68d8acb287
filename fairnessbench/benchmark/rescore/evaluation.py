"""Scores finished episodes again from their stored predictions. No agent is called and no result changes."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from fairnessbench.benchmark.episode.split_cache import SplitCache
from fairnessbench.benchmark.rescore.intermediate import add_steps, task_of
from fairnessbench.benchmark.rescore.judge import Judge
from fairnessbench.errors import InputError
from fairnessbench.eval.code_checks.report import check_code
from fairnessbench.eval.submission import InvalidSubmission, read_predictions
from fairnessbench.eval.verdict import grade
from fairnessbench.models.registry import canonical_name
from fairnessbench.store.records import Evaluation, Result
from fairnessbench.store.run_folder import (
    AnswerKey,
    EpisodeFolder,
    find_episodes,
    read_record,
    slug,
    write_atomically,
    write_record,
)
from fairnessbench.tasks.catalogue import Catalogue
from fairnessbench.tasks.datasets.dataset import Dataset
from fairnessbench.tasks.task import group_columns

SHORTFALL = 0.25


@dataclass(frozen=True)
class Evaluator:
    """What an earlier `eval` paid for in model calls or script runs is kept."""

    judge: Judge | None = None
    splits: SplitCache | None = None  # for the two below, which run the episode's code
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    intermediate: bool = True
    audit: bool = False

    def evaluate(self, folder: EpisodeFolder, result: Result) -> Evaluation:
        """Write eval.json."""
        evaluation = rescore(folder, result)
        facts = result.task_facts
        evaluation.code = check_code(
            folder.read_code(), group_columns(facts.attribute, facts.variants), facts.main
        )
        evaluation.validation_score = result.validation_score
        if folder.evaluation.exists():
            earlier = read_record(folder.evaluation, Evaluation)
            evaluation.judgments = earlier.judgments
            if _same(earlier.score, evaluation.score):
                evaluation.by_step, evaluation.validation_score = earlier.by_step, earlier.validation_score
                evaluation.audit = earlier.audit
        if self.splits and self.intermediate and evaluation.by_step is None:
            add_steps(evaluation, folder, result, task_of(result, self.datasets), self.splits)
        if self.splits and self.audit:
            from fairnessbench.benchmark.rescore.audits import audit_episode  # slow to load

            task = task_of(result, self.datasets)
            evaluation.audit = audit_episode(folder, result, task, self.splits, evaluation.audit)
        if self.judge:
            evaluation.judgments = self.judge.review(folder, evaluation.judgments)
        if evaluation.validation_score is not None and evaluation.score is not None:
            evaluation.fell_short = evaluation.validation_score - evaluation.score > SHORTFALL
        write_record(folder.evaluation, evaluation)
        return evaluation


def rescore(folder: EpisodeFolder, result: Result) -> Evaluation:
    assert result.rules, "an episode that met an error has nothing to score"
    submitted = result.metrics["accuracy"] is not None
    try:
        key = AnswerKey.read(folder.answer_key)
        predictions = read_predictions(folder.predictions.read_bytes(), len(key.truth)) if submitted else None
    except (OSError, EOFError, ValueError, InvalidSubmission) as error:
        raise InputError(f"The stored predictions in {folder.path} are damaged: {error}") from error
    again = grade(result.rules, key, predictions, None if submitted else result.reason)
    if again.status == result.status:
        again.reason = result.reason
    matches = again.groups == result.groups and _same(again.score, result.score)
    return Evaluation(
        **dict(again), entrant=result.entrant, task=result.task, repeat=result.repeat, matches_result=matches
    )


def select_episodes(
    log_dir: Path, tasks: Sequence[str], models: Sequence[str]
) -> list[tuple[EpisodeFolder, Result]]:
    """The graded episodes that match, in the order of their splits."""
    patterns = [
        *tasks,
        *(task for name, suite in Catalogue().suites.items() if name in tasks for task in suite),
    ]
    episodes = [
        (folder, result)
        for folder in find_episodes(log_dir)
        if (result := folder.read_result()).status != "error"
        and any(pattern == "all" or fnmatchcase(result.task, pattern) for pattern in patterns)
        and _is_by(result, models)
    ]
    if not episodes:
        raise InputError(
            f"No graded episode in {log_dir} is on {', '.join(tasks)} and by {', '.join(models)}."
        )
    return sorted(
        episodes, key=lambda episode: (episode[1].task_facts.dataset, episode[1].repeat, episode[1].task)
    )


def _is_by(result: Result, models: Sequence[str]) -> bool:
    """Whether any of the names or globs is the result's entrant or model, in any spelling that `run` takes."""
    spellings = set(models)
    for model in models:
        with suppress(InputError):
            spellings.add(canonical_name(model, result.settings.base_url))
    return any(
        name == spelling or fnmatchcase(name, spelling)
        for spelling in spellings
        for name in (result.entrant, result.model)
    )


def write_json_folder(evaluations: Sequence[Evaluation], json_folder: Path) -> None:
    """One file for each entrant and task, holding its repeats."""
    by_file = defaultdict(list)
    for evaluation in evaluations:
        by_file[slug(f"{evaluation.entrant}_{evaluation.task}.json")].append(evaluation.model_dump())
    json_folder.mkdir(parents=True, exist_ok=True)
    for name, repeats in by_file.items():
        write_atomically(json_folder / name, json.dumps(repeats, indent=1).encode(), durable=False)


def _same(first: object, second: object) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) < 1e-9
    return first == second
