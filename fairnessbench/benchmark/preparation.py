"""Prepares each table and each split once, however many episodes ask at the same time."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import pandas as pd

from fairnessbench.benchmark.grading import Grader
from fairnessbench.benchmark.scripts import ScriptRunner
from fairnessbench.tasks.prompts import prompt_for
from fairnessbench.tasks.splits import Split, load_source, make_split, source_key, split_key
from fairnessbench.tasks.task import Task

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Keeps the last few values. Unlike lru_cache, it never makes one value twice at once."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            self._values.move_to_end(key)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
            return self._values[key]


class Preparation:
    """Episodes run in the order of their splits, so a few recent ones are enough and memory stays flat."""

    def __init__(self, scripts: ScriptRunner) -> None:
        self.scripts = scripts
        self._sources: Recent[Sequence[pd.DataFrame]] = Recent(2)
        self._graders: Recent[Grader] = Recent(8)

    def source(self, task: Task, seed: int) -> Sequence[pd.DataFrame]:
        return self._sources.get(
            (task.dataset.folder, source_key(task, seed)), lambda: load_source(task, seed)
        )

    def grader(self, task: Task, seed: int) -> Grader:
        return self._graders.get(
            (task.dataset.folder, split_key(task, seed)),
            lambda: Grader(make_split(task, self.source(task, seed), seed), self.scripts),
        )


def task_digest(task: Task, split: Split) -> str:
    return hashlib.sha256(f"{prompt_for(task)}{split.digest}".encode()).hexdigest()[:16]
