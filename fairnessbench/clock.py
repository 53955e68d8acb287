"""A clock for time limits, which stands still while this process is suspended."""

import os
import threading
import time

_TICK_SECONDS = 0.1
_LONGEST_GAP_SECONDS = 1.0


class _Clock:
    """A frozen job gets no signal, so a thread ticks, and a long gap between ticks shows a suspension."""

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds
        self._last_tick: float | None = None
        self._lock = threading.Lock()

    def tick(self) -> float:
        with self._lock:
            now = time.monotonic()
            if self._last_tick is None:
                threading.Thread(target=self._keep_ticking, name="clock", daemon=True).start()
            else:
                gap = now - self._last_tick
                self.seconds += gap if gap < _LONGEST_GAP_SECONDS else _TICK_SECONDS
            self._last_tick = now
            return self.seconds

    def _keep_ticking(self) -> None:
        # Not time.sleep, which tests replace.
        pause = threading.Event()
        while not pause.wait(_TICK_SECONDS):
            self.tick()


_clock = _Clock()


def awake_seconds() -> float:
    """Like `time.monotonic`, less every stop of a second or more: Ctrl-Z, a frozen job, a sleeping machine."""
    return _clock.tick()


def _restart() -> None:
    """Threads do not survive a fork."""
    global _clock
    _clock = _Clock(_clock.seconds)


os.register_at_fork(after_in_child=_restart)
