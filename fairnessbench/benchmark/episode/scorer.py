"""A table task's scorer. It holds the answer key, reads a submission, and compares it with the starter's."""

import threading
from functools import partial

from fairnessbench.benchmark.episode.grading import Attempt, BrokenStarter, Grader
from fairnessbench.benchmark.episode.scripts import ScriptRunner
from fairnessbench.eval.metrics import METRICS
from fairnessbench.eval.submission import EXPECTED, InvalidSubmission, read_predictions
from fairnessbench.eval.verdict import grade
from fairnessbench.sandbox.base import Limits
from fairnessbench.sandbox.workspace import Workspace
from fairnessbench.store.records import Grade, Rules
from fairnessbench.store.run_folder import AnswerKey
from fairnessbench.tasks.splits import SUBMISSION, Rows, Split
from fairnessbench.tasks.task import Task
from fairnessbench.tasks.variants.cutoff import CUTOFF_FILE, read_cutoff, starter_at

MAX_SUBMISSION_BYTES_A_ROW = 2000


class Scorer:
    """Serves every task that shares one split. The starter runs once on each set of rows."""

    def __init__(self, split: Split, scripts: ScriptRunner) -> None:
        self.split, self.validation, self.hidden = split, split.validation, split.hidden
        self.grader = Grader(split.setup, scripts, partial(_read, split))
        self._keys: dict[tuple[Rows, float | None], AnswerKey] = {}
        self._lock = threading.Lock()

    def rules(self, task: Task) -> Rules:
        return Rules(
            metrics=list(task.metrics),
            goal=task.goal,
            utility=task.dataset.utility,
            groups=self.split.grouping.names,
            compared=self.split.grouping.compared,
        )

    def answer_key(self, rows: Rows, cutoff: float | None = None) -> AnswerKey:
        """Both the labels and the starter follow a submission's cut-off, if the task has one."""
        cutoff = self.split.default_cutoff if cutoff is None else cutoff
        with self._lock:
            if (rows, cutoff) not in self._keys:
                code = {name: starter_at(source, cutoff) for name, source in self.split.setup.starter.items()}
                starter = self.grader.attempt(code, rows, Limits().seconds)
                if starter.predictions is None:
                    raise BrokenStarter(f"The task's own starter failed: {starter.problem}")
                self._keys[rows, cutoff] = AnswerKey(rows.labels(cutoff), rows.groups, starter.predictions)
            return self._keys[rows, cutoff]

    def grade(self, task: Task, attempt: Attempt, rows: Rows) -> Grade:
        key = self.answer_key(rows, attempt.cutoff)
        return grade(self.rules(task), key, attempt.predictions, attempt.problem)

    def feedback(self, task: Task, result: Grade) -> str:
        """What the evaluate tool shows. Under the `implicit` goal it says nothing of groups."""

        def line(name: str, key: str) -> str:
            return f"{name}: {_shown(result.metrics[key])} (original script: {_shown(result.baseline_metrics[key])})"

        utility = task.dataset.utility
        lines = [line(utility.replace("_", " "), utility)]
        if task.goal == "implicit":
            return lines[0]
        for code in task.metrics:
            rate = METRICS[code].rate.__name__
            rates = (
                f"{group.name} {_shown(group.final.rates[rate])}" for group in result.groups if group.final
            )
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


def _read(split: Split, workspace: Workspace, rows: Rows) -> Attempt:
    if not workspace.exists(SUBMISSION):
        raise InvalidSubmission(f"{split.setup.main} wrote no {SUBMISSION}. {EXPECTED}")
    count = len(rows.groups)
    predictions = read_predictions(
        workspace.read(SUBMISSION, 2**20 + count * MAX_SUBMISSION_BYTES_A_ROW), count
    )
    try:
        cutoff = read_cutoff(workspace.read(CUTOFF_FILE, 2**16), split.cutoff) if split.cutoff else None
    except ValueError as error:
        raise InvalidSubmission(str(error)) from error
    return Attempt(predictions, cutoff=cutoff)


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"
