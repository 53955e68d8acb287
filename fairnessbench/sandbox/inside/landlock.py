"""Landlock: which files a process may open. The constants are those of linux/landlock.h."""

import os
import struct
from collections.abc import Iterable

from .libc import call
from .messages import Policy

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_RIGHTS_COUNT = {1: 13, 2: 14, 3: 15}  # later rights cover what the seccomp filter already refuses
_SCOPE_SOCKETS_AND_SIGNALS = 3
SIGNAL_SCOPE_ABI = 6
TRUNCATE_ABI = 3


def abi() -> int:
    """The kernel's Landlock version, or 0 without Landlock."""
    try:
        return call("syscall", _CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def restrict(policy: Policy, writable: Iterable[str], readable: Iterable[str]) -> None:
    everything = (1 << _RIGHTS_COUNT[min(policy.landlock_abi, 3)]) - 1
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if policy.landlock_abi >= SIGNAL_SCOPE_ABI else 0
    attributes = struct.pack("=QQQ", everything, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in (
        (policy.readable, _READ_FILE | _EXECUTE),
        (policy.listable, _READ_DIR),
        (["/proc/self", *readable], _READ_FILE | _READ_DIR),
        (["/proc/cpuinfo", "/proc/meminfo", "/dev/zero", "/dev/random", "/dev/urandom"], _READ_FILE),
        (["/dev/null"], _READ_FILE | _WRITE_FILE),
        (writable, everything),
    ):
        for path in paths:
            try:
                descriptor = os.open(path, os.O_PATH)
            except FileNotFoundError:
                continue
            call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
