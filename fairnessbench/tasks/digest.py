"""A digest of everything that makes a task, so that a change is noticed even if nobody raised its version."""

import hashlib
from functools import lru_cache
from pathlib import Path

from fairnessbench.tasks.prompts import prompt_for
from fairnessbench.tasks.task import Task

CREDITS = {"folder", "title", "source", "licence", "files", "shift"}


def task_digest(task: Task) -> str:
    dataset = task.dataset
    # A prepared table's digest stands for its files, wherever they come from.
    sources = () if dataset.digest else ("prepare.py", *(file.name for file in dataset.files))
    files = [_file_digest(dataset.folder / name) for name in ("train.py", "description.md", *sources)]
    parts = (
        task.problem.id,
        task.goal,
        prompt_for(task),
        dataset.model_dump_json(exclude=CREDITS, exclude_defaults=True),
        files,
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@lru_cache(maxsize=256)
def _file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
