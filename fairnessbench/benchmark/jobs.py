"""The episodes that a run asks for, and what the run folder already holds of them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairnessbench.agents.session import Agent
from fairnessbench.benchmark.blame import was_wrongly_scored
from fairnessbench.errors import InputError
from fairnessbench.files.records import Entrant, Result
from fairnessbench.files.run_folder import CutShort, EpisodeFolder
from fairnessbench.files.transcript import Event, cost_of_replies, of_kind, read_every_event
from fairnessbench.tasks.digest import task_digest
from fairnessbench.tasks.splits import split_key
from fairnessbench.tasks.task import Task

MAX_EPISODES = 200_000


@dataclass(frozen=True)
class Job:
    entrant: Entrant
    task: Task
    repeat: int
    agent: Agent | None = None  # one that is already running, in place of the entrant's own

    @property
    def label(self) -> str:
        return f"{self.entrant.name}/{self.task.id}/{self.repeat}"

    def folder(self, log_dir: Path) -> EpisodeFolder:
        return EpisodeFolder(log_dir / self.label)


def plan(
    entrants: Sequence[Entrant], tasks: Sequence[Task], repeats: int, shard: tuple[int, int] = (1, 1)
) -> list[Job]:
    """In the order of their splits. Shard I of N takes every Nth, so that shards finish together."""
    if (count := len(entrants) * len(tasks) * repeats) > MAX_EPISODES:
        raise InputError(f"That is {count:,} episodes, and one run takes {MAX_EPISODES:,} at most.")
    jobs = [Job(entrant, task, repeat) for task in tasks for repeat in range(repeats) for entrant in entrants]
    # A digest orders the episodes of a split, lest a shard get every episode of one slow entrant.
    jobs.sort(key=lambda job: (split_key(job.task, job.repeat), zlib.crc32(job.label.encode()), job.label))
    return jobs[shard[0] - 1 :: shard[1]]


def finished_result(job: Job, log_dir: Path) -> Result | None:
    """Raises InputError if the episode was begun on a task that has since changed."""
    folder = job.folder(log_dir)
    result = _stored_result(folder)
    if result and result.status != "error" and not was_wrongly_scored(result):
        _refuse_changed_task(job, folder, result.versions.task, result.versions.task_digest)
        return result
    for start in of_kind(_events(folder), "start")[-1:]:
        _refuse_changed_task(job, folder, start["task_version"], start["task_digest"])
    return None


def spent_on_unfinished(job: Job, log_dir: Path) -> float:
    return cost_of_replies(_events(job.folder(log_dir)))


def _stored_result(folder: EpisodeFolder) -> Result | None:
    try:
        return folder.read_result() if folder.result.exists() else None
    except CutShort:
        if not of_kind(_events(folder), "stop"):
            raise
        return None


def _events(folder: EpisodeFolder) -> list[Event]:
    return read_every_event(folder.transcript) if folder.transcript.exists() else []


def _refuse_changed_task(job: Job, folder: EpisodeFolder, version: int, digest: str) -> None:
    if version != job.task.version:
        change = f"version {version} of the task, which is now at version {job.task.version}"
    elif digest != task_digest(job.task):
        change = "the task before its prompt, starter, description or data changed"
    else:
        return
    raise InputError(f"{folder.path} ran on {change}. Use another --log-dir.")
