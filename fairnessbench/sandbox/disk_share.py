"""The room that a script is promised on the disk, and whose fault it is when the disk runs out."""

import errno
import math
import os
import re
import tempfile
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path

from fairnessbench.sandbox import disk
from fairnessbench.sandbox.base import Limits, SandboxError
from fairnessbench.sandbox.disk import Room
from fairnessbench.sandbox.machine import size
from fairnessbench.sandbox.workspace import MAX_FILES, Workspace

PROMISED = Room(Limits.file_bytes, MAX_FILES)  # for all of an agent's files together
LEAST_FREE_BYTES = 16 * 2**20
_TRIAL_SECONDS = 60  # trying for a quota is too slow to do after every failed script


class DiskShare:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._passed_trial = -math.inf

    def watch(self) -> AbstractContextManager[threading.Event]:
        return disk.watch(self._folder, PROMISED)

    def take_back_excess(self, workspace: Workspace) -> bool:
        """Trim a workspace that holds more than its share of a disk that is now short. Say if it did."""
        if _held(workspace) is not None or not self.shortage(PROMISED, try_it=True):
            return False
        workspace.trim(sum(workspace.given.values()) + PROMISED.bytes / 2, PROMISED.files / 2)
        return True

    def check(self, workspace: Workspace, output: str) -> None:
        """Raise unless the free room, with what the agent's files take, comes to the promise."""
        if (held := _held(workspace)) is None:
            return
        if disk.free_room(self._folder).bytes + held.bytes < LEAST_FREE_BYTES:  # no episode could run
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._folder))
        try_it = bool(re.search("(?i)quota|no space", output))
        if shortage := self.shortage(PROMISED.less(held), try_it=try_it):
            raise SandboxError(f"A script may have run out of disk space. {shortage}")

    def shortage(self, needed: Room = PROMISED, *, try_it: bool = False) -> str | None:
        with self._lock:  # two trials would take each other's room
            try_it = try_it or time.monotonic() > self._passed_trial + _TRIAL_SECONDS
            lack = disk.shortage(self._folder, needed, try_it=try_it)
            if try_it:
                self._passed_trial = -math.inf if lack else time.monotonic()
        return lack and (
            f"The disk of {tempfile.gettempdir()} {lack}, and a script may need {size(PROMISED.bytes)} in "
            f"{PROMISED.files:,} files. Free some room, or set TMPDIR to a larger disk."
        )


def _held(workspace: Workspace) -> Room | None:
    """What the agent's files take, or None if that may be more than its share."""
    given = Room(sum(workspace.given.values()), len(workspace.given))
    used = disk.used_room(workspace.root, Room(PROMISED.bytes + given.bytes, PROMISED.files + given.files))
    return used and used.less(given)
