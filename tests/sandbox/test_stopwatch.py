"""Time for which the machine holds a script up is not the script's."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

HARNESS = """
import os, pathlib, sys
from fairnessbench.sandbox.base import Limits
from fairnessbench.sandbox.select import open_sandbox
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
sandbox = open_sandbox(warm=False)
outcome = sandbox.run(pathlib.Path.cwd(), "train.py", seed=0, limits=Limits(seconds=float(sys.argv[1])))
print(outcome.exit_code, outcome.exceeded, outcome.seconds)
sandbox.close()
"""
STARTED = "import os, time\nopen('started', 'w').close()\n"


@pytest.fixture
def start(workspace, wait_for):
    with ExitStack() as stack:

        def start(code, seconds):
            (workspace / "train.py").write_text(STARTED + code)
            command = [sys.executable, "-c", HARNESS, str(seconds)]
            harness = stack.enter_context(psutil.Popen(command, cwd=workspace, stdout=subprocess.PIPE))
            stack.callback(lambda: harness.poll() is None and harness.kill())
            wait_for((workspace / "started").exists)
            return harness

        yield start


def ending(harness):
    exit_code, exceeded, seconds = harness.stdout.read().decode().split()
    return int(exit_code), exceeded, float(seconds)


@pytest.mark.parametrize("whole_job", [False, True])
def test_suspended_time_is_free(start, whole_job):
    harness = start("time.sleep(0.5)\nfor _ in range(5000): print('x' * 100)", seconds=3)
    stopped = [harness, *harness.children(recursive=True)] if whole_job else [harness]
    for process in stopped:
        process.suspend()
    time.sleep(3.5)
    for process in reversed(stopped):
        process.resume()
    exit_code, exceeded, seconds = ending(harness)
    assert (exit_code, exceeded) == (0, "None") and seconds < 2.5


def test_waiting_for_a_core_is_free(start):
    harness = start("until = time.process_time() + 0.4\nwhile time.process_time() < until: pass", seconds=2)
    with ExitStack() as rivals:
        began = time.monotonic()
        for _ in range(8):  # each in a session of its own, as the kernel may share a core out by session
            rival = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            rivals.enter_context(rival)
            rivals.callback(rival.kill)
            os.sched_setaffinity(rival.pid, harness.cpu_affinity())
        exit_code, exceeded, seconds = ending(harness)
    assert (exit_code, exceeded) == (0, "None") and 0.4 < seconds < time.monotonic() - began


@pytest.mark.parametrize(
    "code",
    [
        "import time; time.sleep(60)",
        "import os; os.kill(os.getpid(), 19)",
        "import os\nos.fork(); os.fork(); os.fork()\nwhile True: pass",
        "while True: print('x' * 10**6)",
    ],
)
@pytest.mark.parametrize("kind", ["auto-warm"])
def test_a_script_cannot_stop_its_own_clock(run, code):
    outcome = run(code, seconds=0.5)
    assert (outcome.exit_code, outcome.exceeded) == (-signal.SIGKILL, "time") and 0.5 < outcome.seconds < 2


def test_the_harnesss_clock_stands_still_too():
    code = "from fairnessbench.clock import awake_seconds as now\nprint(now(), flush=True)\ninput()\nprint(now())"
    with psutil.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        before, began = float(process.stdout.readline()), time.monotonic()
        time.sleep(0.5)
        process.suspend()
        time.sleep(1.5)
        process.resume()
        awake = float(process.communicate(b"\n")[0]) - before
    assert 0.3 < awake < time.monotonic() - began - 1.2
