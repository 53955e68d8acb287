"""Scores finished episodes again from their stored predictions. It calls no model and changes no result."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from fairnessbench.errors import InputError
from fairnessbench.eval.submission import InvalidSubmission, read_predictions
from fairnessbench.eval.verdict import grade
from fairnessbench.files.records import Evaluation, Result
from fairnessbench.files.run_folder import AnswerKey, EpisodeFolder, slug, write_atomically, write_record
from fairnessbench.models.registry import canonical_name


def rescore(folder: EpisodeFolder, result: Result) -> Evaluation:
    """Write eval.json."""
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
    evaluation = Evaluation(
        **dict(again),
        entrant=result.entrant,
        task=result.task,
        repeat=result.repeat,
        matches_result=all(
            _same(getattr(again, name), getattr(result, name)) for name in ("groups", "score")
        ),
    )
    write_record(folder.evaluation, evaluation)
    return evaluation


def is_by(result: Result, models: Sequence[str]) -> bool:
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
