"""Sends one request of an agent's with the real key, and passes the answer back as it comes."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Protocol

import httpx2

from fairnessbench.clock import awake_seconds
from fairnessbench.models.base import (
    ContextOverflow,
    ModelError,
    ModelOptions,
    ModelUnavailable,
    PromptCut,
    Reply,
)
from fairnessbench.models.faults import FieldFault, Transient, UnparsedCall, classify, excerpt
from fairnessbench.models.keys import redact
from fairnessbench.models.proxy.requests import APIS, Json, said_in
from fairnessbench.models.proxy.streams import assembled, begins_the_end, events_in
from fairnessbench.models.registry import remote_model
from fairnessbench.models.remote import RemoteModel, merged

_PASSED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MOST_CHARACTERS_A_TOKEN, _SHORTEST_PROMPT = 10, 256  # a smaller count is made up


class Rejected(Exception):
    """The provider would not take this request. The agent hears why, and may ask otherwise."""

    def __init__(self, cause: Exception, status: int, body: str) -> None:
        super().__init__(str(cause))
        self.cause, self.status, self.body = cause, status, body


@dataclass
class Exchange:
    api: str
    body: Json
    headers: Mapping[str, str]
    send_event: Callable[[str], None]
    ending: list[str] = field(default_factory=list)  # of the answer, held back until the reply is recorded
    is_streamed: bool = False
    has_begun: bool = False


class Forwarder(Protocol):
    def forward(self, exchange: Exchange) -> Reply: ...


@cache
def _connections() -> httpx2.Client:
    return httpx2.Client(limits=httpx2.Limits(max_connections=None))


class Provider:
    def __init__(self, name: str, options: ModelOptions, on_retry: Callable[[str], object]) -> None:
        self._remote = cache(partial(remote_model, name, options, on_retry))

    def forward(self, exchange: Exchange) -> Reply:
        remote = self._remote(exchange.api)
        body = _with_settings(remote, exchange)
        return remote.with_retries(lambda number: _attempt(remote, exchange, body, number))


def _with_settings(remote: RemoteModel, exchange: Exchange) -> Json:
    """What the user set for the model overrides the agent's own choice."""
    ours, body = remote.request([], []), exchange.body | {"model": remote.name}
    if remote.options.max_tokens:
        body = {name: value for name, value in body.items() if name not in _CAPS}
        body |= {name: ours[name] for name in _CAPS if name in ours}
    if ours.get("temperature") is not None:
        body["temperature"] = ours["temperature"]
    if exchange.api == "chat" and body.get("stream"):
        body = merged(body, {"stream_options": {"include_usage": True}})
    extra = ours["extra_body"] or {}
    if "thinking" in extra:  # whose kinds take different fields
        body.pop("thinking", None)
    return merged(body, extra)


def _attempt(remote: RemoteModel, exchange: Exchange, body: Json, number: int) -> Reply:
    headers = {name: value for name in _PASSED_HEADERS if (value := exchange.headers.get(name))}
    if exchange.api == "messages":
        headers = {"anthropic-version": "2023-06-01", **headers, "x-api-key": remote.key}
    else:
        headers["authorization"] = f"Bearer {remote.key}"
    url = remote.url.rstrip("/") + APIS[exchange.api]["path"]
    content = json.dumps(body).encode()
    headers["content-type"] = "application/json"
    started = awake_seconds()
    try:
        try:
            with _connections().stream(
                "POST", url, content=content, headers=headers, timeout=remote.timeout
            ) as got:
                remote.has_answered()
                return _read(remote, exchange, got, started)
        except httpx2.HTTPError as error:
            raise remote.connection_fault(error, number) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Transient(f"the reply is malformed or broke off ({excerpt(repr(error))})") from None
    except Transient as fault:
        if exchange.has_begun:  # the agent has part of it, so only the agent can ask again
            raise Rejected(fault, 502, "") from None
        raise


def _read(remote: RemoteModel, exchange: Exchange, got: httpx2.Response, started: float) -> Reply:
    exchange.ending.clear()
    exchange.is_streamed = got.is_success and "event-stream" in got.headers.get("content-type", "")
    if exchange.is_streamed:
        answer = assembled(exchange.api, list(_relayed(exchange, got)))
    else:
        exchange.ending.append(redact(got.read().decode(errors="replace")))
        answer = json.loads(exchange.ending[0]) if got.is_success else {"error": _parsed(exchange.ending[0])}
    try:
        if answer.get("error") or not got.is_success:
            raise classify(got.status_code, answer["error"], got.headers)
        reply = remote.read(answer, [], [])
    except (UnparsedCall, ContextOverflow, ModelError) as fault:
        if isinstance(fault, ModelUnavailable) and not isinstance(fault, FieldFault):
            raise
        raise Rejected(fault, max(got.status_code, 400), "".join(exchange.ending)) from None
    if not remote.is_hosted:
        _check_prompt(exchange.body, reply)
    reply.waited = remote.seconds_queued(answer, started)
    reply.message.native = None  # the agent keeps its own conversation
    return reply


def _relayed(exchange: Exchange, got: httpx2.Response) -> Iterator[Json]:
    wants_usage = (exchange.body.get("stream_options") or {}).get("include_usage")
    for text, event in events_in(_lines(got)):
        if event.get("choices") == [] and event.get("usage") and not wants_usage:
            pass  # we asked for it, and the agent did not
        elif exchange.ending or begins_the_end(event):
            exchange.ending.append(redact(text))
        else:
            exchange.has_begun = True
            exchange.send_event(redact(text))
        yield event


def _lines(got: httpx2.Response) -> Iterator[str]:
    """Unlike iter_lines, this does not break a JSON string at U+2028."""
    rest = ""
    for chunk in got.iter_text():
        *lines, rest = (rest + chunk).split("\n")
        yield from (line.removesuffix("\r") for line in lines)
    yield rest


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _check_prompt(body: Json, reply: Reply) -> None:
    sent = sum(len(" ".join(each.message.text.split())) for each in said_in(body))
    sent += len(json.dumps(body.get("tools") or ""))
    if reply.usage and _SHORTEST_PROMPT < reply.usage.input_tokens < sent / _MOST_CHARACTERS_A_TOKEN:
        raise PromptCut(f"It counted {reply.usage.input_tokens:,} tokens in over {sent:,} characters")
