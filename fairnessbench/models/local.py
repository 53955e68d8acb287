"""Models that run in this process, through transformers."""

import logging
import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from transformers import AutoTokenizer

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
from fairnessbench.models.calls import CUT_SHORT, find_json_calls, give_ids
from fairnessbench.models.local_template import ChatTemplate
from fairnessbench.models.local_weights import Weights
from fairnessbench.models.text_protocol import TextProtocol

_DEFAULT_MAX_TOKENS = 2048
_one_at_a_time = threading.Lock()  # for all local models, which share the processor and torch's generator


class LocalModel:
    def __init__(self, name: str, options: ModelOptions) -> None:
        self._name = name
        self._options = options

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, seed: int = 0) -> Reply:
        asked = time.monotonic()
        with _one_at_a_time:
            model = _Loaded(self._name, self._options)
            waited = time.monotonic() - asked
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
        rendered = self.template.render(messages, tools)
        prompt = self._tokenizer.encode(rendered, add_special_tokens=False, verbose=False)
        try:
            tokens, reused = self._weights.generate(
                prompt, self._room(prompt), self._options.temperature, seed
            )
        except torch.OutOfMemoryError as error:
            self._weights.forget()
            raise ModelError(
                f"{self._name} ran out of memory on a prompt of {len(prompt)} tokens."
            ) from error
        finished = tokens[-1] in self._weights.end_tokens
        # Special tokens stay, because some of them mark a call.
        written = self._tokenizer.decode(
            tokens[:-1] if finished else tokens, clean_up_tokenization_spaces=False
        )
        text, calls = find_json_calls(written, tools) if tools else (written, [])
        if calls and calls[-1].problem and not finished:
            calls[-1].problem = CUT_SHORT
        give_ids(calls, messages)
        return Reply(
            message=Message(
                role="assistant", text=text, calls=calls, native={"local": written} if tools else None
            ),
            usage=Usage(input_tokens=len(prompt), cache_read_tokens=reused, output_tokens=len(tokens)),
            model_id=f"{self._name} ({self._weights.precision})",
            stop="done" if finished else "length",
        )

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
