"""What every API provider shares: one visible, bounded retry loop."""

import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import httpx2
import tenacity

from fairnessbench.models.base import Message, ModelError, ModelOptions, ModelUnavailable, Reply, ToolSpec
from fairnessbench.models.faults import Transient, classify, excerpt
from fairnessbench.models.gate import Gate

Json = dict[str, Any]

TIMEOUT = httpx2.Timeout(600, connect=10)
_ATTEMPTS = 12  # if 30% of requests fail, 1 episode of 50 steps in 37,000 runs out of them
_ATTEMPTS_TO_CONNECT = 4  # for a server that has never answered: its URL is probably wrong
_PATIENCE = 30 * 60  # seconds
_BACKOFF = tenacity.wait_exponential(multiplier=0.25, max=60) + tenacity.wait_random(0, 0.25)
_REAL_KEY_LENGTH = 16  # a stand-in such as "password" may turn up in a model's code by chance

_gates: dict[str, Gate] = {}
_answered: set[str] = set()


class RemoteModel(ABC):
    sdk: ModuleType  # both SDKs name their errors alike

    def __init__(self, name: str, url: str, key: str, options: ModelOptions) -> None:
        self.name = name
        self.url = url
        self.key = key
        self.options = options
        self._label = f"{name} at {urlsplit(url).netloc}"
        self._gate = _gates.setdefault(url.rstrip("/"), Gate())

    @abstractmethod
    def request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Json:
        """The request's fields. Those that are None are not sent."""

    @abstractmethod
    def send(self, request: Json) -> str:
        """The reply's body. The SDKs validate nothing, and plain JSON keeps fields that they do not know."""

    @abstractmethod
    def read(self, body: Json, messages: Sequence[Message]) -> Reply: ...

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, seed: int = 0) -> Reply:
        request = {
            field: value for field, value in self.request(messages, tools).items() if value is not None
        }
        asked = time.monotonic()
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(_PATIENCE),
            wait=_wait,
            before_sleep=self._announce,
            reraise=True,
        )
        try:
            for attempt in retrying:
                with attempt, self._gate.slot():
                    waited = time.monotonic() - asked
                    reply = self._attempt(request, messages, attempt.retry_state.attempt_number)
        except Transient as fault:
            tries = attempt.retry_state.attempt_number
            raise ModelError(f"{self._label}: gave up after attempt {tries} ({fault})") from None
        except ModelError as error:
            raise type(error)(f"{self._label}: {error}") from None
        reply.waited = waited
        return reply

    def _attempt(self, request: Json, messages: Sequence[Message], number: int) -> Reply:
        # `from None` throughout: the SDK's own error may quote a server that echoed the key.
        try:
            text = self.send(request)
        except self.sdk.APIStatusError as error:
            _answered.add(self.url)
            raise classify(error.status_code, error.body or "", error.response.headers) from None
        except (self.sdk.APIError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            reason = f"the connection failed: {excerpt(str(cause)) or type(cause).__name__}"
            unreached = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unreached and self.url not in _answered and number >= _ATTEMPTS_TO_CONNECT:
                raise ModelUnavailable(f"{reason}. Check the URL, and that the server is running.") from None
            raise Transient(reason) from None
        _answered.add(self.url)
        if len(self.key) >= _REAL_KEY_LENGTH:
            text = text.replace(self.key, "[key hidden]")
        try:
            body = json.loads(text)
            if body.get("error"):
                raise classify(200, body["error"], {})
            return self.read(body, messages)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Transient(f"the reply is malformed: {excerpt(text)}") from None

    def _announce(self, state: tenacity.RetryCallState) -> None:
        logging.getLogger("fairnessbench").warning(
            "%s: %s. Attempt %d of %d in %.1f s.",
            self._label,
            str(state.outcome and state.outcome.exception()).rstrip("."),
            state.attempt_number + 1,
            _ATTEMPTS,
            state.upcoming_sleep,
        )


def native_form(message: Message, api: str) -> Any:
    """The turn as this API wrote it, or None if it came from elsewhere."""
    return message.native.get(api) if isinstance(message.native, dict) else None


def _wait(state: tenacity.RetryCallState) -> float:
    asked: float | None = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return _BACKOFF(state) if asked is None else asked
