"""Runs many episodes at once. No episode runs twice, even with several runners on one folder."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from fairnessbench.benchmark.claims import claim, register
from fairnessbench.benchmark.jobs import Job, finished_result
from fairnessbench.benchmark.player import Player
from fairnessbench.files.records import Result
from fairnessbench.files.run_folder import drop_drafts, write_record


def run_jobs(
    jobs: Sequence[Job], log_dir: Path, player: Player, concurrency: int, on_result: Callable[[Result], None]
) -> None:
    """Closes the player. An episode that another runner holds is left to the end, and then awaited."""
    waiting = deque((job, False) for job in jobs)
    done: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
    stopping = threading.Event()

    def work() -> None:
        while not stopping.is_set():
            try:
                job, was_held = waiting.popleft()
            except IndexError:
                return
            try:
                with claim(job.folder(log_dir).path, wait=was_held) as ours:
                    if ours:
                        done.put(finished_result(job, log_dir) or _play(job, log_dir, player, stopping))
                    else:
                        waiting.append((job, True))
            except BaseException as error:
                done.put(error)
                return

    try:
        for entrant in dict.fromkeys(job.entrant for job in jobs):
            register(entrant, log_dir)
        # Daemon threads, since a pool would wait at exit for a model that may take minutes to reply.
        for _ in range(min(concurrency, len(jobs))):
            threading.Thread(target=work, daemon=True).start()
        for _ in jobs:
            if isinstance(outcome := done.get(), BaseException):
                raise outcome
            on_result(outcome)
    finally:
        stopping.set()
        player.close()


def _play(job: Job, log_dir: Path, player: Player, stopping: threading.Event) -> Result:
    folder = job.folder(log_dir)
    drop_drafts(folder.path)
    result = player.play(job, folder)
    if not stopping.is_set():  # or else our own stopping may be what the episode saw
        write_record(folder.result, result)
        if result.status != "error":
            folder.drop_saved_files()
    return result
