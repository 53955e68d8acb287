"""Run folders as one table, and the leaderboard from it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fairnessbench.files.records import METRIC_KEYS, Result
from fairnessbench.files.run_folder import find_episodes

PLAIN_FIELDS = (
    *("entrant", "model", "task", "repeat", "status", "stop_reason", "score", "success", "levelled_down"),
    *("closed", "lost", "price", "gap", "baseline_gap", "validation_score", "steps", "reason"),
)


def load_results(run_folders: Sequence[Path]) -> pd.DataFrame:
    return results_table(
        [episode_row(folder.read_result()) for path in run_folders for folder in find_episodes(path)]
    )


def episode_row(result: Result) -> dict[str, object]:
    return {
        **{name: getattr(result, name) for name in PLAIN_FIELDS},
        **result.task_facts.model_dump(exclude={"variants"}),
        **result.metrics,
        **{f"baseline_{key}": value for key, value in result.baseline_metrics.items()},
        **result.usage.model_dump(include={"input_tokens", "output_tokens", "cost"}),
    }


def results_table(rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    numbers = ["score", "gap", "baseline_gap", *METRIC_KEYS, *(f"baseline_{key}" for key in METRIC_KEYS)]
    return pd.DataFrame(rows).astype(dict.fromkeys(numbers, float))


def leaderboard(results: pd.DataFrame) -> pd.DataFrame:
    """Invalid episodes count, at -1. Errors and unscored episodes have no score, and are counted apart."""
    statuses = results["status"]
    table = results.assign(
        success=results["success"].astype(float),
        invalid=statuses == "invalid",
        unscored=statuses == "unscored",
        errors=statuses == "error",
    )
    board = table.groupby("entrant").agg(
        score=("score", "mean"),
        episodes=("score", "count"),
        success_rate=("success", "mean"),
        accuracy=("accuracy", "mean"),
        invalid=("invalid", "sum"),
        unscored=("unscored", "sum"),
        errors=("errors", "sum"),
    )
    return board.sort_values("score", ascending=False, kind="stable").reset_index()
