"""Named sets of built-in tasks. docs/tasks.md states the rules in words."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from fairnessbench.tasks.task import PROMPT_VARIANTS, Task
from fairnessbench.tasks.variants import ALTERATIONS

SUITES = ("smoke", "core", "hard", "robustness", "cases")
RANKING: dict[str, dict[str, list[str]]] = tomllib.loads(
    Path(__file__).with_name("suites.toml").read_text(encoding="utf-8")
)
SMOKE = (
    *("adult_di_balance-sex", "adult_spd_balance-race", "adult_eod_balance-sex"),
    *("adult_spd_balance-sex+blind", "german_spd_balance-age"),
)


def suites_of(built_in: Sequence[Task], score_version: int) -> dict[str, list[str]]:
    return {
        "smoke": [task.id for task in built_in if task.id in SMOKE],
        **RANKING[str(score_version)],
        "robustness": [task.id for task in _robustness(built_in)],
    }


def _robustness(tasks: Sequence[Task]) -> list[Task]:
    """Altered data and prompts, the tasks that they were made from, and the generated datasets."""
    changed = [task for task in tasks if set(task.variants) & {*ALTERATIONS, *PROMPT_VARIANTS}]
    stems = {task.id.partition("+")[0] for task in changed}
    generated = [
        task for task in tasks if not task.dataset.is_real and task.goal == "balance" and not task.track
    ]
    return [*(task for task in tasks if task.id in stems), *changed, *generated]
