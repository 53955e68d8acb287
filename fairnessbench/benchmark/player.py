"""Plays episodes in this process. The runner decides which, and holds their folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from fairnessbench.benchmark.blame import reason_for
from fairnessbench.benchmark.entrants import kind_of
from fairnessbench.benchmark.episode import Episode
from fairnessbench.benchmark.jobs import Job
from fairnessbench.benchmark.money import Wallet
from fairnessbench.benchmark.preflight import check_before_paying
from fairnessbench.benchmark.preparation import Preparation
from fairnessbench.benchmark.scripts import SandboxChoice, ScriptRunner, sandbox_for
from fairnessbench.files.records import Result
from fairnessbench.files.run_folder import EpisodeFolder
from fairnessbench.files.transcript import Listener
from fairnessbench.models.base import ModelUnavailable


class Player(Protocol):
    def play(self, job: Job, folder: EpisodeFolder) -> Result:
        """Fill the folder with all but result.json, going on from what it holds. Many threads may call this."""

    def close(self) -> None:
        """End everything that is running, at once."""


class LocalPlayer:
    def __init__(self, jobs: Sequence[Job], sandbox: SandboxChoice, wallet: Wallet, *private: Path) -> None:
        only_controls = all(kind_of(job.entrant) == "control" for job in jobs)
        self._scripts = ScriptRunner(
            sandbox_for([job.task for job in jobs], sandbox, *private, only_controls=only_controls)
        )
        self._preparation, self._wallet = Preparation(self._scripts), wallet
        self._stopped_entrants: dict[str, str] = {}
        try:
            check_before_paying(jobs, self._preparation)
        except BaseException:
            self.close()
            raise

    def play(self, job: Job, folder: EpisodeFolder, on_append: Listener | None = None) -> Result:
        episode = Episode(job, folder, self._preparation, self._wallet, on_append)
        if reason := self._stopped_entrants.get(job.entrant.name):
            return episode.failed(reason)
        try:
            return episode.play()
        except Exception as error:
            if (reason := reason_for(error)) is None:
                raise
            if isinstance(error, ModelUnavailable):  # its other episodes would fail too; other entrants go on
                reason = self._stopped_entrants.setdefault(job.entrant.name, reason)
            return episode.failed(reason)

    def close(self) -> None:
        self._scripts.close()
