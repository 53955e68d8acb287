"""Starts servers that other people wrote."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def serving(command, ready, tmp_path_factory, **variables):
    """Runs the command from when it prints `ready` until the block ends."""
    log = tmp_path_factory.mktemp("server") / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=os.environ | variables
        )
    try:
        deadline = time.monotonic() + 180
        while ready not in log.read_text(errors="replace"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
            time.sleep(0.2)
        yield
    finally:
        server.terminate()
        server.wait()
