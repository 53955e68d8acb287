"""Runs as every interpreter starts: the server, a cold script, and any worker that a script spawns."""

import os
import sys

SEED_VARIABLE = "PYTHON_RANDOM_SEED"


def prepare() -> None:
    if sys.platform == "linux":
        from . import private_shm

        private_shm.install()
        # joblib's workers use psutil where it happens to be installed, and die when /proc is closed to it.
        sys.modules["psutil"] = None  # type: ignore[assignment]
    if sys.platform == "linux" and sys.version_info >= (3, 14):
        from multiprocessing import context

        # The new default, forkserver, listens on a socket.
        context._default_context._default_context = context._concrete_contexts["fork"]
    if SEED_VARIABLE in os.environ:
        seed(int(os.environ.pop(SEED_VARIABLE)))  # popped, or all workers would draw the same numbers


def seed(value: int) -> None:
    import random

    import numpy

    random.seed(value)
    numpy.random.seed(value % 2**32)
