"""An agent's whole view of an episode: a prompt, a model and tools, within limits.

Every reply and tool result is written to the transcript. When an episode is opened again, those are
handed back in order before anything new is asked or run, so an agent needs no code to resume.
"""

import logging
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from fairnessbench.agents.checkpoint import Checkpoints
from fairnessbench.agents.prompts import REPEATED
from fairnessbench.agents.tools.base import (
    MAX_OBSERVATION,
    Context,
    MalformedCall,
    Observation,
    Tool,
    ToolError,
    spec_of,
)
from fairnessbench.agents.tools.helpers import summarise
from fairnessbench.agents.tools.toolbox import TOOLS, parse_call
from fairnessbench.clock import awake_seconds
from fairnessbench.models.base import ContextOverflow, Message, Model, PromptCut, Reply, ToolCall, ToolSpec
from fairnessbench.sandbox.workspace import WorkspaceError
from fairnessbench.store.records import Settings
from fairnessbench.store.transcript import Event, Transcript, cost_of_replies, latest
from fairnessbench.text import shorten, valid_unicode

log = logging.getLogger("fairnessbench.steps")


class EpisodeOver(BaseException):
    """Carries the stop reason. It is no Exception, so that an agent's own error handling lets it pass."""


class Agent(Protocol):
    def run(self, session: "Session") -> None: ...


