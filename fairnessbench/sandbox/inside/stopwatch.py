"""The seconds that count against a script: those in which it ran, or waited by its own choice."""

import os
import select
import time
from collections.abc import Iterable
from contextlib import suppress

_LONGEST_GAP_SECONDS = 0.5  # the server ticks ten times as often, unless it is frozen
_REFUNDABLE_SECONDS = 2.0


class Stopwatch:
    def __init__(self, output: int) -> None:
        self.seconds = 0.0
        self._output = select.poll()
        self._output.register(output, select.POLLOUT)
        self._ticked = self._corrected = time.monotonic()
        self._counted = 0.0  # since the last correction
        self._idle = 0.0  # recent seconds that were counted although the script was on no core
        self._threads: dict[str, tuple[int, int]] = {}

    def tick(self) -> None:
        """Time is free while the whole job is frozen, or a stopped harness leaves the output pipe full."""
        now = time.monotonic()
        gap, self._ticked = now - self._ticked, now
        if gap < _LONGEST_GAP_SECONDS and self._output.poll(0):
            self.seconds += gap
            self._counted += gap

    def correct(self, pids: Iterable[int]) -> None:
        """Give back the time spent waiting for a core. Time on a core always counts, up to one core's worth."""
        self.tick()
        ran, waited = self._scheduled(pids)
        ran = min(ran, self._ticked - self._corrected)
        # The kernel reports a wait when it is over, so it may belong to an earlier round.
        idle = self._idle + max(self._counted - ran, 0)
        refund = min(waited, idle)
        self.seconds += max(ran - self._counted, 0) - refund
        self._idle = min(idle - refund, _REFUNDABLE_SECONDS)
        self._corrected, self._counted = self._ticked, 0

    def _scheduled(self, pids: Iterable[int]) -> tuple[float, float]:
        """The seconds that all threads have spent on a core, and in the queue for one, since the last call."""
        before, self._threads = self._threads, {}
        ran = waited = 0
        for pid in pids:
            with suppress(OSError, ValueError):  # it has just ended, or the kernel keeps no such count
                for thread in os.listdir(f"/proc/{pid}/task"):
                    with open(f"/proc/{pid}/task/{thread}/schedstat", "rb") as file:
                        on_core, in_queue, _ = map(int, file.read().split())
                    self._threads[thread] = on_core, in_queue
                    ran += max(on_core - before.get(thread, (0, 0))[0], 0)
                    waited += max(in_queue - before.get(thread, (0, 0))[1], 0)
        return ran / 1e9, waited / 1e9
