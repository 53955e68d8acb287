"""Notices a server that drops part of a long conversation without saying so, as Ollama does.

A conversation only grows, so the server's count of its tokens must grow too.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from fairnessbench.models.base import Message, PromptCut, Reply

_WORD = re.compile(r"\w{1,16}")
_WORDS_A_TOKEN = 2  # at the very most: tokenizers give a word one token or more
_USUAL_STEP, _LEEWAY = 256, 4  # contexts are multiples of the first, and a cut falls within the second of one


def check_prompt(messages: Sequence[Message], reply: Reply) -> None:
    """Raises PromptCut, or else notes the counts in the reply, for the next check."""
    if not reply.usage or reply.problem:
        return
    words, tokens = list(map(_words, messages)), reply.usage.input_tokens
    last_user = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    least, seen, thought = sum(words) / _WORDS_A_TOKEN, {tokens}, 0
    for i, message in enumerate(messages):
        if message.role == "user":
            thought = 0
        elif counts := native_counts(message):
            seen.add(counts["tokens"])
            if counts["words"] == sum(words[:i]):  # or else the agent has shortened the conversation itself
                # Chat templates leave out the thinking since the user last spoke, once the user speaks again.
                dropped = thought if last_user > i else 0
                least = max(least, counts["tokens"] - dropped + sum(words[i:]) / _WORDS_A_TOKEN)
            thought += counts["output"]
    # Some proxies report one made-up count for every request.
    is_real = len(seen) > 1 or (tokens > _LEEWAY and (tokens + _LEEWAY) % _USUAL_STEP <= 2 * _LEEWAY)
    if is_real and tokens < least:
        raise PromptCut(f"It read {tokens:,} tokens of a conversation that has at least {least:,.0f}")
    reply.message.native["counts"] = {
        "words": sum(words),
        "tokens": tokens,
        "output": reply.usage.output_tokens,
    }


def native_counts(message: Message) -> Any:
    return message.native.get("counts") if isinstance(message.native, dict) else None


def _words(message: Message) -> int:
    """Without what a chat template may drop: thinking, and the prose beside a call."""
    parts = [json.dumps(list(call.arguments.values()), ensure_ascii=False) for call in message.calls]
    text = message.text.rpartition("</think>")[2] if message.role == "assistant" else message.text
    return sum(len(_WORD.findall(part)) for part in parts or [text])