class Session:
    def __init__(
        self,
        *,
        prompt: str,
        environment: str,
        models: Mapping[str, Model],  # by role: agent, edit and fast
        settings: Settings,
        seed: int,
        transcript: Transcript,
        checkpoints: Checkpoints,
        label: str,
        tools: Sequence[type[Tool]] = TOOLS,
    ) -> None:
        self.prompt, self.environment, self.settings = prompt, environment, settings
        tools = [tool for tool in tools if tool.helper is None or tool.helper in models]
        self.tools = [spec_of(tool, checkpoints.environment.main) for tool in tools]
        self.steps = 0
        self._tools, self._models, self._seed, self._label = tools, models, seed, label
        self._transcript, self._checkpoints = transcript, checkpoints
        self._past_replies = deque(event for event in transcript.of_kind("reply") if event["role"] == "agent")
        self._past_results = deque(transcript.of_kind("tool"))
        self._past_help = deque(_unused_help(transcript.events))
        self._state = latest(transcript.events, "state")
        if self._state:
            checkpoints.restore(self._state)
        self._code = self._current_code()

    def ask(self, messages: Sequence[Message], *, with_tools: bool = True) -> Reply:
        """Take one step: the main model's reply to the conversation."""
        if self._past_replies:
            self.steps += 1
            return Reply.model_validate(valid_unicode(self._past_replies.popleft()["reply"]))
        if self.steps >= self.settings.max_steps:
            raise EpisodeOver("max_steps")
        logged = Counter((event["role"], event["text"]) for event in self._transcript.of_kind("message"))
        for role, text in ((each.role, each.text) for each in messages if each.role in ("system", "user")):
            logged[role, text] -= 1
            if logged[role, text] < 0:
                self._transcript.append("message", role=role, text=text)
        self.steps += 1
        try:
            reply = self._request("agent", messages, self.tools if with_tools else [])
        except ContextOverflow as error:
            raise EpisodeOver("context_overflow") from error
        actions = ", ".join(call.name[:40] for call in reply.message.calls) or "no tool call"
        level = logging.INFO if reply.model_id else logging.DEBUG  # only a real model's steps take long
        log.log(level, "%s, step %d: %s", self._label, self.steps, actions)
        return reply

    def call(self, call: ToolCall) -> str:
        """Run one tool, and return what the agent should read. A bad call raises MalformedCall."""
        event = self._past_results.popleft() if self._past_results else self._run(call)
        if event["outcome"] == "final":
            raise EpisodeOver("final_answer")
        if event["outcome"] == "malformed":
            raise MalformedCall(event["output"])
        return str(event["output"])

    def _seconds_left(self) -> float:
        left = self.settings.max_time - seconds_spent(self._transcript.events)
        if left <= 0:
            raise EpisodeOver("max_time")
        return left

    def _request(self, role: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        self._seconds_left()
        spent = cost_of_replies(self._transcript.events)
        if self.settings.max_episode_cost and spent >= self.settings.max_episode_cost:
            raise EpisodeOver("max_cost")
        started = awake_seconds()
        try:
            reply = self._models[role].reply(messages, tools, seed=self._seed)
        except ContextOverflow as error:
            facts = {"message": str(error), "context": error.context, "was_cut": isinstance(error, PromptCut)}
            self._transcript.append("overflow", step=self.steps, role=role, **facts)
            raise
        seconds = round(max(0, awake_seconds() - started - reply.waited), 3)
        stored = valid_unicode(reply.model_dump())
        self._transcript.append("reply", step=self.steps, role=role, seconds=seconds, reply=stored)
        return Reply.model_validate(stored)

    def _ask_helper(self, role: str, prompt: str) -> str:
        if self._past_help:
            reply = Reply.model_validate(self._past_help.popleft()["reply"])
        else:
            try:
                reply = self._request(role, [Message(role="user", text=prompt)], [])
            except ContextOverflow as error:
                raise ToolError("That is too long for the assistant to read.") from error
        return reply.message.text

    def _run(self, call: ToolCall) -> Event:
        call = ToolCall.model_validate(valid_unicode(call.model_dump()))
        brief = f"{self.prompt}\n{self.environment}"
        context = Context(self._checkpoints.environment, self._ask_helper, self._seconds_left(), brief)
        try:
            seen = _observe(parse_call(call, self._tools), context, summarised=bool(self.settings.fast_llm))
            if seen.is_final and self._step_went_wrong():
                raise ToolError(
                    "Not submitted, since an earlier call in this reply failed. Read its result first."
                )
            outcome = "final" if seen.is_final else "done"
        except MalformedCall as error:
            seen, outcome = Observation(f"The call was not run: {error}"), "malformed"
        except WorkspaceError as error:
            seen, outcome = Observation(f"Error: {error}"), "failed"
        self._past_help.clear()
        output = valid_unicode(shorten(seen.text, MAX_OBSERVATION))
        if self._repeats_last(call, output):
            output += REPEATED
        return self._transcript.append(
            "tool",
            step=self.steps,
            call=call.model_dump(),
            outcome=outcome,
            output=output,
            seconds=round(seen.seconds, 3),
            **seen.facts,
            **self._changes(),
        )

    def _repeats_last(self, call: ToolCall, output: str) -> bool:
        return any(
            (last["call"]["name"], last["call"]["arguments"]) == (call.name, call.arguments)
            and last["output"].removesuffix(REPEATED) == output
            for last in self._transcript.of_kind("tool")[-1:]
        )

    def _step_went_wrong(self) -> bool:
        results = self._transcript.of_kind("tool")
        return any(event["step"] == self.steps and event["outcome"] != "done" for event in results)

    def _changes(self) -> Event:
        changes: Event = {}
        if (state := self._checkpoints.save()) != self._state:
            changes["state"] = self._state = state
            if (code := self._current_code()) != self._code:
                changes["code"] = self._code = code
        return changes

    def _current_code(self) -> dict[str, str]:
        try:
            code = self._checkpoints.environment.workspace.code()
        except WorkspaceError:
            return {}
        return {name: content.decode(errors="replace") for name, content in code.items()}


def seconds_spent(events: Sequence[Event]) -> float:
    """The time that models and scripts worked. Queues, retries and downtime are not the agent's."""
    return float(sum(event.get("seconds", 0) for event in events))


def _observe(tool: Tool, context: Context, *, summarised: bool) -> Observation:
    seen = tool.run(context)
    if isinstance(seen, str):
        seen = Observation(seen)
    if summarised and len(seen.text) > MAX_OBSERVATION:
        with suppress(ToolError):  # the plain cut serves instead
            return replace(seen, text=summarise(context, seen.text))
    return seen


def _unused_help(events: Sequence[Event]) -> list[Event]:
    """Helper replies that were paid for by a tool call that never finished."""
    last_result = max((i for i, event in enumerate(events) if event["event"] == "tool"), default=0)
    return [event for event in events[last_result:] if event["event"] == "reply" and event["role"] != "agent"]
