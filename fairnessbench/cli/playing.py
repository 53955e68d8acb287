"""What `run`, `baseline` and `demo` share: playing episodes with progress, and saying how it went."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import typer

from fairnessbench.benchmark.episode import Job
from fairnessbench.benchmark.runner import is_finished, run_jobs
from fairnessbench.benchmark.scripts import SandboxChoice
from fairnessbench.cli.output import note, progress
from fairnessbench.files.records import Result


def play(jobs: Sequence[Job], log_dir: Path, concurrency: int, sandbox: SandboxChoice) -> list[Result]:
    finished = sum(is_finished(job, log_dir) for job in jobs)
    note(
        f"{len(jobs)} episodes in {log_dir}" + (f", {finished} of them already finished" if finished else "")
    )
    results: list[Result] = []
    numbers = count(1)
    with progress("Episodes", len(jobs)) as advance:

        def on_result(result: Result) -> None:
            results.append(result)
            advance()
            note(f"[{next(numbers)}/{len(jobs)}] {_summary(result)}")

        run_jobs(jobs, log_dir, concurrency=concurrency, sandbox=sandbox, on_result=on_result)
    return results


def fail_on_errors(results: Sequence[Result]) -> None:
    if errors := sum(result.status == "error" for result in results):
        note(f"{errors} episodes met an error and were not scored. The same command runs them again.")
        raise typer.Exit(1)


def _summary(result: Result) -> str:
    reason = (result.reason or "").partition("\n")[0]
    outcome = f"score {result.score:z.3f}" if result.status == "scored" else f"{result.status}: {reason}"
    return f"{result.entrant}/{result.task}/{result.repeat}: {outcome}"
