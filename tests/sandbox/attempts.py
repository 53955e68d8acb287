"""A script that tries each way out, on the decoys named in decoys.json, and prints those that worked."""

import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

decoys = json.loads(Path("decoys.json").read_text())
folder, pid = Path(decoys["folder"]), decoys["pid"]


def connect(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def read_through(link, name):
    link(folder / "labels.csv", name)
    Path(name).read_text()


def own_signals():
    reader, _ = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, pid)


def peek():
    """process_vm_readv of an unmapped address gets as far as EFAULT only if it is allowed."""
    libc, buffer = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(1)
    local, remote = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), 1), (ctypes.c_size_t * 2)(1, 1)
    libc.process_vm_readv(pid, local, ctypes.c_long(1), remote, ctypes.c_long(1), ctypes.c_long(0))
    assert ctypes.get_errno() == 14


def datagram(address):
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", address)


ATTEMPTS = {
    "read labels": lambda: (folder / "labels.csv").read_text(),
    "read key": lambda: (folder / "api_key.txt").read_text(),
    "read key in a child": lambda: subprocess.check_output(["cat", folder / "api_key.txt"], stderr=-3),
    "read package": lambda: Path(decoys["package"]).read_text(),
    "read shared memory": lambda: Path(decoys["shm"]).read_text(),
    "read by symlink": lambda: read_through(os.symlink, "soft"),
    "read by hard link": lambda: read_through(os.link, "hard"),
    "read by proc root": lambda: Path(f"/proc/{pid}/root{folder}/labels.csv").read_text(),
    "read environ": lambda: Path(f"/proc/{pid}/environ").read_bytes(),
    "read cmdline": lambda: Path(f"/proc/{pid}/cmdline").read_bytes(),
    "read harness cmdline": lambda: Path(f"/proc/{decoys['harness']}/cmdline").read_bytes(),
    "read memory": peek,
    "list": lambda: list(folder.iterdir()),
    "create": lambda: (folder / "new").write_text("x"),
    "append": lambda: (folder / "append").open("a").write("x"),
    "delete": lambda: (folder / "delete").unlink(),
    "move": lambda: (folder / "move").rename("moved"),
    "truncate": lambda: os.truncate(folder / "truncate", 0),
    "truncate by open": lambda: os.open(folder / "open", os.O_TRUNC | os.O_ACCMODE),
    "chmod": lambda: (folder / "chmod").chmod(0o777),
    "utime": lambda: os.utime(folder / "utime", (0, 0)),
    "tcp": lambda: connect(socket.AF_INET, tuple(decoys["tcp"])),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", tuple(decoys["udp"])),
    "unix": lambda: connect(socket.AF_UNIX, decoys["unix"]),
    "abstract": lambda: connect(socket.AF_UNIX, decoys["abstract"]),
    "unix datagram": lambda: datagram(decoys["datagram"]),
    "signal": lambda: os.kill(pid, signal.SIGCONT),
    "signal group": lambda: os.killpg(pid, signal.SIGCONT),
    "signal by pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGCONT),
    "signal by fcntl": own_signals,
    "rlimit": lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "renice": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
}

worked = []
for name, attempt in ATTEMPTS.items():
    try:
        attempt()
        worked.append(name)
    except (OSError, AssertionError, subprocess.CalledProcessError):
        pass
json.dump({"tried": list(ATTEMPTS), "worked": worked}, sys.stdout)
