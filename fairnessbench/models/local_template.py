"""A conversation as a local model reads it, through its chat template."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from jinja2 import TemplateError

from fairnessbench.models.base import Message, ModelUnavailable, ToolSpec

_TODAY = date(2025, 1, 1)  # templates that print the date would make every day's run a different one
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_VARIABLE = re.compile(r"\b(?:if|not|and|or|set|=)\s+(\w+)")
_GRANITE_MARKER = "<|tool_call|>"
# Granite's template explains its form of call only in a default system prompt, which ours replaces.
_GRANITE_HINT = (
    f'To use a tool, write {_GRANITE_MARKER} and then a JSON list: [{{"name": "TOOL", "arguments": {{...}}}}]'
)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        question = {"role": "user", "content": "Hello"}
        self._takes_system = self._shows_probe([{"role": "system", "content": "a_probe"}, question], [])
        self.takes_tools = self._shows_probe([question], [ToolSpec("a_probe", "Tests.", {"properties": {}})])
        self._granite = _GRANITE_MARKER in str(tokenizer.chat_template)
        self.variables = set(_VARIABLE.findall(str(tokenizer.chat_template)))

    def render(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: Mapping[str, Any] | None = None,
    ) -> str:
        with suppress(TemplateError):
            return self._render([self._turn(message) for message in messages], tools, settings)
        try:  # gpt-oss's template, for one, takes calls only as data
            return self._render([_turn_as_data(message) for message in messages], tools, settings)
        except TemplateError as error:
            raise ModelUnavailable(
                f"The chat template rejects the conversation ({error}). Try --tool-protocol text."
            ) from error

    def _render(
        self, turns: list[dict[str, Any]], tools: Sequence[ToolSpec], settings: Mapping[str, Any] | None
    ) -> str:
        if self._granite and tools and turns[0]["role"] == "system":
            turns[0]["content"] += f"\n\n{_GRANITE_HINT}"
        if not self._takes_system and turns[0]["role"] == "system" and len(turns) > 1:
            system = turns.pop(0)
            turns[0]["content"] = f"{system['content']}\n\n{turns[0]['content']}"
        return self._apply(turns, tools, **settings or {})

    def _turn(self, message: Message) -> dict[str, str]:
        """Calls go back as the model wrote them: some templates drop `tool_calls`, and others reword it."""
        if message.role == "tool":
            return {"role": "tool", "content": message.text, "tool_call_id": message.call_id or ""}
        if isinstance(message.native, dict) and "local" in message.native:
            return {"role": message.role, "content": message.native["local"]}
        calls = [json.dumps({"name": call.name, "arguments": call.arguments}) for call in message.calls]
        if calls and self._granite:
            calls = [f"{_GRANITE_MARKER}[{', '.join(calls)}]"]
        elif "<tool_call>" in str(self._tokenizer.chat_template):
            calls = [f"<tool_call>\n{call}\n</tool_call>" for call in calls]
        return {"role": message.role, "content": "\n".join(filter(None, [message.text, *calls]))}

    def _shows_probe(self, turns: list[dict[str, str]], tools: Sequence[ToolSpec]) -> bool:
        try:
            return "a_probe" in self._apply(turns, tools)
        except TemplateError:
            return False

    def _apply(self, turns: list[dict[str, str]], tools: Sequence[ToolSpec], **settings: Any) -> str:
        schemas = [{"type": "function", "function": vars(tool)} for tool in tools] or None
        source = self._tokenizer.get_chat_template(tools=schemas)
        prompt: str = self._tokenizer.apply_chat_template(
            turns,
            tools=schemas,
            add_generation_prompt=True,
            tokenize=False,
            chat_template=_NOW.sub(lambda call: json.dumps(_TODAY.strftime(call[2])), source),
            **settings,
        )
        return prompt


def _turn_as_data(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.call_id:
        turn["tool_call_id"] = message.call_id
    if message.calls:
        turn["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return turn
