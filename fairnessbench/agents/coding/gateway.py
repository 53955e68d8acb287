"""All that a coding agent can reach: its models, within the episode's caps, and `evaluate`."""

import json
import logging
import threading
from collections.abc import Mapping

from fairnessbench.agents.coding.port import Connection
from fairnessbench.agents.coding.program import API_NAMES
from fairnessbench.agents.coding.recorder import Recorder
from fairnessbench.agents.session import EpisodeOver
from fairnessbench.agents.tools.base import Environment
from fairnessbench.clock import awake_seconds
from fairnessbench.models.base import ContextOverflow, PromptCut, Reply
from fairnessbench.models.faults import UnparsedCall
from fairnessbench.models.proxy.forwarding import Exchange, Forwarder, Rejected
from fairnessbench.models.proxy.requests import Json, apis_of, said_in, why_refused
from fairnessbench.store.records import Entrant, Kind
from fairnessbench.store.transcript import cost_of_replies

log = logging.getLogger("fairnessbench.steps")
PATHS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}
MOST_REFUSALS_RECORDED = 50


class Refused(Exception):
    """By the harness."""


class Gateway:
    def __init__(
        self,
        entrant: Entrant,
        models: Mapping[str, Forwarder],
        environment: Environment,
        recorder: Recorder,
        label: str,
    ) -> None:
        self._settings, self._models, self._environment = entrant.settings, models, environment
        self._recorder, self._label = recorder, label
        named = {
            "agent": entrant.model,
            "fast": self._settings.fast_llm,
            "edit": self._settings.edit_script_model,
        }
        self.names = {role: name for role, name in named.items() if name and Kind.of(name) is Kind.MODEL}
        self.ended = threading.Event()
        self.ending: BaseException | None = None  # a limit, or a fault that is not the agent's
        self.last_fault: str | None = None  # the provider's, if no reply has come since
        self.last_refusal: str | None = None  # the harness's, likewise
        self.did_overflow = False
        self._changed, self._evaluating = threading.Condition(), threading.Lock()
        self._started, self._free_seconds = awake_seconds(), 0.0
        self._in_flight: list[str] = []
        self._refusals = 0

    @property
    def seconds(self) -> float:
        """Retries and our own queues are not the agent's."""
        return max(0, awake_seconds() - self._started - self._free_seconds)

    @property
    def is_waiting(self) -> bool:
        return bool(self._in_flight)

    def end(self, why: BaseException) -> None:
        with self._changed:
            self.ending = self.ending or why
        self.ended.set()

    def settle(self) -> None:
        """Await the replies that are under way, since they are paid for. Nothing is recorded afterwards."""
        with self._evaluating, self._changed:
            self.ended.set()
            self._changed.wait_for(lambda: not self._in_flight)

    def answer(self, connection: Connection, path: str, content: bytes) -> None:
        try:
            if path == "/evaluate":
                connection.send(200, self._evaluate(), "text/plain")
            elif path == "/v1/models":
                listed = [{"id": name.partition(":")[2], "object": "model"} for name in self.names.values()]
                connection.send(200, json.dumps({"object": "list", "data": listed}))
            elif path in PATHS:
                self._forward(connection, PATHS[path], content)
            else:
                self._note_refusal(said := f"There is no {path[:100]}, but only {', '.join(PATHS)}.")
                connection.refuse(404, said)
        except Refused as refusal:
            self._note_refusal(str(refusal))
            connection.refuse(400, str(refusal))
        except BaseException as ending:
            self.end(ending)
            connection.close_connection = True

    def _evaluate(self) -> str:
        with self._evaluating:
            with self._changed:
                self._require_time()
                self._recorder.code()
            started = awake_seconds()
            seen = self._environment.evaluate(self._settings.max_time - self.seconds)
            with self._changed:
                self._free_seconds += max(0, awake_seconds() - started - seen.seconds)
                self._recorder.evaluation(seen)
        return f"{seen.text}\n"

    def _forward(self, connection: Connection, api: str, content: bytes) -> None:
        try:
            body = json.loads(content)
            role, turns = self._role_for(api, body), list(said_in(body))
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise Refused("The request is not one that this API takes, in JSON.") from None
        with self._changed:
            if not self.ended.is_set():
                self._recorder.request(turns)
            self._admit(role)
        exchange = Exchange(
            api, body, {k.lower(): v for k, v in connection.headers.items()}, connection.send_event
        )
        try:
            status, text = self._exchange(role, exchange)
        except BaseException as ending:
            self.end(ending)  # before `settle` can see that nothing is in flight
            raise
        finally:
            with self._changed:
                self._in_flight.remove(role)
                self._changed.notify_all()
        if not exchange.is_streamed:
            return connection.send(status, text)
        for event in (*exchange.ending, ""):
            connection.send_event(event)

    def _role_for(self, api: str, body: Json) -> str:
        if why := why_refused(api, body):
            raise Refused(why)
        for role, name in self.names.items():
            provider, _, model = name.partition(":")
            if body.get("model") == model and api not in apis_of(provider):
                raise Refused(f"{name} does not speak the {API_NAMES[api]} API, and none is translated.")
            if body.get("model") == model:
                return role
        allowed = (
            ", ".join(name.partition(":")[2] for name in self.names.values()) or "none, without --models"
        )
        raise Refused(
            f"The model {str(body.get('model'))[:100]!r} is not allowed. The models are: {allowed}."
        )

    def _admit(self, role: str) -> None:
        """The last step's reply is awaited, so that a cap is judged by what really came."""
        settings = self._settings

        def has_room() -> bool:
            return role != "agent" or self._recorder.step + self._in_flight.count(role) < settings.max_steps

        self._changed.wait_for(lambda: not self._in_flight or (has_room() and not settings.max_episode_cost))
        self._require_time()
        if not has_room():
            raise EpisodeOver("max_steps")
        if (cap := settings.max_episode_cost) and cost_of_replies(self._recorder.transcript.events) >= cap:
            raise EpisodeOver("max_cost")
        self._in_flight.append(role)

    def _require_time(self) -> None:
        if self.ended.is_set():
            raise Refused("The episode is over.")
        if self.seconds >= self._settings.max_time:
            raise EpisodeOver("max_time")

    def _exchange(self, role: str, exchange: Exchange) -> tuple[int, str]:
        started = awake_seconds()
        try:
            reply = self._models[role].forward(exchange)
        except PromptCut as cut:
            self._note_overflow(role, cut)
            raise EpisodeOver("context_overflow") from None
        except Rejected as rejection:
            if isinstance(rejection.cause, ContextOverflow):  # the agent may shorten its conversation
                self._note_overflow(role, rejection.cause)
            elif isinstance(rejection.cause, UnparsedCall):  # the model's own mistake, which uses up a step
                self._note_reply(role, rejection.cause.as_reply(), started)
            else:
                with self._changed:
                    self.last_fault = str(rejection)
                    self._free_seconds += awake_seconds() - started
                self._note_refusal(f"The provider failed a request: {rejection}", is_ours=False)
            return rejection.status, rejection.body
        self._note_reply(role, reply, started)
        return 200, "".join(exchange.ending)

    def _note_reply(self, role: str, reply: Reply, started: float) -> None:
        with self._changed:
            self._free_seconds += reply.waited
            self._recorder.reply(role, reply, max(0, awake_seconds() - started - reply.waited))
            if role == "agent":
                self.last_fault, self.last_refusal, self.did_overflow = None, None, False
                actions = ", ".join(call.name[:40] for call in reply.message.calls) or "no tool call"
                log.info("%s, step %d: %s", self._label, self._recorder.step, actions)

    def _note_overflow(self, role: str, error: ContextOverflow) -> None:
        with self._changed:
            self.did_overflow = True
            facts = {"message": str(error), "context": error.context, "was_cut": isinstance(error, PromptCut)}
            self._recorder.transcript.append("overflow", step=self._recorder.step, role=role, **facts)

    def _note_refusal(self, message: str, *, is_ours: bool = True) -> None:
        with self._changed:
            self._refusals += 1
            if not self.ended.is_set():
                self.last_refusal = message if is_ours else self.last_refusal
                if self._refusals <= MOST_REFUSALS_RECORDED:
                    self._recorder.transcript.append("refused", message=message)
