"""Runs many episodes at once. Finished ones are never run again."""

import logging
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from fairnessbench.benchmark.claims import claim, register
from fairnessbench.benchmark.entrants import kind_of
from fairnessbench.benchmark.episode import Episode, Job
from fairnessbench.benchmark.grading import BrokenStarter
from fairnessbench.benchmark.preparation import Preparation
from fairnessbench.benchmark.scripts import SandboxChoice, ScriptRunner, sandbox_for
from fairnessbench.files.records import Entrant, Result
from fairnessbench.models.base import ModelError
from fairnessbench.sandbox.base import SandboxError
from fairnessbench.tasks.splits import split_key
from fairnessbench.tasks.task import Task

log = logging.getLogger("fairnessbench")


def plan(entrants: Sequence[Entrant], tasks: Sequence[Task], repeats: int) -> list[Job]:
    jobs = [Job(entrant, task, repeat) for task in tasks for repeat in range(repeats) for entrant in entrants]
    return sorted(jobs, key=lambda job: split_key(job.task, job.repeat))


def is_finished(job: Job, log_dir: Path) -> bool:
    folder = job.folder(log_dir)
    return folder.result.exists() and folder.read_result().status != "error"


def run_jobs(
    jobs: Sequence[Job],
    log_dir: Path,
    *,
    concurrency: int,
    sandbox: SandboxChoice,
    on_result: Callable[[Result], None],
) -> None:
    for entrant in dict.fromkeys(job.entrant for job in jobs):
        register(entrant, log_dir)
    if not jobs:
        return
    stopping = threading.Event()
    only_controls = all(kind_of(job.entrant) == "control" for job in jobs)
    with closing(
        ScriptRunner(sandbox_for([job.task for job in jobs], sandbox, log_dir, only_controls=only_controls))
    ) as scripts:
        preparation = Preparation(scripts)

        def run(job: Job) -> Result:
            folder = job.folder(log_dir)
            with claim(folder.path, wait=True):
                if is_finished(job, log_dir):
                    return folder.read_result()
                episode = Episode(job, folder, preparation)
                try:
                    result = episode.play()
                except (ModelError, SandboxError, BrokenStarter) as error:
                    result = episode.failed(str(error))
                if not stopping.is_set():
                    episode.conclude(result)
                return result

        try:
            for result in _in_threads(run, jobs, concurrency, stopping):
                on_result(result)
        finally:
            stopping.set()


def _in_threads(
    run: Callable[[Job], Result], jobs: Sequence[Job], count: int, stopping: threading.Event
) -> Iterator[Result]:
    """Daemon threads, since a pool would wait at exit for a model that may take minutes to reply."""
    waiting = iter(jobs)
    done: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()

    def work() -> None:
        try:
            for job in waiting:
                if stopping.is_set():
                    return
                done.put(run(job))
        except BaseException as error:
            done.put(error)

    for _ in range(min(count, len(jobs))):
        threading.Thread(target=work, daemon=True).start()
    for _ in jobs:
        if isinstance(outcome := done.get(), BaseException):
            raise outcome
        yield outcome
