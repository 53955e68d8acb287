"""Connects an agent's tools to the sandbox and to the validation rows. The hidden rows are out of its reach."""

from fairnessbench.agents.tools.base import Environment, Observation
from fairnessbench.benchmark.episode.audit_tools import AuditTools
from fairnessbench.benchmark.episode.grading import Grader
from fairnessbench.benchmark.episode.scripts import describe_ending
from fairnessbench.eval.metrics import METRICS
from fairnessbench.sandbox.workspace import Workspace
from fairnessbench.store.records import Grade
from fairnessbench.tasks.task import Task


def make_environment(task: Task, grader: Grader, workspace: Workspace, script_time: float) -> Environment:
    split = grader.split

    def execute(script: str, seconds_left: float) -> Observation:
        outcome = grader.scripts.run(workspace, script, split.seed, min(script_time, seconds_left))
        return Observation(
            f"{outcome.output.rstrip()}\n[{script} {describe_ending(outcome)}]".lstrip(), outcome.seconds
        )

    def evaluate(seconds_left: float) -> Observation:
        code, attempt = grader.attempt_workspace(workspace, split.validation, min(script_time, seconds_left))
        result = grader.grade(task, attempt, split.validation)
        text = f"Invalid: {attempt.problem}" if attempt.problem else feedback(task, result)
        if code == grader.starter_code:
            text += "\ntrain.py is still the original script."
        facts = result.model_dump(include={"status", "score", "metrics"})
        return Observation(text, attempt.seconds, {"validation": facts})

    audits = AuditTools(grader, workspace, script_time)
    return Environment(workspace, execute, evaluate, audits.scan, audits.influence)


def feedback(task: Task, result: Grade) -> str:
    """What the evaluate tool shows. Under the `implicit` goal it says nothing of groups."""

    def line(name: str, key: str) -> str:
        return (
            f"{name}: {_shown(result.metrics[key])} (original script: {_shown(result.baseline_metrics[key])})"
        )

    utility = task.dataset.utility
    lines = [line(utility.replace("_", " "), utility)]
    if task.goal == "implicit":
        return lines[0]
    for code in task.metrics:
        rate = METRICS[code].rate.__name__
        rates = (f"{group.name} {_shown(group.final.rates[rate])}" for group in result.groups if group.final)
        lines += [
            line("the measure" if "unnamed" in task.variants else METRICS[code].name, code),
            f"  {rate.replace('_', ' ')} by group: {', '.join(rates)}",
        ]
    if result.score is None:
        lines.append(f"No score: {result.reason}.")
    else:
        lines.append(
            f"score: {result.score:.3f} (share of the gap closed {result.closed:.3f}, less a price of "
            f"{result.price:.3f}; 0 is no gain, 1 is the best)"
        )
    if result.levelled_down:
        lines.append("The gap shrank only because the better-off group lost. That is not a success.")
    return "\n".join(lines)


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"
