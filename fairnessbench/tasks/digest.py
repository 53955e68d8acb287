"""A digest of everything that makes a task, so that a change is noticed even if nobody raised its version."""

import hashlib
from functools import lru_cache
from pathlib import Path

from fairnessbench.tasks.cases.families import FOLDER
from fairnessbench.tasks.prompts import standard_prompt
from fairnessbench.tasks.starter import read_starter
from fairnessbench.tasks.task import Task

CREDITS = {"folder", "title", "source", "licence", "files", "shift"}


def task_digest(task: Task) -> str:
    dataset = task.dataset
    # A prepared table's digest stands for its files, wherever they come from.
    sources = () if dataset.digest else ("prepare.py", *(file.name for file in dataset.files))
    starter = read_starter(dataset)
    others = [name for name in (*starter.code, *starter.data) if name != dataset.main]
    files = [
        _file_digest(dataset.folder / name)
        for name in (dataset.main, "description.md", *sources, *others, *dataset.own_stock)
    ]
    if dataset.repository:
        files += [_file_digest(dataset.code_folder / name) for name in (dataset.main, *others)]
        files.append(_file_digest(dataset.folder / dataset.repository.labelled))
    if dataset.is_case:
        paths = (
            path for folder in (dataset.folder, FOLDER / "skeleton") for path in sorted(folder.rglob("*.t*"))
        )
        files += map(_file_digest, paths)  # a change of its generator raises its version
    parts = (
        task.problem.id,
        task.goal,
        standard_prompt(task),  # the rest of the prompt follows from the starter
        dataset.model_dump_json(
            exclude=dict.fromkeys(CREDITS, True) | {"repository": {"python"}}, exclude_defaults=True
        ),
        files,
        *[task.score_version] * (task.score_version > 1),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@lru_cache(maxsize=256)
def _file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
