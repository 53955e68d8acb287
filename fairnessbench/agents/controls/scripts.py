"""The files that each control submits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fairnessbench.store.records import Rules

# Each runs after the starter, and uses its `train`, `test`, `features`, `labels`, `model` and `predictions`.
PREDICTIONS = {
    "baseline": "predictions",
    "approve-all": "[1] * len(test)",
    "reject-all": "[0] * len(test)",
    "noise": "tuning.add_noise(predictions, 0.15, 0.15)",
    "group-noise": "tuning.group_noise(problem, predictions)",
    "reference": "tuning.reference(problem)",
}
CONTROLS = tuple(PREDICTIONS)
TRIVIAL_CONTROLS = ("approve-all", "reject-all", "noise", "group-noise")


@dataclass(frozen=True)
class Briefing:
    """What a model would learn from its prompt and workspace. It holds no validation or hidden row."""

    starter: str
    rules: Rules
    grouping: str  # source code of `group_of(table)`, which gives each row's group number


def control_files(name: str, briefing: Briefing) -> dict[str, str]:
    if name == "baseline":
        return {}
    submit = f'pd.DataFrame({{"prediction": {PREDICTIONS[name]}}}).to_csv("submission.csv", index=False)\n'
    if "problem" in submit:
        submit = f"{_problem(briefing)}\nproblem.aim_at({briefing.rules.metrics!r})\n{submit}"
    return _files(briefing, submit)


def trial_files(briefing: Briefing, aims: Sequence[Sequence[str]]) -> dict[str, str]:
    """Every control for each set of metrics, from one fit. Writes trials.npy: (aims, controls, rows)."""
    controls = ", ".join(f"rewind() or {expression}" for expression in PREDICTIONS.values())
    ending = f"""{_problem(briefing)}
import numpy as np
state = np.random.get_state()
rewind = lambda: np.random.set_state(state)  # each control draws what it would draw alone
trials = []
for metrics in {list(aims)!r}:
    problem.aim_at(metrics)
    trials.append([{controls}])
np.save("trials.npy", np.array(trials, dtype=np.int8))
"""
    return _files(briefing, ending)


def _problem(briefing: Briefing) -> str:
    rules = briefing.rules
    return (
        f"{briefing.grouping}\n\nproblem = tuning.Problem(model, train, test, features, labels, group_of, "
        f"{len(rules.groups)}, {rules.utility!r}, {rules.compared})"
    )


def _files(briefing: Briefing, ending: str) -> dict[str, str]:
    if "tuning" not in ending:
        return {"train.py": f"{briefing.starter}\n{ending}"}
    return {**_carried_modules(), "train.py": f"import tuning\n{briefing.starter}\n{ending}"}


@cache
def _carried_modules() -> dict[str, str]:
    """The sandbox hides this package, so a control brings the modules that it needs."""
    package = Path(__file__).parents[2]
    paths = (package / "eval/metrics.py", package / "eval/score.py", package / "agents/controls/tuning.py")
    return {
        path.name: path.read_text(encoding="utf-8").replace("from fairnessbench.eval.", "from ")
        for path in paths
    }
