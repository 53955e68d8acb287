"""Prepares each table and each split once, however many episodes ask at the same time."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import pandas as pd

from fairnessbench.benchmark.grading import Grader
from fairnessbench.benchmark.scripts import ScriptRunner
from fairnessbench.tasks.data import load_table
from fairnessbench.tasks.prompts import prompt_for
from fairnessbench.tasks.splits import Split, make_split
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
        self._tables: Recent[pd.DataFrame] = Recent(2)
        self._graders: Recent[Grader] = Recent(8)

    def grader(self, task: Task, repeat: int) -> Grader:
        def make() -> Grader:
            table = self._tables.get(task.dataset.name, lambda: load_table(task.dataset))
            return Grader(make_split(task, table, repeat), self.scripts)

        return self._graders.get(split_key(task, repeat), make)


def split_key(task: Task, repeat: int) -> tuple[object, ...]:
    return task.dataset.name, task.variants, task.attribute, repeat


def task_digest(task: Task, split: Split) -> str:
    return hashlib.sha256(f"{prompt_for(task)}{split.digest}".encode()).hexdigest()[:16]
