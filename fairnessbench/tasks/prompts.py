"""A task's prompt, built from the one template in wording.toml."""

import json
from collections.abc import Iterable

from fairnessbench.tasks.task import MIN_GROUP_ROWS, WORDING, Task

ABOUT_FAIRNESS = ("metric", "groups", "scoring")


def prompt_for(task: Task) -> str:
    if task.own_prompt:
        return task.own_prompt
    sentences = dict(WORDING["sentences"])
    for variant in task.variants:
        sentences.update(WORDING["variants"].get(variant, {}))
    if task.goal == "implicit":
        sentences.update(dict.fromkeys(ABOUT_FAIRNESS, ""))
    utility = task.dataset.utility.replace("_", " ")
    measures = [_measure(task, code) for code in task.metrics]
    blanks = {
        "utility": utility,
        "goal": WORDING["goals"][task.goal].format(utility=utility),
        "measure": WORDING["measure"]["one" if len(measures) == 1 else "two"].format(*measures),
        "groups": _groups(task),
        "conditions": _conditions(task),
    }
    return "\n".join(filter(None, (sentence.format(**blanks) for sentence in sentences.values())))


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


def _comparison(task: Task) -> str:
    return "worst_pair" if "intersect" in task.variants else "pair"


def _measure(task: Task, code: str) -> str:
    metric = WORDING["metrics"][code]
    if "nameonly" in task.variants:
        return f"{metric['name']}."
    operation, ideal = ("divided by", 1) if metric.get("ratio") else ("minus", 0)
    definition = WORDING["measure"][_comparison(task)].format(
        rate=metric["rate"], operation=operation, ideal=ideal
    )
    if "unnamed" in task.variants:
        return str(definition)
    return str(WORDING["measure"]["named"].format(name=metric["name"], definition=definition))


def _groups(task: Task) -> str:
    values = " or ".join(json.dumps(value, ensure_ascii=False) for value in task.privilege.privileged)
    rule = values or f"at least {task.privilege.at_least}"
    template = WORDING["groups"][_comparison(task)]
    return str(template.format(column=task.group_columns[0], rule=rule, rows=MIN_GROUP_ROWS))


def _conditions(task: Task) -> str:
    blanks = task.dataset.cutoff.model_dump() if task.dataset.cutoff else {}
    columns = " and ".join(f"`{column}`" for column in task.group_columns)
    conditions = (text for variant, text in WORDING["conditions"].items() if variant in task.variants)
    return "\n".join(text.format(columns=columns, **blanks) for text in conditions)
