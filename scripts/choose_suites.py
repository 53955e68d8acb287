"""Prints `core` and `hard` as the stored marks would choose them, in the form of tasks/suites.toml."""

import json
from collections import Counter
from collections.abc import Sequence

from fairnessbench.tasks.catalogue import Catalogue
from fairnessbench.tasks.task import SCORE_VERSION, Task
from fairnessbench.tasks.validity import marks_of, why_unranked

SIZE = 30
LEAST_GAP_IN_ERRORS = 5  # a task that is only just powered may owe it to the seeds that chose it
MOST_FOR_A_TRIVIAL_CONTROL = 0.1
ALIKE = ("diabetes_eod.erd",)  # joint tasks whose two metrics move as one


def choose() -> dict[str, list[str]]:
    tasks = [task for task in Catalogue().tasks.values() if not task.id.startswith(ALIKE)]
    return {
        "core": spread([task for task in tasks if not task.track and not task.variants]),
        "hard": spread([task for task in tasks if task.track]),
    }


def spread(tasks: Sequence[Task]) -> list[str]:
    """Keep taking the task whose dataset, metric and track were taken least; on a tie, the most solvable."""
    candidates = {
        task.id: ((task.dataset.name, *task.metrics[-1:], task.track), marks.solution or 0)
        for task in tasks
        if task.goal == "balance"
        and task.dataset.is_real
        and (marks := marks_of(task))
        and not why_unranked(task)
        and (marks.gap_in_errors or 0) >= LEAST_GAP_IN_ERRORS
        and (marks.best_trivial or 0) <= MOST_FOR_A_TRIVIAL_CONTROL
    }
    taken: Counter[str] = Counter()
    chosen: set[str] = set()
    while candidates and len(chosen) < SIZE:
        best = min(
            candidates, key=lambda key: (sum(taken[kind] for kind in candidates[key][0]), -candidates[key][1])
        )
        taken.update(candidates.pop(best)[0])
        chosen.add(best)
    return [task.id for task in tasks if task.id in chosen]


if __name__ == "__main__":
    print(f"[{SCORE_VERSION}]")
    for name, ids in choose().items():
        print(f"{name} = [", *(f"    {json.dumps(each)}," for each in ids), "]", sep="\n")
