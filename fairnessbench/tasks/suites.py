"""Named sets of built-in tasks. docs/tasks.md states the rules in words."""

from collections import Counter
from collections.abc import Callable, Sequence

from fairnessbench.tasks.task import PROMPT_VARIANTS, Task
from fairnessbench.tasks.validity import marks_of, why_unranked
from fairnessbench.tasks.variants import ALTERATIONS

SIZE = 30
LEAST_GAP_IN_ERRORS = 5  # a task that is only just powered may owe it to the seeds that chose it
MOST_FOR_A_TRIVIAL_CONTROL = 0.1
SMOKE = (
    *("adult_di_balance-sex", "adult_spd_balance-race", "adult_eod_balance-sex"),
    *("adult_spd_balance-sex+blind", "german_spd_balance-age"),
)


def smoke(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if task.id in SMOKE]


def core(tasks: Sequence[Task]) -> list[Task]:
    return _spread([task for task in tasks if not task.track and not task.variants])


def hard(tasks: Sequence[Task]) -> list[Task]:
    return _spread([task for task in tasks if task.track])


def robustness(tasks: Sequence[Task]) -> list[Task]:
    """Altered data and prompts, the tasks that they were made from, and the generated datasets."""
    changed = [task for task in tasks if set(task.variants) & {*ALTERATIONS, *PROMPT_VARIANTS}]
    stems = {task.id.partition("+")[0] for task in changed}
    generated = [
        task for task in tasks if not task.dataset.is_real and task.goal == "balance" and not task.track
    ]
    return [*(task for task in tasks if task.id in stems), *changed, *generated]


SUITES: dict[str, Callable[[Sequence[Task]], list[Task]]] = {
    suite.__name__: suite for suite in (smoke, core, hard, robustness)
}


def _spread(tasks: Sequence[Task]) -> list[Task]:
    """Keep taking the task whose dataset, metric and track were taken least; on a tie, the most solvable."""
    candidates = {
        task.id: ((task.dataset.name, *task.metrics[-1:], task.track), marks.reference or 0)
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
    return [task for task in tasks if task.id in chosen]
