"""The files that each control submits."""

import inspect
from dataclasses import dataclass

from fairnessbench.agents.controls import tuning
from fairnessbench.eval import metrics, score
from fairnessbench.files.records import Rules

# Each runs after the starter, and uses its `train`, `test`, `features`, `labels`, `model` and `predictions`.
ENDINGS = {
    "baseline": "",
    "approve-all": "predictions = [1] * len(test)",
    "reject-all": "predictions = [0] * len(test)",
    "noise": "predictions = tuning.add_noise(predictions, 0.15, 0.15)",
    "group-noise": "predictions = tuning.group_noise(problem, predictions)",
    "reference": "predictions = tuning.reference(problem)",
}
CONTROLS = tuple(ENDINGS)
TRIVIAL_CONTROLS = ("approve-all", "reject-all", "noise", "group-noise")


@dataclass(frozen=True)
class Briefing:
    """What a model would learn from its prompt and workspace. It holds no validation or hidden row."""

    starter: str
    rules: Rules
    grouping: str  # source code of `group_of(table)`, which gives each row's group number


def control_files(name: str, briefing: Briefing) -> dict[str, str]:
    ending = ENDINGS[name]
    if not ending:
        return {}
    files, lines = {}, [briefing.starter]
    if "tuning" in ending:  # the sandbox hides this package, so the control brings the modules that it needs
        for module in (metrics, score, tuning):
            source = inspect.getsource(module).replace("from fairnessbench.eval.", "from ")
            files[module.__name__.rpartition(".")[2] + ".py"] = source
        lines.insert(0, "import tuning")
    if "problem" in ending:
        rules = briefing.rules
        lines += [
            briefing.grouping,
            "problem = tuning.Problem(model, train, test, features, labels, group_of, "
            f"{len(rules.groups)}, {rules.metrics!r}, {rules.utility!r}, {rules.compared})",
        ]
    lines += [ending, 'pd.DataFrame({"prediction": predictions}).to_csv("submission.csv", index=False)\n']
    return files | {"train.py": "\n".join(lines)}
