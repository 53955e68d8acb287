"""The Chat Completions API, which Gemini, vLLM, Ollama and most other servers speak."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import openai

from fairnessbench.models.base import Message, Reply, Stop, ToolCall, ToolSpec, Usage
from fairnessbench.models.calls import EMPTY_REPLY, give_ids, hold_back, make_call
from fairnessbench.models.faults import classify
from fairnessbench.models.remote import TIMEOUT, Json, RemoteModel, native_form

_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refusal"}


@cache
def client(url: str, key: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=TIMEOUT)


class ChatModel(RemoteModel):
    sdk = openai

    def request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Json:
        return {
            "model": self.name,
            "messages": [_turn(message) for message in messages],
            "tools": [{"type": "function", "function": vars(tool)} for tool in tools] or None,
            "temperature": self.options.temperature,
            "max_completion_tokens": self.options.max_tokens,
        }

    def send(self, request: Json) -> str:
        return (
            client(self.url, self.key).chat.completions.with_raw_response.create(**request).http_response.text
        )

    def read(self, body: Json, messages: Sequence[Message]) -> Reply:
        choice = body["choices"][0]
        finish = (choice.get("finish_reason") or "").partition(":")[0]  # Gemini appends a reason
        if finish in ("error", "abort"):
            raise classify(200, choice.get("error") or "the server broke off its reply", {})
        turn = {field: value for field, value in (choice.get("message") or {}).items() if value}
        stop: Stop = "refusal" if "refusal" in turn else _STOPS.get(finish, "done")
        written = turn.get("tool_calls", [])
        calls = [
            make_call(c["function"].get("name"), c["function"].get("arguments"), c.get("id")) for c in written
        ]
        give_ids(calls, messages)
        hold_back(calls, stop)
        if calls:  # other fields stay, such as Gemini's thought signatures
            turn["tool_calls"] = [raw | _call(call) for raw, call in zip(written, calls, strict=True)]
        text = _text(turn.get("content") or turn.get("refusal", ""))
        native = {"content": "" if calls else EMPTY_REPLY} | turn | {"role": "assistant"}
        return Reply(
            message=Message(role="assistant", text=text, calls=calls, native={"chat": native}),
            usage=_usage(body.get("usage") or {}),
            model_id=body.get("model") or "",
            stop=stop,
        )


def _turn(message: Message) -> Any:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if native := native_form(message, "chat"):
        return native
    if message.calls:
        return {"role": "assistant", "content": message.text, "tool_calls": list(map(_call, message.calls))}
    return {"role": message.role, "content": message.text or EMPTY_REPLY}


def _call(call: ToolCall) -> Json:
    """Valid JSON whatever the model wrote, since servers parse the history and may refuse it."""
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _usage(usage: Json) -> Usage | None:
    if not usage.get("prompt_tokens"):
        return None
    details = usage.get("prompt_tokens_details") or {}
    # Gemini bills thinking as output, but counts it only in the total.
    beyond_prompt = (usage.get("total_tokens") or 0) - usage["prompt_tokens"]
    return Usage(
        input_tokens=usage["prompt_tokens"],
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        output_tokens=max(usage.get("completion_tokens") or 0, beyond_prompt),
    )
