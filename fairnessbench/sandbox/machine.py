"""The machine's own limits, where they are lower than what `Limits` promises a script.

A script's output only says which limit to look at. The limit itself is always read from the kernel.
"""

import os
import re
import resource
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fairnessbench.sandbox import cgroup
from fairnessbench.sandbox.base import Limits, Outcome

_LIBRARY_BYTES = 2**30  # `ulimit -v` also counts mapped libraries and untouched stacks
_NO_THREAD = "can't start new thread|pthread_create|Thread creation failed"
_SIGNS = {
    "allocation": r"MemoryError|(?i:allocate memory|memory allocation|out of memory)|bad_alloc|SIGSEGV|SIGABRT"
    f"|failed to map segment|{_NO_THREAD}",
    "file size": "File too large|SIGXFSZ",
    "cpu": "SIGXCPU|SIGKILL",
    "processes": f"Resource temporarily unavailable|{_NO_THREAD}",
}
_SIGNAL_NAMES = {-number: number.name for number in signal.Signals}
_UNITS = {"GiB": 2**30, "TiB": 2**40, "PiB": 2**50, "EiB": 2**60}


@dataclass(frozen=True)
class LowerLimit:
    kind: Literal["allocation", "memory", "file size", "cpu", "processes"]
    message: str  # names the limit and its remedy


def lower_limits(limits: Limits) -> Iterator[LowerLimit]:
    memory = limits.memory_bytes
    # A script's process raises the soft limits on data and file size by itself.
    if (found := _ulimit(resource.RLIMIT_AS)) < memory + _LIBRARY_BYTES:
        yield LowerLimit("allocation", _raise_ulimit("-v", size(found), size(memory + _LIBRARY_BYTES)))
    if (found := _ulimit(resource.RLIMIT_DATA, hard=True)) < memory:
        yield LowerLimit("allocation", _raise_ulimit("-d", size(found), size(memory)))
    if (found := _ulimit(resource.RLIMIT_FSIZE, hard=True)) < limits.file_bytes:
        yield LowerLimit("file size", _raise_ulimit("-f", size(found), size(limits.file_bytes)))
    if (found := _ulimit(resource.RLIMIT_CPU)) < limits.seconds:
        yield LowerLimit("cpu", _raise_ulimit("-t", f"{found} s", f"{limits.seconds:.0f} s"))
    found = _ulimit(resource.RLIMIT_NPROC)
    if os.getuid() and (spare := found - _users_threads()) < limits.processes:  # root is exempt
        yield LowerLimit(
            "processes", _raise_ulimit("-u", f"{max(spare, 0)} more processes", str(limits.processes))
        )
    if (spare := _cgroup_spare_processes()) < limits.processes:
        yield LowerLimit(
            "processes",
            f"This job's cgroup allows {spare} more processes, and a script may need {limits.processes}. "
            "Raise its pids.max (Docker: --pids-limit).",
        )
    if (found := _cgroup_memory()) < memory:
        yield LowerLimit("memory", _more_memory(found, limits))
    if (found := _physical_memory()) < memory:
        yield LowerLimit("allocation", _more_memory(found, limits))


def limit_met(outcome: Outcome, limits: Limits) -> str | None:
    """The lower limit of which a failed script shows signs, if there is one."""
    if outcome.exceeded and outcome.exit_code == -signal.SIGKILL:  # the sandbox ended it, at a promised cap
        return None
    ending = f"{outcome.output}\n{_SIGNAL_NAMES.get(outcome.exit_code, '')}"
    kinds = {kind for kind, signs in _SIGNS.items() if re.search(signs, ending)}
    asked = re.search(rf"Unable to allocate (\d+\.?\d*) ({'|'.join(_UNITS)})", ending)  # NumPy's words
    if asked and float(asked[1]) * _UNITS[asked[2]] > limits.memory_bytes:
        kinds.discard("allocation")
    if outcome.seconds < _ulimit(resource.RLIMIT_CPU) / 2:
        kinds.discard("cpu")
    if not kinds:
        return None
    return " ".join(lower.message for lower in lower_limits(limits) if lower.kind in kinds) or None


class OomKiller:
    """The kernel's count of the processes that it has killed for want of memory."""

    def __init__(self) -> None:
        ours = (
            folder / name
            for folder in cgroup.folders("memory")
            for name in ("memory.events", "memory.oom_control")
        )
        counted = (path for path in ours if cgroup.number(path, "oom_kill") is not None)
        self._counter = next(counted, Path("/proc/vmstat"))  # which also counts other users' processes

    def kills(self) -> int:
        return cgroup.number(self._counter, "oom_kill") or 0

    def explain(self, limits: Limits) -> str:
        memory = min(_cgroup_memory(), _physical_memory())
        return f"The kernel's OOM killer ended a process. {_more_memory(memory, limits)}"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"


def _raise_ulimit(flag: str, found: str, needed: str) -> str:
    return (
        f"`ulimit {flag}` allows {found}, and a script may need {needed}. "
        "Raise it, or start from a shell or job without it."
    )


def _more_memory(found: float, limits: Limits) -> str:
    has, remedy = "This machine has", "Use a machine with more"
    if found < _physical_memory():
        has, remedy = "This job's cgroup allows", "Raise its limit (Slurm: --mem; Docker: --memory)"
    if found > limits.memory_bytes:
        remedy += ", close other programs, or lower --jobs"
    return f"{has} {size(found)} of memory, and each script may need {size(limits.memory_bytes)}. {remedy}."


def _ulimit(which: int, hard: bool = False) -> float:
    value = resource.getrlimit(which)[hard]
    return float("inf") if value == resource.RLIM_INFINITY else value


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_memory() -> float:
    found = (
        cgroup.number(folder / name)
        for folder in cgroup.folders("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min(filter(None, found), default=float("inf"))


def _cgroup_spare_processes() -> float:
    spare = (
        limit - (cgroup.number(folder / "pids.current") or 0)
        for folder in cgroup.folders("pids")
        if (limit := cgroup.number(folder / "pids.max"))
    )
    return min(spare, default=float("inf"))


def _users_threads() -> int:
    count = 0
    for threads in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (stat := (threads / "task").stat()).st_uid == os.getuid():
                count += stat.st_nlink - 2  # one folder for each
    return count
