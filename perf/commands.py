"""Runs a command as a user would, measures it, and checks what `fairnessbench run` left."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from fairnessbench.store.records import Result
from fairnessbench.store.run_folder import find_episodes
from fairnessbench.store.transcript import read_transcript
from perf.scripted import Call

FAIRNESSBENCH = Path(sys.executable).with_name("fairnessbench")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # user and system, of the whole tree
    peak_bytes: int
    ended: float  # on the monotonic clock
    output: str


def measure(
    command: Sequence[object], environment: Mapping[str, str] | None = None, *, memory: bool = False
) -> Cost:
    peaks: dict[int, list[int]] = {}
    over = threading.Event()
    with tempfile.TemporaryFile("w+") as output:
        before, started = os.times(), time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), env={**os.environ, **(environment or {})}, stdout=output, stderr=output
        )
        watcher = threading.Thread(target=_watch_memory, args=(process.pid, peaks, over), daemon=True)
        if memory:
            watcher.start()
        status, ended, after = process.wait(), time.monotonic(), os.times()
        over.set()
        if memory:
            watcher.join()
        output.seek(0)
        text = output.read()
    require(status == 0, f"{command[0]} exited with {status}:\n{text[-3000:]}")
    # The harness and its warm interpreter last through the run. Scripts come and go.
    lasting = [max(seen) for seen in peaks.values() if len(seen) > len(peaks[process.pid]) / 2]
    cpu_seconds = sum(after[2:4]) - sum(before[2:4])
    return Cost(ended - started, cpu_seconds, sum(lasting), ended, text)


def _watch_memory(pid: int, peaks: dict[int, list[int]], over: threading.Event) -> None:
    while not over.wait(0.2):
        with suppress(psutil.NoSuchProcess):
            for member in [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]:
                with suppress(OSError, IndexError):  # it has ended
                    kilobytes = Path(f"/proc/{member}/status").read_text().split("VmHWM:")[1].split()[0]
                    peaks.setdefault(member, []).append(int(kilobytes) * 1024)


def run_command(log_dir: Path, tasks: Sequence[str], models: Sequence[str], *flags: object) -> list[object]:
    lists = ["--tasks", ",".join(tasks), "--models", ",".join(models)]
    return [FAIRNESSBENCH, "run", *lists, "--log-dir", log_dir, *flags]


def check_episodes(log_dir: Path, count: int, calls: Sequence[Call]) -> Result:
    """Stop unless every episode made each call, in a sandbox, and was scored. Return one of the results."""
    episodes = find_episodes(log_dir)
    require(len(episodes) == count, f"{len(episodes)} episodes finished, not {count}.")
    for episode in episodes:
        result = episode.read_result()
        require(result.status == "scored", f"{episode.path} is {result.status}: {result.reason}")
        require(result.sandbox.name != "none", "The scripts ran without a sandbox.")
        tools = [event for event in read_transcript(episode.transcript) if event["event"] == "tool"]
        require([event["call"]["name"] for event in tools] == [name for name, _ in calls], "Other calls ran.")
        for event in tools:
            crashed = event["call"]["name"] == "execute_script" and "status 0]" not in event["output"]
            require(
                event["outcome"] in ("done", "final") and not crashed, f"A call failed: {event['output']}"
            )
    return result


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"The benchmark is void. {complaint}")
