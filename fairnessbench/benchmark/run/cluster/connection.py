"""The driver's end of one worker. A connection that has failed stays cut, so a late message is never heard.

It uses `Client.run`, which goes through the scheduler and, unlike a Dask task, is never run a second time.
"""

import asyncio
import itertools
import logging
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from typing import Any

from fairnessbench.benchmark.run.cluster import worker_calls
from fairnessbench.benchmark.run.cluster.worker import Terms, versions

Inbox = queue.SimpleQueue[tuple[str, Any] | None]


class WorkerLost(Exception):
    pass


class WorkerConnection:
    def __init__(self, client: Any, address: str, slots: int, terms: Terms, patience: float) -> None:
        self.address, self.slots = address, slots
        self.ready = False
        self.unfit = False  # whether trying this worker again is pointless
        self.cut: Future[str] = Future()  # gives the reason
        self._client, self._terms, self._patience = client, terms, patience
        self._token = uuid.uuid4().hex
        self._heard = time.monotonic()
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, Inbox] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_stalled(self) -> bool:
        """Its host has certainly stopped by now, whatever held up the messages."""
        return time.monotonic() - self._heard > 2 * self._patience

    @contextmanager
    def line(self) -> Iterator[tuple[int, Iterator[tuple[str, Any]]]]:
        """A number for one try at an episode, and its messages, which end when the connection is cut."""
        number = next(self._numbers)
        inbox = self._inboxes[number] = Inbox()
        try:
            yield number, iter(inbox.get, None)
        finally:
            del self._inboxes[number]

    def send(self, number: int, kind: str, content: object) -> None:
        with suppress(WorkerLost):  # the line's messages then end
            self._call(worker_calls.send_to_host, pickle.dumps((number, kind, content)))

    def close(self, reason: str, *, unfit: bool = False) -> Future[Any]:
        """The future is done when the worker has heard. One that never hears stops when its lease ends."""
        self.unfit |= unfit
        with suppress(InvalidStateError):
            self.cut.set_result(reason)
        for inbox in list(self._inboxes.values()):
            inbox.put(None)
        return self._start(worker_calls.stop_host)

    def _listen(self) -> None:
        try:
            self._call(worker_calls.start_host, self._patience)
            while True:
                for message in self._call(worker_calls.receive_from_host, self._patience):
                    self._hear(*pickle.loads(message))
        except WorkerLost:
            pass
        except Exception as error:  # or else its episodes would wait for ever
            self.close(f"Its message could not be handled: {error!r}.", unfit=True)

    def _hear(self, number: int, kind: str, content: Any) -> None:
        if kind == "versions":
            if differences := _differences(content):
                self.close(f"It has {differences}.", unfit=True)
            else:
                self.send(0, "terms", self._terms)
        elif kind == "ready":
            self.ready = True
        elif kind == "unfit":
            self.close(content, unfit=True)
        elif kind == "log":
            name, level, text = content
            logging.getLogger(name).log(level, "%s", text)
        elif inbox := self._inboxes.get(number):
            inbox.put((kind, content))

    def _call(self, function: Callable[..., object], *arguments: object) -> Any:
        if self.cut.done():
            self.close(self.cut.result())  # a line may have been opened since
            raise WorkerLost
        call = self._start(function, *arguments)
        wait([call, self.cut], self._patience, FIRST_COMPLETED)
        if self.cut.done() or not call.done():
            call.cancel()
            self.close(f"It was silent for {self._patience:g} s.")
        elif error := call.exception():
            # These two come from a worker without the harness, and from a host that cannot start.
            unfit = not self.ready and isinstance(error, ImportError | EOFError)
            self.close(f"{type(error).__name__}: {str(error) or 'its process ended'}.", unfit=unfit)
        else:
            self._heard = time.monotonic()
            return call.result()
        raise WorkerLost

    def _start(self, function: Callable[..., object], *arguments: object) -> Future[Any]:
        async def call() -> Any:
            answers = await self._client.run(
                function, self._token, *arguments, workers=[self.address], asynchronous=True
            )
            return answers[self.address]

        return asyncio.run_coroutine_threadsafe(call(), self._client.loop.asyncio_loop)


def _differences(theirs: dict[str, str]) -> str:
    return "; ".join(
        f"{name} {theirs.get(name)} where the driver has {ours}"
        for name, ours in versions().items()
        if theirs.get(name) != ours
    )
