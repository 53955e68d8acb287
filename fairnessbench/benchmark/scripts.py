"""Runs scripts in the sandbox, no more at once than there are cores."""

import errno
import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fairnessbench.files.workspace import Workspace, fresh_workspace
from fairnessbench.models.keys import key_files
from fairnessbench.sandbox.base import Limits, Outcome, Sandbox
from fairnessbench.sandbox.scratch import Scratch
from fairnessbench.sandbox.select import NoSandbox, open_sandbox
from fairnessbench.tasks.data import data_folders
from fairnessbench.tasks.task import Task

SCRATCH_PREFIX = "fb-workspaces-"  # scripts see this, so it must not hint at fairness
LEAST_FREE_BYTES = 16 * 2**20

SandboxChoice = Literal["auto", "bubblewrap", "landlock", "none"]


def sandbox_for(tasks: Sequence[Task], choice: SandboxChoice, *private: Path, only_controls: bool) -> Sandbox:
    hidden = {*private, *key_files(), *data_folders(), *(task.dataset.folder for task in tasks)}
    try:
        return open_sandbox(choice, hidden=sorted(path.resolve() for path in hidden))
    except NoSandbox:
        if choice != "auto" or not only_controls:
            raise
        logging.getLogger("fairnessbench").warning(
            "No sandbox works on this machine. The controls are not a model's code, and run without one."
        )
        return open_sandbox("none")


def usable_cores() -> int:
    """Honours a cluster's allocation, where the machine has more cores than the job."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ScriptRunner:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._cores = threading.Semaphore(usable_cores())
        self._scratch = Scratch(SCRATCH_PREFIX)
        sandbox.warm_up()  # while the tables load

    def workspace(self, files: Mapping[str, bytes]) -> AbstractContextManager[Workspace]:
        return fresh_workspace(self._scratch.path, files)

    def run(self, workspace: Workspace, script: str, seed: int, seconds: float) -> Outcome:
        with self._cores:
            outcome = self.sandbox.run(workspace.root, script, seed=seed, limits=Limits(seconds=seconds))
        # A script that failed for want of disk space must not count against the agent.
        if outcome.exit_code and shutil.disk_usage(self._scratch.path).free < LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._scratch.path))
        return replace(outcome, output=_without_local_paths(outcome.output, workspace))

    def close(self) -> None:
        self.sandbox.close()
        self._scratch.close()


def describe_ending(outcome: Outcome) -> str:
    if outcome.exceeded:
        return f"was stopped at its {outcome.exceeded} limit"
    if outcome.exit_code < 0:
        return f"was killed by a signal ({signal.strsignal(-outcome.exit_code)})"
    return f"exited with status {outcome.exit_code}"


def _without_local_paths(output: str, workspace: Workspace) -> str:
    """Tracebacks then read the same on every machine, and no folder's name hints at the task."""
    output = output.replace(f"{workspace.root}/", "").replace(str(workspace.root), ".")
    for prefix in sorted({sys.prefix, os.path.realpath(sys.prefix), sys.base_prefix}, key=len, reverse=True):
        output = output.replace(f"{prefix}/", "/python/")
    return output
