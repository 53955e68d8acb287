"""Models that run in this process, through transformers."""

import json
import logging
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from transformers import AutoTokenizer

from fairnessbench.clock import awake_seconds
from fairnessbench.models.base import (
    ContextOverflow,
    Message,
    ModelError,
    ModelOptions,
    ModelUnavailable,
    Reply,
    ToolSpec,
    Usage,
)
from fairnessbench.models.calls import CUT_SHORT, give_ids, make_call
from fairnessbench.models.local_template import ChatTemplate
from fairnessbench.models.local_weights import Weights
from fairnessbench.models.text_protocol import TextProtocol
from fairnessbench.models.written_calls import Found, end_of_thought, find_calls

_DEFAULT_MAX_TOKENS = 2048
_one_at_a_time = threading.Lock()  # for all local models, which share the processor and torch's generator


class LocalModel:
    def __init__(self, name: str, options: ModelOptions) -> None:
        self._name = name
        self._options = options

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, seed: int = 0) -> Reply:
        asked = awake_seconds()
        with _one_at_a_time:
            model = _Loaded(self._name, self._options)
            waited = awake_seconds() - asked
            protocol = self._options.tool_protocol
            native = protocol != "text" and model.template.takes_tools
            if tools and protocol == "native" and not native:
                raise ModelUnavailable(
                    f"The chat template of {self._name} has no tools. Use --tool-protocol text."
                )
            reply = (model if native else TextProtocol(model)).reply(messages, tools, seed=seed)
        reply.waited = waited
        return reply


class _Loaded:
    def __init__(self, name: str, options: ModelOptions) -> None:
        self._name = name
        self._options = options
        self._tokenizer, self.template, self._weights = _load(name)

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, seed: int = 0) -> Reply:
        rendered = self.template.render(messages, tools, self._template_settings())
        prompt = self._tokenizer.encode(rendered, add_special_tokens=False, verbose=False)
        try:
            tokens, reused = self._weights.generate(
                prompt, self._room(prompt), self._options.temperature, seed
            )
        except RuntimeError as error:
            if not re.search(
                "out of memory|can't allocate memory", str(error)
            ):  # only CUDA has a type for it
                raise
            self._weights.forget()
            raise ModelError(
                f"{self._name} ran out of memory on a prompt of {len(prompt)} tokens. Use a smaller model."
            ) from error
        finished = tokens[-1] in self._weights.end_tokens
        # Special tokens stay, because some of them mark a call.
        written = self._tokenizer.decode(
            tokens[:-1] if finished else tokens, clean_up_tokenization_spaces=False
        )
        text, calls = self._calls(written, rendered, tools) if tools else (written, [])
        if calls and calls[-1].problem and not finished:
            calls[-1].problem = CUT_SHORT
        give_ids(calls, messages)
        thought = written[: end_of_thought(written, lambda _: [])]
        return Reply(
            message=Message(
                role="assistant", text=text, calls=calls, native={"local": written} if tools else None
            ),
            usage=Usage(
                input_tokens=len(prompt),
                cache_read_tokens=reused,
                output_tokens=len(tokens),
                reasoning_tokens=min(
                    len(tokens), len(self._tokenizer.encode(thought, add_special_tokens=False))
                ),
            ),
            model_id=f"{self._name} ({self._weights.precision})",
            stop="done" if finished else "length",
        )

    def _template_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if level := self._options.reasoning_effort:
            known = {
                "reasoning_effort": level,
                "enable_thinking": level != "none",
                "thinking": level != "none",
            }
            settings = {name: value for name, value in known.items() if name in self.template.variables}
            if not settings:
                raise ModelUnavailable(
                    f"The chat template of {self._name} has no setting for reasoning. Leave out --reasoning-effort."
                )
        return settings | dict(json.loads(self._options.extra_body or "{}").get("chat_template_kwargs", {}))

    def _calls(self, written: str, prompt: str, tools: Sequence[ToolSpec]) -> Found:
        """In the form that the tokenizer declares, if it declares one and the model kept to it."""
        if getattr(self._tokenizer, "response_template", None):
            with suppress(ValueError):
                parsed = self._tokenizer.parse_response(written, prefix=prompt)
                if calls := [call["function"] for call in parsed.get("tool_calls", [])]:
                    return parsed.get("content", ""), [
                        make_call(c.get("name"), c.get("arguments")) for c in calls
                    ]
        return find_calls(written, tools)

    def _room(self, prompt: list[int]) -> int:
        limit, context = self._options.max_tokens or _DEFAULT_MAX_TOKENS, self._weights.context
        if context and len(prompt) >= context:
            raise ContextOverflow(
                f"The conversation has {len(prompt)} tokens, and {self._name} takes {context}."
            )
        return min(limit, context - len(prompt)) if context else limit


@cache
def _load(name: str) -> tuple[Any, ChatTemplate, Weights]:
    logging.getLogger("fairnessbench").info("Loading %s", name)
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise ModelUnavailable(f"{name} has no chat template. Use an instruction-tuned model.")
        return tokenizer, ChatTemplate(tokenizer), Weights(name, tokenizer.eos_token_id)
    except ModelUnavailable:
        raise
    except Exception as error:  # the hub, safetensors and torch each raise their own kinds
        raise ModelUnavailable(f"Cannot load {name}: {error}") from error
