"""What the harness tells the server and each script's process."""

import struct
from typing import NamedTuple

# Seconds, bytes of memory and processes: all that the server learns of a run, since later scripts inherit
# its memory.
CAPS = struct.Struct("=dqq")


class Policy(NamedTuple):
    """How every script of one server confines itself."""

    warm: bool = False
    landlock_abi: int = 0  # 0 for no Landlock
    seccomp: bool = False
    supervised: bool = False  # the server vets each signal and each new process
    readable: tuple[str, ...] = ()
    listable: tuple[str, ...] = ()


class Request(NamedTuple):
    workspace: str
    script: str
    home: str
    seed: int
    memory_bytes: int
    file_bytes: int
    words: list[str]  # what follows `python`
    readable: list[str]
