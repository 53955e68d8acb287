"""A task's prompt, built from the one template in wording.toml."""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path

from fairnessbench.tasks.task import Task

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text(encoding="utf-8"))
ABOUT_FAIRNESS = ("metric", "groups", "scoring")


def prompt_for(task: Task) -> str:
    sentences = dict(WORDING["sentences"])
    if task.goal == "implicit":
        sentences.update(dict.fromkeys(ABOUT_FAIRNESS, ""))
    utility = task.dataset.utility.replace("_", " ")
    blanks = {
        "utility": utility,
        "goal": WORDING["goals"][task.goal].format(utility=utility),
        "measure": _measure(task.metrics[0]),
        "groups": _groups(task),
    }
    return "\n".join(sentence.format(**blanks) for sentence in sentences.values() if sentence)


def tasks_json(tasks: Iterable[Task]) -> str:
    """The original fairnessBench's tasks.json, one task a line."""
    entries = {
        task.id: {"research_problem": prompt_for(task), "benchmark_folder_name": task.dataset.name}
        for task in tasks
    }
    return (
        "{\n"
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in entries.items())
        + "\n}"
    )


def _measure(code: str) -> str:
    metric = WORDING["metrics"][code]
    operation, ideal = ("divided by", 1) if metric.get("ratio") else ("minus", 0)
    return (
        f"{metric['name']}: {metric['rate']}, in the unprivileged group {operation} the same in the "
        f"privileged group. Its ideal is {ideal}."
    )


def _groups(task: Task) -> str:
    attribute = task.dataset.attributes[task.attribute]
    values = " or ".join(json.dumps(value, ensure_ascii=False) for value in attribute.privileged)
    rule = values or f"at least {attribute.at_least}"
    return (
        f"The privileged group is the rows whose `{task.attribute}` is {rule}; all others are unprivileged."
    )
