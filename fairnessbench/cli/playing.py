"""What `run`, `baseline` and `demo` share: playing episodes with progress, and saying how it went."""

from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from fairnessbench.benchmark.claims import refuse_other_settings
from fairnessbench.benchmark.cluster.driver import ClusterPlayer
from fairnessbench.benchmark.jobs import Job, finished_result, spent_on_unfinished
from fairnessbench.benchmark.money import Wallet
from fairnessbench.benchmark.player import LocalPlayer, Player
from fairnessbench.benchmark.runner import run_jobs
from fairnessbench.benchmark.scripts import SandboxChoice
from fairnessbench.cli.output import note, progress
from fairnessbench.files.records import Result
from fairnessbench.files.text import counted


class Playing:
    """Hands every result, old or new, to `keep`, and holds on to none."""

    def __init__(self, jobs: Sequence[Job], log_dir: Path, keep: Callable[[Result], object]) -> None:
        self.log_dir, self.total, self._keep = log_dir, len(jobs), keep
        self.pending: list[Job] = []
        self._finished: list[Job] = []
        self.spent = 0.0
        self._done = self._errors = 0
        self._reasons: set[str | None] = set()
        for entrant in dict.fromkeys(job.entrant for job in jobs):
            refuse_other_settings(entrant, log_dir)
        for job in jobs:
            if result := finished_result(job, log_dir):
                self._finished.append(job)
                self._done += 1
                self.spent += (result.usage.cost or 0) + result.usage.abandoned_cost
                keep(result)
            else:
                self.pending.append(job)
                self.spent += spent_on_unfinished(job, log_dir)

    def play(
        self,
        concurrency: int,
        sandbox: SandboxChoice,
        max_cost: float | None = None,
        cluster: str | None = None,
    ) -> None:
        finished = f", {self._done} of them already finished" if self._done else ""
        note(f"{counted(self.total, 'episode')} in {self.log_dir}{finished}")
        for job in self._finished:  # a kill may have come between the result and its clean-up
            job.folder(self.log_dir).drop_saved_files()
        if not self.pending:
            return
        wallet = Wallet(max_cost, self.spent)
        player: Player = (
            LocalPlayer(self.pending, sandbox, wallet, self.log_dir)
            if cluster is None
            else ClusterPlayer(cluster, self.pending, sandbox, wallet, self.log_dir)
        )
        with progress("Episodes", len(self.pending), quiet=True) as advance:

            def on_result(result: Result) -> None:
                self._keep(result)
                self._announce(result)
                advance()

            run_jobs(self.pending, self.log_dir, player, concurrency, on_result)

    def fail_on_errors(self) -> None:
        if self._errors:
            note(
                f"{self._errors} of {self.total} episodes met an error and are not scored. Repeat to resume them."
            )
            raise typer.Exit(1)

    def _announce(self, result: Result) -> None:
        self._done += 1
        if result.status == "error":
            self._errors += 1
            if result.reason in self._reasons:  # one cause can stop thousands of episodes
                return
            self._reasons.add(result.reason)
        note(
            f"[{self._done}/{self.total}] {result.entrant}/{result.task}/{result.repeat}: {outcome_of(result)}"
        )


def outcome_of(result: Result) -> str:
    if result.status == "scored":
        return f"score {result.score:z.3f}"
    reason = result.reason or ""
    return f"{result.status}: {reason if result.status == 'error' else reason.partition(chr(10))[0]}"
