"""Anthropic's Messages API."""

from collections.abc import Sequence
from functools import cache

import anthropic

from fairnessbench.models.base import ContextOverflow, Message, ModelError, Reply, Stop, ToolSpec, Usage
from fairnessbench.models.calls import EMPTY_REPLY, give_ids, hold_back, make_call
from fairnessbench.models.faults import Transient, excerpt
from fairnessbench.models.remote import Json, RemoteModel, native_form

_DEFAULT_MAX_TOKENS = 16_000  # this API demands a cap
_STREAM_ABOVE = 21_333  # a longer reply may outlast an idle connection
_MOST_PAUSES = 8
_STOPS: dict[str, Stop] = {"max_tokens": "length", "refusal": "refusal"}


@cache
def _client(url: str, key: str) -> anthropic.Anthropic:
    return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)


class AnthropicModel(RemoteModel):
    sdk = anthropic
    models_path = "/v1/models"

    @property
    def client(self) -> anthropic.Anthropic:
        return _client(self.url, self.key)

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, seed: int = 0) -> Reply:
        """A paused turn goes back as it is, and comes out as one reply."""
        reply = super().reply(messages, tools)
        for _ in range(_MOST_PAUSES):
            if reply.problem or not reply.message.native.pop("paused") or reply.message.calls:
                return reply
            reply = _joined(reply, super().reply([*messages, reply.message], tools))
        raise ModelError(f"{self.name} paused {_MOST_PAUSES} times in one turn.")

    def request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Json:
        turns: list[Json] = []
        for message in messages:
            if message.role != "system":
                role = "assistant" if message.role == "assistant" else "user"
                if not turns or turns[-1]["role"] != role:  # all the results of a turn share one message
                    turns.append({"role": role, "content": []})
                turns[-1]["content"] += _blocks(message)
        specs = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools]
        temperature = self.options.temperature
        sampling = {} if temperature is None else {"temperature": temperature}
        return {
            "model": self.name,
            "system": "\n\n".join(message.text for message in messages if message.role == "system") or None,
            "messages": turns,
            "tools": specs or None,
            "max_tokens": self.options.max_tokens or _DEFAULT_MAX_TOKENS,
            "cache_control": {"type": "ephemeral"},
            "extra_body": self.extra_body(sampling, _thinking(self.options.reasoning_effort)),
        }

    def send(self, request: Json) -> str:
        api = self.client.messages
        if request["max_tokens"] <= _STREAM_ABOVE:
            return api.with_raw_response.create(**request, timeout=self.timeout).http_response.text
        try:
            with api.stream(**request, timeout=self.timeout) as stream:
                return stream.get_final_message().to_json(warnings=False)
        except (AssertionError, RuntimeError, ValueError) as error:  # the SDK's words for a broken stream
            raise Transient(f"the stream is malformed: {excerpt(str(error)) or 'it has no events'}") from None

    def read(self, body: Json, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        reason = body.get("stop_reason")
        if not reason:
            raise Transient("the reply ended early")
        if reason == "model_context_window_exceeded":
            raise ContextOverflow(f"The reply filled the context of {self.name}.")
        # The API writes empty text blocks, but refuses to take them back.
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        written = [block for block in blocks if block["type"] == "tool_use"]
        calls = [make_call(block.get("name"), block.get("input"), block.get("id")) for block in written]
        stop = _STOPS.get(reason, "done")
        give_ids(calls, messages)
        hold_back(calls, stop)
        for block, call in zip(written, calls, strict=True):
            block.update(id=call.id, input=call.arguments)
            if reason == "schema_enforcement_failed":
                call.problem = "The arguments do not follow the tool's schema."
        while blocks and "thinking" in blocks[-1]["type"]:  # a turn may not end in thought
            blocks.pop()
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        native = {"anthropic": blocks, "paused": reason == "pause_turn"}
        return Reply(
            message=Message(role="assistant", text=text, calls=calls, native=native),
            usage=_usage(body.get("usage") or {}),
            model_id=body.get("model") or "",
            stop=stop,
        )


def _thinking(level: str | None) -> Json:
    if level == "none":
        return {"thinking": {"type": "disabled"}}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}} if level else {}


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    if native := native_form(message, "anthropic"):
        return list(native)
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls]
    return blocks or [{"type": "text", "text": EMPTY_REPLY}]


def _joined(start: Reply, rest: Reply) -> Reply:
    if rest.problem:
        return rest
    rest.message.text = start.message.text + rest.message.text
    rest.message.native["anthropic"][:0] = start.message.native["anthropic"]
    rest.waited += start.waited
    first, second = start.usage, rest.usage
    if first and second:
        pairs = zip(first, second, strict=True)
        rest.usage = Usage.model_validate({k: None if None in (a, b) else a + b for (k, a), (_, b) in pairs})
    else:
        rest.usage = None
    return rest


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None:
        return None
    read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    return Usage(
        input_tokens=usage["input_tokens"] + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=usage.get("output_tokens") or 0,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens"),
    )
