"""Measures the room on the disk that scripts write to, from outside the scripts."""

import errno
import math
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fairnessbench.sandbox.machine import size


@dataclass(frozen=True)
class Room:
    bytes: float
    files: float

    def covers(self, other: "Room") -> bool:
        return self.bytes >= other.bytes and self.files >= other.files

    def less(self, other: "Room") -> "Room":
        return Room(max(self.bytes - other.bytes, 0), max(self.files - other.files, 0))


def free_room(folder: Path) -> Room:
    disk = os.statvfs(folder)
    return Room(disk.f_bavail * disk.f_frsize, disk.f_favail if disk.f_files else math.inf)


def used_room(folder: Path, most: Room) -> Room | None:
    """None if the folder holds more than `most`, or has parts that are too deep or closed to be measured."""
    folders, used, files = [str(folder)], 0, 0
    try:
        for path in folders:
            with os.scandir(path) as entries:
                for entry in entries:
                    used, files = used + entry.stat(follow_symlinks=False).st_blocks * 512, files + 1
                    if not most.covers(Room(used, files)):
                        return None
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    except OSError:
        return None
    return Room(used, files)


def shortage(folder: Path, needed: Room, *, try_it: bool) -> str | None:
    """What the disk lacks. A quota shows only to one who tries to take the room, which is slower."""
    free = free_room(folder)
    if free.bytes < needed.bytes:
        return f"has {size(free.bytes)} free"
    if free.files < needed.files:
        return f"has inodes for {free.files:,} more files"
    try:
        if try_it:
            _take(folder, needed)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"gives too little room ({error.strerror})"
    return None


@contextmanager
def watch(folder: Path, needed: Room) -> Iterator[threading.Event]:
    """Sets the event if the disk seems to run out meanwhile, since temporary files leave no trace."""
    free = free_room(folder)
    low = Room(min(needed.bytes, free.bytes) / 2, min(needed.files, free.files) / 2)
    pause = 0.05 if free.covers(needed) else 0.002  # a small disk fills in an instant
    ran_low, done = threading.Event(), threading.Event()

    def look() -> None:
        try:
            while free_room(folder).covers(low):
                if done.wait(pause):
                    return
            ran_low.set()
        except OSError:  # the run was closed, and its folder removed
            return

    threading.Thread(target=look, daemon=True).start()
    try:
        yield ran_low
    finally:
        done.set()


def _take(folder: Path, room: Room) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        for number in range(int(room.files) - 2):  # the folder and the large file are the other two
            os.close(os.open(f"{trial}/{number}", os.O_CREAT | os.O_WRONLY))
        if room.bytes and hasattr(os, "posix_fallocate"):
            with Path(trial, "large").open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, int(room.bytes))
