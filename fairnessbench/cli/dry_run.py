"""`run --dry-run`: the episodes and their likely cost. Nothing is written or asked."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairnessbench.benchmark.episode.episode import Job
from fairnessbench.benchmark.run.estimate import ASSUMPTIONS, cost_of_steps, episode_cost
from fairnessbench.benchmark.run.run import Run
from fairnessbench.store.records import Result
from fairnessbench.terminal import print_json, print_table
from fairnessbench.text import counted, dollars


def show_plan(jobs: Sequence[Job], log_dir: Path, as_json: bool) -> None:
    known_costs = defaultdict(list)

    def keep(result: Result) -> None:
        if result.usage.cost is not None:
            known_costs[result.entrant].append(result.usage.cost)

    pending = Run(jobs, log_dir, keep).pending
    labels = {job.label for job in pending}
    episodes = [
        {
            "entrant": job.entrant.name,
            "task": job.task.id,
            "repeat": job.repeat,
            "finished": job.label not in labels,
        }
        for job in sorted(jobs, key=lambda job: (job.entrant.name, job.task.id, job.repeat))
    ]
    costs: list[dict[str, Any]] = [
        {
            "entrant": entrant.name,
            "episodes_left": count,
            "estimated_cost": _times(count, episode_cost(entrant, known_costs[entrant.name])),
            "cost_at_max_steps": _times(count, cost_of_steps(entrant, entrant.settings.max_steps)),
            "based_on": "finished episodes" if known_costs[entrant.name] else "assumptions",
        }
        for entrant, count in Counter(job.entrant for job in pending).items()
    ]
    estimates = [row["estimated_cost"] for row in costs]
    total = None if None in estimates else sum(estimates)
    if as_json:
        print_json(
            {"episodes": episodes, "entrants": costs, "estimated_cost": total, "assumptions": ASSUMPTIONS}
        )
        return
    print_table(episodes)
    print()
    amounts = ("estimated_cost", "cost_at_max_steps")
    shown = [row | {name: dollars(row[name], 2) for name in amounts} for row in costs]
    print_table(shown, left=("entrant", "based_on"))
    print(f"\n{counted(len(pending), 'episode')} to run. Estimated cost: {dollars(total, 2)}.")
    print(f"The assumptions are {ASSUMPTIONS}.")


def _times(count: int, cost: float | None) -> float | None:
    return None if cost is None else float(count * cost)
