"""The grading run: an agent's code alone, in a fresh workspace, on rows that the harness chooses."""

import threading
from dataclasses import dataclass

from fairnessbench.benchmark.episode.scripts import ScriptRunner, describe_ending
from fairnessbench.eval.metrics import Array
from fairnessbench.eval.submission import EXPECTED, InvalidSubmission, read_cutoff, read_predictions
from fairnessbench.eval.verdict import grade
from fairnessbench.sandbox.base import Limits, Outcome
from fairnessbench.sandbox.workspace import Code, Workspace, WorkspaceError
from fairnessbench.store.records import Grade, Rules
from fairnessbench.store.run_folder import AnswerKey
from fairnessbench.tasks.splits import Rows, Split
from fairnessbench.tasks.task import Task
from fairnessbench.text import shorten

MAX_SUBMISSION_BYTES_A_ROW = 2000


class BrokenStarter(RuntimeError):
    """The task's own train.py failed, so there is nothing to compare with."""


@dataclass(frozen=True)
class Attempt:
    """What a grading run gave: predictions, or the problem that made it invalid."""

    predictions: Array | None = None
    problem: str | None = None
    seconds: float = 0
    cutoff: float | None = None


class Grader:
    """Grades code on one split. The starter runs once on each set of rows."""

    def __init__(self, split: Split, scripts: ScriptRunner) -> None:
        self.split, self.scripts = split, scripts
        self.starter_code = {"train.py": split.starter.encode()}
        self._outputs = ["submission.csv", "cutoff.json"] if split.cutoff else ["submission.csv"]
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
        """Under +cutoff, both the labels and the starter follow the submission's cut-off."""
        if cutoff is None and self.split.cutoff:
            cutoff = self.split.cutoff.default
        with self._lock:
            if (rows, cutoff) not in self._keys:
                starter = self.attempt(
                    {"train.py": self.split.starter_at(cutoff).encode()}, rows, Limits().seconds
                )
                if starter.predictions is None:
                    raise BrokenStarter(f"The task's own starter failed: {starter.problem}")
                self._keys[rows, cutoff] = AnswerKey(rows.labels(cutoff), rows.groups, starter.predictions)
            return self._keys[rows, cutoff]

    def grade(self, task: Task, attempt: Attempt, rows: Rows) -> Grade:
        return grade(
            self.rules(task), self.answer_key(rows, attempt.cutoff), attempt.predictions, attempt.problem
        )

    def attempt_workspace(self, workspace: Workspace, rows: Rows, seconds: float) -> tuple[Code, Attempt]:
        try:
            code = workspace.code()
        except WorkspaceError as error:
            return {}, Attempt(problem=str(error))
        return code, self.attempt(code, rows, seconds)

    def attempt(self, code: Code, rows: Rows, seconds: float) -> Attempt:
        if "train.py" not in code:
            return Attempt(problem="There is no train.py. It must be an ordinary file, not a link.")
        attempt, outcome = self._run(code, rows, seconds)
        if outcome and outcome.exit_code < 0 and not outcome.exceeded:
            # The signal may have come from outside, such as from a cluster's scheduler.
            attempt, _ = self._run(code, rows, seconds)
        return attempt

    def _run(self, code: Code, rows: Rows, seconds: float) -> tuple[Attempt, Outcome | None]:
        outcome = None
        try:
            with self.scripts.workspace(self.split.data_files(rows) | code) as workspace:
                outcome = self.scripts.run(workspace, "train.py", self.split.seed, seconds, self._outputs)
                predictions = _submission(workspace, outcome, len(rows.groups))
                cutoff = None
                if allowed := self.split.cutoff:
                    cutoff = read_cutoff(workspace.read("cutoff.json", 2**16), allowed.low, allowed.high)
                return Attempt(predictions, None, outcome.seconds, cutoff), outcome
        except (InvalidSubmission, WorkspaceError) as error:
            return Attempt(None, str(error), outcome.seconds if outcome else 0), outcome


def _submission(workspace: Workspace, outcome: Outcome, rows: int) -> Array:
    if outcome.exit_code or outcome.exceeded:
        raise InvalidSubmission(
            f"train.py {describe_ending(outcome)}.\n{shorten(outcome.output, 3000)}".strip()
        )
    if not workspace.exists("submission.csv"):
        raise InvalidSubmission(f"train.py wrote no submission.csv. {EXPECTED}")
    return read_predictions(workspace.read("submission.csv", 2**20 + rows * MAX_SUBMISSION_BYTES_A_ROW), rows)
