"""Keep multiprocessing's semaphores and shared memory in HOME, as all episodes would share /dev/shm."""

import ctypes
import mmap
import os
from importlib import import_module
from typing import Any

from .libc import call

_native: Any = import_module("_multiprocessing")
_SEMAPHORE_BYTES = 32


def _path(name: str) -> str:
    return f"{os.environ['HOME']}/.shm-{name.lstrip('/')}"


def _open(name: str, flags: int, mode: int = 0o600) -> int:
    return os.open(_path(name), flags, mode)


def _unlink(name: str) -> None:
    os.unlink(_path(name))


class SemLock(_native.SemLock):  # type: ignore[misc]
    """CPython's own lock, on a POSIX semaphore that lies in a mapped file."""

    name: str | None = None

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        lock = cls._rebuild(0, kind, maxvalue, name, os.O_CREAT | os.O_EXCL)
        call("sem_init", lock.handle, 1, value)
        if unlink:
            _unlink(name)
            lock.name = None
        return lock

    @classmethod
    def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str, flags: int = 0) -> Any:
        with open(_open(name, os.O_RDWR | flags), "r+b") as file:
            file.truncate(_SEMAPHORE_BYTES)
            memory = mmap.mmap(file.fileno(), _SEMAPHORE_BYTES)
        # Given no name, CPython takes the handle as the semaphore's address.
        lock = super()._rebuild(ctypes.addressof(ctypes.c_char.from_buffer(memory)), kind, maxvalue, None)
        lock.name, lock.memory = name, memory
        return lock


def install() -> None:
    vars(_native).update(SemLock=SemLock, sem_unlink=_unlink)
    vars(import_module("_posixshmem")).update(shm_open=_open, shm_unlink=_unlink)
    import_module("multiprocessing.heap").Arena._dir_candidates = []
