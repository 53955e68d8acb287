"""The harness's end of one server process."""

import json
import os
import select
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Literal

from fairnessbench.sandbox.base import Limits, Outcome, SandboxError
from fairnessbench.sandbox.inside.messages import CAPS, Policy, Request
from fairnessbench.sandbox.output import CappedOutput
from fairnessbench.sandbox.runtime import SERVER_COMMAND

_CHUNK = 2**20  # at least what a pipe can hold


class Client:
    def __init__(self, wrapper: Sequence[str], environment: dict[str, str], policy: Policy) -> None:
        self._shares_pids = not wrapper
        self._sending, self._closing = threading.Lock(), threading.Lock()
        self._last_words: str | None = None
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*wrapper, *SERVER_COMMAND, str(theirs.fileno())],
                env=environment,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as stdin:  # `run` reports an early death
            stdin.write(json.dumps(policy).encode())

    @property
    def alive(self) -> bool:
        return self._last_words is None and self._process.poll() is None

    def run(
        self, request: Request, limits: Limits, on_listener: Callable[[socket.socket], None] | None = None
    ) -> Outcome:
        with ExitStack() as ours:
            with ExitStack() as theirs:
                control, their_control = socket.socketpair()
                setup, their_setup = socket.socketpair()
                pipe, their_pipe = os.pipe()
                ours.enter_context(control)
                ours.enter_context(setup)
                ours.callback(os.close, pipe)
                descriptors = [their_control.detach(), their_setup.detach(), their_pipe]
                for descriptor in descriptors:
                    theirs.callback(os.close, descriptor)
                setup.sendall(json.dumps(request).encode())
                setup.shutdown(socket.SHUT_WR)
                caps = CAPS.pack(limits.seconds, int(limits.memory_bytes), limits.processes)
                with self._sending:
                    socket.send_fds(self._socket, [caps], descriptors)
            failure = b""
            if on_listener:
                said, listeners, _, _ = socket.recv_fds(setup, 4096, 1)
                failure = b"" if listeners else said
                for listener in listeners:
                    os.set_inheritable(listener, False)
                    on_listener(socket.socket(fileno=listener))
            output = CappedOutput(limits.output_bytes)
            messages = _read(control, pipe, output)
            if len(messages) < 2:
                if messages and self._shares_pids:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(int(messages[0]), signal.SIGKILL)
                raise ConnectionError("the server ended before the script did")
            exit_code, seconds, exceeded = json.loads(messages[1])
            with suppress(ConnectionResetError):  # killed before it had read its request
                if failure := failure or setup.recv(4096):
                    raise SandboxError(f"The script could not be started: {failure.decode(errors='replace')}")
        text = output.text()
        return Outcome(exit_code, text, seconds, exceeded or _failed_on(exit_code, text))

    def close(self) -> str:
        """End the server and its scripts. Return what it printed, which explains a failure."""
        with self._closing:
            if self._last_words is None:
                self._last_words = ""
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_WR)
                assert self._process.stdout
                with self._process:
                    self._last_words = self._process.stdout.read().decode(errors="replace").strip()
                with self._sending:
                    self._socket.close()
            return self._last_words


def _read(control: socket.socket, pipe: int, output: CappedOutput) -> list[bytes]:
    """Gather output until the server hangs up. It sends two lines: the script's pid, and how it ended."""
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    poll.register(control, select.POLLIN)
    messages = b""
    while True:
        ready = dict(poll.poll())
        if pipe in ready:
            chunk = os.read(pipe, _CHUNK)
            output.add(chunk)
            if not chunk:
                poll.unregister(pipe)
        if control.fileno() in ready:
            if not (message := control.recv(4096)):
                return messages.splitlines()
            messages += message


def _failed_on(exit_code: int, output: str) -> Literal["memory", "file size"] | None:
    """The kernel refuses an allocation or a write past its cap, and the script dies of the exception."""
    last_line = output.rstrip().rpartition("\n")[2] if exit_code else ""
    if "MemoryError" in last_line or "Cannot allocate memory" in last_line:
        return "memory"
    if "File too large" in last_line or exit_code == -signal.SIGXFSZ:
        return "file size"
    return None
