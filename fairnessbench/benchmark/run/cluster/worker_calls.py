"""Runs inside a Dask worker: starts a host process for a run, and passes its messages on unread.

A process of its own can be ended in the middle of a model's reply, which a worker's thread cannot.
"""

import asyncio
import logging
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

_hosts: dict[str, "_Host"] = {}


class _Host:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())]
            process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
        threading.Thread(target=process.wait, daemon=True).start()
        self.connection = Connection(self.socket.dup().detach())
        self.sending = threading.Lock()
        self.lease: asyncio.TimerHandle | None = None

    def send(self, message: bytes) -> None:
        with self.sending:
            self.connection.send_bytes(message)

    def receive(self, seconds: float) -> list[bytes]:
        messages: list[bytes] = []
        while self.connection.poll(0 if messages else seconds):
            messages.append(self.connection.recv_bytes())
        return messages


async def start_host(token: str, patience: float) -> None:
    logging.getLogger("distributed.worker").addFilter(_is_news)
    _hosts[token] = _Host()
    _renew(token, patience)


async def send_to_host(token: str, message: bytes) -> None:
    await asyncio.to_thread(_hosts[token].send, message)


async def receive_from_host(token: str, patience: float) -> list[bytes]:
    """Also the driver's sign of life: a host that is not asked for `patience` seconds is stopped."""
    _renew(token, patience)
    return await asyncio.to_thread(_hosts[token].receive, patience / 10)


def stop_host(token: str) -> None:
    if host := _hosts.pop(token, None):
        with host.socket, suppress(OSError):
            host.socket.shutdown(socket.SHUT_RDWR)


def _renew(token: str, patience: float) -> None:
    host = _hosts[token]
    if host.lease:
        host.lease.cancel()
    host.lease = asyncio.get_running_loop().call_later(patience, stop_host, token)


def _is_news(record: logging.LogRecord) -> bool:
    """Dask would log a line for every message."""
    return record.args not in ((send_to_host.__name__,), (receive_from_host.__name__,))
