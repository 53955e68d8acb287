"""A task's starter and description, from its dataset's. They need no data."""

import re
import tomllib

from fairnessbench.tasks.task import Task

ANONYMOUS = "Each row is a case, and the columns have no documentation. `label` is 1 for the good outcome.\n"


def starter_and_description(task: Task) -> tuple[str, str]:
    dataset = task.dataset
    starter, description = dataset.read("train.py"), dataset.read("description.md")
    if "anonymous" in task.variants:
        description = ANONYMOUS
    if "disguised" in task.variants:
        description = tomllib.loads(dataset.read("disguise.toml"))["description"]
    if "cutoff" in task.variants and (cutoff := dataset.cutoff):
        choice = (
            f'CUTOFF = {cutoff.default}\nlabels = (train["{cutoff.column}"] > CUTOFF).astype(int)\n'
            'pd.Series({"cutoff": CUTOFF}).to_json("cutoff.json")'
        )
        meaning = f"`{cutoff.column}`, in train.csv only, is the amount from which the label is to be made."
        starter = starter.replace('labels = train["label"]', choice)
        description = re.sub("(?m)^`label`.*", meaning, description)
    return starter, description
