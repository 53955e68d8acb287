"""How many requests one server gets at once."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fairnessbench.models.faults import Transient


class Gate:
    """Open until a busy server halves the requests in flight. Each success then admits one more."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._limit = math.inf
        self._in_flight = 0
        self._cuts = 0

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < self._limit)
            self._in_flight += 1
            cuts = self._cuts
        try:
            yield
        except Transient as fault:
            with self._changed:
                if fault.busy and cuts == self._cuts:  # a burst of refusals counts once
                    self._limit = max(1, self._in_flight // 2)
                    self._cuts += 1
            raise
        else:
            with self._changed:
                self._limit += 1
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()
