"""Reading tool calls from what a model wrote."""

import json
import re
from collections.abc import Sequence
from typing import Any

from fairnessbench.models.base import Message, Stop, ToolCall, ToolSpec

CUT_SHORT = "The reply reached the output limit before this call was complete. Send a shorter call."
EMPTY_REPLY = "(no reply)"  # stands in for an empty turn, which servers refuse to take back

_JSON = json.JSONDecoder(strict=False)  # models often leave real newlines inside strings
_MARKER = re.compile(r"<\|tool_call\|>|<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]")
_OBJECT = re.compile(r"""\{\s*["'](?:name|arguments|parameters|type|function)["']\s*:""")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]+)""")
_OPENING = re.compile(r"(?:```(?:json)?\s*)?(?:\[\s*)?\Z")


def make_call(name: object, arguments: object, call_id: object = None) -> ToolCall:
    """A call from arguments given as an object or as JSON text. What cannot be read becomes its problem."""
    call = ToolCall(id=str(call_id or ""), name=str(name or "unknown"))
    if isinstance(arguments, str):
        try:
            arguments = _JSON.decode(arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            call.problem = f"The arguments are not valid JSON: {error}."
            return call
    if isinstance(arguments, dict):
        call.arguments = arguments
    elif arguments is not None:
        call.problem = "The arguments must be a JSON object."
    return call


def give_ids(calls: Sequence[ToolCall], history: Sequence[Message]) -> None:
    """Name the calls whose id is missing or taken, in the same way on every run."""
    taken = {call.id for message in history for call in message.calls}
    for call in calls:
        if not call.id or call.id in taken:
            call.id = f"call{len(taken):05}"  # nine letters and digits, as Mistral's template demands
        taken.add(call.id)


def hold_back(calls: Sequence[ToolCall], stop: Stop) -> None:
    """Servers mend a cut call until it looks whole, so the last one of an unfinished reply never runs."""
    if calls and stop == "length":
        calls[-1].problem = CUT_SHORT
    if stop == "refusal":
        for call in calls:
            call.problem = "The provider stopped this reply, so the call was not run."


def split_thinking(text: str) -> tuple[str, str]:
    """A call that a model only considers, between <think> tags, is not a call."""
    if text.lstrip().startswith("<think>"):
        thought, end, answer = text.partition("</think>")
        return thought + end, answer
    return "", text


def find_json_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[str, list[ToolCall]]:
    """The prose before the first call, and the calls, in Granite's, Hermes's or Llama's form."""
    thought, text = split_thinking(text)
    names = {tool.name for tool in tools}
    marker = _MARKER.search(text)
    start = marker.start() if marker else len(text)
    calls: list[ToolCall] = []
    position = 0
    while found := _OBJECT.search(text, position):
        try:
            value, position = _JSON.raw_decode(text, found.start())
            call = _as_call(value, names)
        except (ValueError, RecursionError) as error:
            name = _NAME.search(text, found.start())
            if not marker and not (name and name[1] in names):
                position = found.end()
                continue
            position = len(text)  # what follows may be the inside of this call's strings
            call = ToolCall(
                name=name[1] if name else "unknown", problem=f"The call is not valid JSON: {error}."
            )
        if call:
            calls.append(call)
            start = min(start, found.start())
    if marker and not calls:
        calls = [ToolCall(name="unknown", problem='Write a call as {"name": ..., "arguments": {...}}.')]
    prose = _OPENING.sub("", text[:start]) if calls else text
    return (thought + prose).strip(), calls


def _as_call(value: dict[str, Any], names: set[str]) -> ToolCall | None:
    if isinstance(value.get("function"), dict):
        value = value["function"]
    name = value.get("name")
    if not isinstance(name, str) or "description" in value:  # the latter only repeats a tool's definition
        return None
    if "arguments" in value or "parameters" in value:
        return make_call(name, value.get("arguments", value.get("parameters")))
    return make_call(name, {k: v for k, v in value.items() if k != "name"}) if name in names else None
