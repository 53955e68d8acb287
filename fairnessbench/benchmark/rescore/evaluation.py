"""Scores finished episodes again from their stored predictions. No agent is called and no result changes."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from fairnessbench.benchmark.episode.split_cache import SplitCache
from fairnessbench.benchmark.rescore.intermediate import add_steps
from fairnessbench.benchmark.rescore.judge import Judge
from fairnessbench.benchmark.rescore.stored import require_same_rows, stored_predictions, task_of
from fairnessbench.errors import InputError
from fairnessbench.eval.code_checks.report import check_code
from fairnessbench.eval.metrics import Array, confusion_counts
from fairnessbench.eval.verdict import grade, grade_counts, stored_counts
from fairnessbench.models.registry import canonical_name
from fairnessbench.store.records import Evaluation, Result
from fairnessbench.store.run_folder import (
    EpisodeFolder,
    find_episodes,
    read_record,
    slug,
    write_atomically,
    write_record,
)
from fairnessbench.tasks.catalogue import task_filter
from fairnessbench.tasks.datasets.dataset import Dataset
from fairnessbench.tasks.task import group_columns

SHORTFALL = 0.25
Stock = tuple[str, Array | None]  # the stock model's name, and its counts


@dataclass(frozen=True)
class Evaluator:
    """What an earlier `eval` paid for in model calls or script runs is kept."""

    judge: Judge | None = None
    splits: SplitCache | None = None  # for the three below, which run scripts
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    intermediate: bool = True
    audit: bool = False
    score_2: bool = False

    def evaluate(self, folder: EpisodeFolder, result: Result) -> Evaluation:
        """Write eval.json."""
        earlier = read_record(folder.evaluation, Evaluation) if folder.evaluation.exists() else None
        evaluation = rescore(folder, result, self._stock_for(folder, result, earlier))
        facts = result.task_facts
        evaluation.code = check_code(
            folder.read_code(), group_columns(facts.attribute, facts.variants), facts.main
        )
        evaluation.validation_score = result.validation_score
        if earlier:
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

    def _stock_for(self, folder: EpisodeFolder, result: Result, earlier: Evaluation | None) -> Stock | None:
        """For an episode of score 1, whose answer key has no stock model."""
        if result.stock_model:
            return None
        if earlier and earlier.stock_model:
            return earlier.stock_model, stored_counts(earlier, "stock")
        if not (self.splits and self.score_2):
            return None
        task = replace(task_of(result, self.datasets), score_version=2)
        scorer, (key, _) = self.splits.scorer(task, result.repeat), stored_predictions(folder, result)
        require_same_rows(key, scorer.hidden, result)
        stock = scorer.stock_predictions(scorer.hidden, result.cutoff or scorer.split.default_cutoff)
        counts = None if stock is None else confusion_counts(key.truth, stock, key.groups, len(result.groups))
        return task.dataset.stock, counts


def rescore(folder: EpisodeFolder, result: Result, stock: Stock | None = None) -> Evaluation:
    assert result.rules, "an episode that met an error has nothing to score"
    key, predictions = stored_predictions(folder, result)
    again = grade(result.rules, key, predictions, result.reason if predictions is None else None)
    matches = again.groups == result.groups and _same(again.score, result.score)
    starter, counts = stored_counts(again, "baseline"), stored_counts(again, "final")
    if stock and starter is not None:
        rules = result.rules.model_copy(update={"stock_model": stock[0]})
        again = grade_counts(
            rules, starter, stock[1], counts, again.reason if again.status == "invalid" else None
        )
    if again.status == result.status:
        again.reason = result.reason
    return Evaluation(
        **dict(again), entrant=result.entrant, task=result.task, repeat=result.repeat, matches_result=matches
    )


def select_episodes(
    log_dir: Path, tasks: Sequence[str], models: Sequence[str]
) -> list[tuple[EpisodeFolder, Result]]:
    """The graded episodes that match, in the order of their splits."""
    is_wanted = task_filter(tasks)
    episodes = [
        (folder, result)
        for folder in find_episodes(log_dir)
        if (result := folder.read_result()).status != "error"
        and is_wanted(result.task, result.score_version)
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
