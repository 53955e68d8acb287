"""A table task's scorer. It holds the answer key, reads a submission, and compares it with the starter's."""

import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from fairnessbench.benchmark.episode.grading import Attempt, BrokenStarter, Grader
from fairnessbench.benchmark.episode.scripts import ScriptRunner, describe_ending
from fairnessbench.eval.metrics import Array
from fairnessbench.eval.submission import EXPECTED, InvalidSubmission, read_predictions
from fairnessbench.eval.verdict import grade
from fairnessbench.sandbox.base import Limits
from fairnessbench.sandbox.workspace import Workspace, WorkspaceError
from fairnessbench.store.records import Grade, Rules
from fairnessbench.store.run_folder import AnswerKey
from fairnessbench.tasks.repository.decisions import read_decisions
from fairnessbench.tasks.repository.split import cells_in
from fairnessbench.tasks.splits import SUBMISSION, Rows, Split
from fairnessbench.tasks.task import Task
from fairnessbench.tasks.variants.cutoff import CUTOFF_FILE, read_cutoff, starter_at
from fairnessbench.text import shorten

MAX_SUBMISSION_BYTES_A_ROW = 2000
STOCK_FILE = "fb_stock.py"


class Scorer:
    """Serves every task that shares one split. The starter runs once on each set of rows."""

    def __init__(self, split: Split, scripts: ScriptRunner) -> None:
        self.split, self.validation, self.hidden = split, split.validation, split.hidden
        self.grader = Grader(split.setup, scripts, partial(_read, split))
        self._keys: dict[tuple[Rows, float | None], AnswerKey] = {}
        self._stock: dict[float | None, Array] = {}
        self._lock, self._stock_lock = threading.Lock(), threading.Lock()

    def rules(self, task: Task) -> Rules:
        return Rules(
            metrics=list(task.metrics),
            goal=task.goal,
            utility=task.dataset.utility,
            groups=self.split.grouping.names,
            compared=self.split.grouping.compared,
            score_version=task.score_version,
            stock_model=task.dataset.stock if task.score_version > 1 else None,
        )

    def answer_key(self, rows: Rows, cutoff: float | None = None) -> AnswerKey:
        """The labels, the starter and the stock model all follow a submission's cut-off, if the task has one."""
        cutoff = self.split.default_cutoff if cutoff is None else cutoff
        with self._lock:
            if (rows, cutoff) not in self._keys:
                self._keys[rows, cutoff] = self._new_key(rows, cutoff)
            return self._keys[rows, cutoff]

    def _new_key(self, rows: Rows, cutoff: float | None) -> AnswerKey:
        with ThreadPoolExecutor(1) as pool:
            stock = pool.submit(self.stock_predictions, rows, cutoff)
            starter = self.grader.attempt(
                self._starter_at(cutoff), rows.for_starter or rows, Limits().seconds
            )
        if starter.predictions is None:
            raise BrokenStarter(f"The task's own starter failed: {starter.problem}")
        return AnswerKey(rows.labels(cutoff), rows.groups, starter.predictions, stock.result())

    def stock_predictions(self, rows: Rows, cutoff: float | None) -> Array | None:
        """One fit decides both the validation rows and the hidden ones."""
        if (script := self.split.stock_script) is None:
            return None
        with self._stock_lock:
            if cutoff not in self._stock:
                self._stock[cutoff] = self._fit_stock(script, cutoff)
        validation, hidden = np.split(self._stock[cutoff], [len(self.validation.groups)])
        return hidden if rows is self.hidden else validation

    def grade(self, task: Task, attempt: Attempt, rows: Rows) -> Grade:
        key = self.answer_key(rows, attempt.cutoff)
        return grade(self.rules(task), key, attempt.predictions, attempt.problem)

    def _starter_at(self, cutoff: float | None) -> dict[str, bytes]:
        return {name: starter_at(source, cutoff) for name, source in self.split.setup.starter.items()}

    def _fit_stock(self, script: bytes, cutoff: float | None) -> Array:
        plain = self.split.plain or self.split
        hidden = io.StringIO(plain.hidden.csv.decode(), newline="")
        next(csv.reader(hidden))  # the header
        images = {**plain.validation.mounted, **plain.hidden.mounted}
        both = replace(plain.hidden, csv=plain.validation.csv + hidden.read().encode(), mounted=images)
        grader = (
            self.grader
            if plain is self.split
            else Grader(plain.setup, self.grader.scripts, partial(_read, plain))
        )
        code = (self._starter_at(cutoff) if plain is self.split else {}) | {
            STOCK_FILE: starter_at(script, cutoff)
        }
        with grader.workspace(code, both) as workspace:
            outcome = grader.run(workspace, STOCK_FILE, Limits().seconds, (SUBMISSION,))
            try:
                if outcome.exit_code or outcome.exceeded:
                    raise InvalidSubmission(
                        f"It {describe_ending(outcome)}.\n{shorten(outcome.output, 1000)}"
                    )
                return _predictions(workspace, len(self.validation.groups) + len(self.hidden.groups))
            except (InvalidSubmission, WorkspaceError) as error:
                raise BrokenStarter(
                    f"The task's stock model failed; `stock` in task.toml can name another, or none. {error}"
                ) from error


def _predictions(workspace: Workspace, count: int) -> Array:
    return read_predictions(workspace.read(SUBMISSION, 2**20 + count * MAX_SUBMISSION_BYTES_A_ROW), count)


def _read(split: Split, workspace: Workspace, rows: Rows) -> Attempt:
    if split.repository:
        try:
            content = workspace.read(split.repository.output)
            return Attempt(read_decisions(content, cells_in(rows.csv), split.repository))
        except ValueError as error:
            raise InvalidSubmission(str(error)) from error
    if not workspace.exists(SUBMISSION):
        raise InvalidSubmission(f"{split.setup.main} wrote no {SUBMISSION}. {EXPECTED}")
    predictions = _predictions(workspace, len(rows.groups))
    try:
        cutoff = read_cutoff(workspace.read(CUTOFF_FILE, 2**16), split.cutoff) if split.cutoff else None
    except ValueError as error:
        raise InvalidSubmission(str(error)) from error
    return Attempt(predictions, cutoff=cutoff)
