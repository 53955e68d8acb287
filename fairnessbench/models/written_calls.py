"""Finds the tool calls in a model's text, where no server has parsed them."""

import json
import re
import tomllib
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from fairnessbench.models.base import ToolCall, ToolSpec
from fairnessbench.models.calls import JSON, make_call

FORMS = {
    family: {part: re.compile(pattern, re.DOTALL) for part, pattern in form.items()}
    for family, form in tomllib.loads(Path(__file__).with_name("call_forms.toml").read_text("utf-8")).items()
}
_THOUGHT_START = re.compile(r"\s*(?:<think>|\[THINK\]|<\|channel>thought)")
_THOUGHT_END = re.compile(r"</think>|\[/THINK\]|<channel\|>|<\|end\|>(?=<\|start\|>assistant)")
_CHANNELS = re.compile(r"<\|start\|>assistant|<\|channel\|>\w*|<\|(?:message|end|return)\|>")
_MARKER = re.compile(r"<\|tool_call\|>|<tool_call>|<TOOLCALL>|<\|python_tag\|>|\[TOOL_(?:CALLS|REQUEST)\]")
_OBJECT = re.compile(r"""\{\s*["'](?:name|arguments|parameters|type|function)["']\s*:""")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]+)""")
_OPENING = re.compile(r"(?:```(?:json)?\s*)?(?:\[\s*)?\Z")
_MOST_TRIES = 50  # each reads the text again, and a model that loops can write thousands
_SPACE = re.compile(r"\s*")

Found = tuple[str, list[ToolCall]]  # the prose before the first call, and the calls


def find_calls(text: str, tools: Sequence[ToolSpec], *, strict: bool = False) -> Found:
    """With `strict`, JSON without a model's own marker is a call only if it names a tool and ends the text."""
    start = end_of_thought(text, lambda part: _read(part, tools)[1])
    prose, calls = _read(text[start:], tools, strict=strict)
    return without_channels(text[:start] + prose).strip(), calls


def end_of_thought(text: str, calls_in: Callable[[str], list[ToolCall]]) -> int:
    """A call that a model only considers is not a call. The opening tag is often in the prompt, and so unseen."""
    if _THOUGHT_START.match(text):
        return end.end() if (end := _THOUGHT_END.search(text)) else len(text)
    start = 0
    for tag in islice(_THOUGHT_END.finditer(text), _MOST_TRIES):
        before = calls_in(text[start : tag.start()])
        unfinished = calls_in(text[start:])[len(before) - 1 :] if before and before[-1].problem else []
        if not (unfinished and _quotes(unfinished[0], tag[0])):
            start = tag.end()
    return start


def _quotes(call: ToolCall, tag: str) -> bool:
    """Whether the tag is part of an argument. A draft that runs on into the real call is not one."""
    _, found, after = str(call.arguments).partition(tag)
    return bool(found) and not call.problem and "<call name=" not in after


def without_channels(text: str) -> str:
    """gpt-oss's template refuses a conversation that has its own marks in the text."""
    return _CHANNELS.sub("", text)


def typed_value(written: str, schema: dict[str, Any]) -> Any:
    """An argument that was written raw, between tags."""
    if types_of(schema) and "string" not in types_of(schema):
        try:
            return json.loads(written)
        except (ValueError, RecursionError):
            return written.strip()  # the tool's own check says what it expected
    # Only the line breaks beside the tags go: indentation is part of the value.
    return re.sub(r"\A\r?\n|\r?\n[ \t]*\Z", "", written)


def types_of(schema: dict[str, Any]) -> list[str]:
    listed = [option.get("type", []) for option in schema.get("anyOf", [schema])]
    return [
        kind for entry in listed for kind in ([entry] if isinstance(entry, str) else entry) if kind != "null"
    ]


def _read(text: str, tools: Sequence[ToolSpec], *, strict: bool = False) -> Found:
    """In the form that comes first, since a call's arguments may quote another."""
    as_json = _read_json(text, {tool.name for tool in tools}, strict=strict)
    starts = [
        (found.start(), family) for family, form in FORMS.items() if (found := form["call"].search(text))
    ]
    if not starts:
        return as_json
    start, family = min(starts)
    if _OBJECT.search(text, 0, start) and as_json[1] and len(as_json[0]) < start:
        return as_json
    return text[:start], _read_form(text, FORMS[family], tools)


def _read_form(text: str, form: dict[str, re.Pattern[str]], tools: Sequence[ToolSpec]) -> list[ToolCall]:
    schemas = {tool.name: tool.parameters.get("properties", {}) for tool in tools}
    calls: list[ToolCall] = []
    position = 0
    while found := form["call"].search(text, position):
        call, position = make_call(found["name"], None), _after_space(text, found.end())
        try:
            if "argument" in form:
                arguments, position = _tagged_arguments(text, position, form, schemas.get(call.name, {}))
            else:
                arguments, position = JSON.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            return [*calls, ToolCall(name=call.name, problem=f"The call cannot be read: {error}.")]
        calls.append(make_call(call.name, arguments))
    return calls


def _tagged_arguments(
    text: str, position: int, form: dict[str, re.Pattern[str]], schemas: dict[str, Any]
) -> tuple[dict[str, Any], int]:
    arguments = {}
    while found := form["argument"].match(text, position):
        arguments[found["key"]] = typed_value(found["value"], schemas.get(found["key"], {}))
        position = _after_space(text, found.end())
    if not form["end"].match(text, position):
        raise ValueError("it or one of its arguments is never closed")
    return arguments, position


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _read_json(text: str, names: set[str], *, strict: bool) -> Found:
    """Granite's, Hermes's and Llama's forms, and an object that stands alone."""
    marker = _MARKER.search(text)
    start = marker.start() if marker else len(text)
    calls: list[ToolCall] = []
    position = failures = 0
    while failures < _MOST_TRIES and (found := _OBJECT.search(text, position)):
        try:
            value, position = JSON.raw_decode(text, found.start())
            call = _as_call(value, names)
        except (ValueError, RecursionError) as error:
            name = _NAME.search(text, found.start())
            if not marker and not (name and name[1] in names):
                position, failures = found.end(), failures + 1
                continue
            position = len(text)  # what follows may be the inside of this call's strings
            call = ToolCall(
                name=name[1] if name else "unknown", problem=f"The call is not valid JSON: {error}."
            )
        if call:
            calls.append(call)
            start = min(start, found.start())
    if strict and not marker and (text[position:].strip(" \n]`") or any(c.name not in names for c in calls)):
        return text, []
    if marker and not calls:
        calls = [ToolCall(name="unknown", problem='Write a call as {"name": ..., "arguments": {...}}.')]
    return _OPENING.sub("", text[:start]) if calls else text, calls


def _as_call(value: dict[str, Any], names: set[str]) -> ToolCall | None:
    if isinstance(value.get("function"), dict):
        value = value["function"]
    name = value.get("name")
    if not isinstance(name, str) or "description" in value:  # the latter only repeats a tool's definition
        return None
    if "arguments" in value or "parameters" in value:
        return make_call(name, value.get("arguments", value.get("parameters")))
    return make_call(name, {k: v for k, v in value.items() if k != "name"}) if name in names else None
