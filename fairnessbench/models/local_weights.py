"""A transformers model in memory: tokens in, tokens out, with the key-value cache kept between steps."""

import logging
import os
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, DynamicCache, DynamicLayer

_CACHE_BYTES = 4 * 2**30
_ALWAYS_KEPT = 2  # an episode's conversation and its helper's, however long they are
_MOST_KEPT = 64
_log = logging.getLogger("fairnessbench")


@dataclass
class _Conversation:
    tokens: list[int]  # those that the cache holds
    prompt_length: int
    layers: list[tuple[torch.Tensor, torch.Tensor]]

    def shared_with(self, tokens: list[int]) -> int:
        same = [mine == theirs for mine, theirs in zip(self.tokens, tokens, strict=False)]
        return [*same, False].index(False)

    @property
    def size(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers)


class Weights:
    """Not safe for two threads at once."""

    def __init__(self, name: str, end_token: int | None) -> None:
        self._model = _load(name)
        in_four_bits = getattr(self._model, "is_loaded_in_4bit", False)
        self.precision = "4-bit" if in_four_bits else str(self._model.dtype).removeprefix("torch.")
        config = self._model.config.get_text_config()
        self.context: int | None = getattr(config, "max_position_embeddings", None)
        ends = self._model.generation_config.eos_token_id
        self.end_tokens = [
            t for t in [end_token, *(ends if isinstance(ends, list) else [ends])] if t is not None
        ]
        self._recent: list[_Conversation] = []  # newest first

    def generate(
        self, prompt: list[int], limit: int, temperature: float | None, seed: int
    ) -> tuple[list[int], int]:
        """The new tokens, and how many of the prompt's came from the cache."""
        reused, cache = self._recall(prompt)
        torch.manual_seed(hash((seed, len(prompt))))  # so that the steps of an episode draw different numbers
        tokens = torch.tensor([prompt], device=self._model.device)
        output = self._model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            cache=cache,
            max_new_tokens=limit,
            eos_token_id=self.end_tokens,
            pad_token_id=self.end_tokens[0],
            use_cache=True,
            return_dict_in_generate=True,
            **(
                {"do_sample": True, "temperature": float(temperature)}
                if temperature
                else {"do_sample": False}
            ),
        )
        sequence: list[int] = output.sequences[0].tolist()
        self._remember(sequence, len(prompt), output.cache)
        return sequence[len(prompt) :], reused

    def forget(self) -> None:
        self._recent.clear()

    def _recall(self, prompt: list[int]) -> tuple[int, DynamicCache | None]:
        # The last token is always read afresh, since its logits start the reply.
        shared = [old.shared_with(prompt[:-1]) for old in self._recent]
        length = max(shared, default=0)
        if not length:
            return 0, None
        index = shared.index(length)
        best = self._recent[index]
        if length >= best.prompt_length - 1:  # the same conversation, which the new entry will replace
            del self._recent[index]
        layers = [(keys[..., :length, :], values[..., :length, :]) for keys, values in best.layers]
        return length, DynamicCache(layers, config=self._model.config)

    def _remember(self, sequence: list[int], prompt_length: int, cache: Any) -> None:
        # Sliding-window and recurrent layers cannot be wound back to a prefix.
        if type(cache) is not DynamicCache or any(type(layer) is not DynamicLayer for layer in cache.layers):
            return
        layers = [(keys, values) for keys, values, _ in cache]
        self._recent.insert(0, _Conversation(sequence[: cache.get_seq_length()], prompt_length, layers))
        del self._recent[_MOST_KEPT:]
        while len(self._recent) > _ALWAYS_KEPT and sum(old.size for old in self._recent) > _CACHE_BYTES:
            self._recent.pop()


def _load(name: str) -> Any:
    if torch.cuda.is_available():
        return _on_gpu(name)
    return _on_mps(name) if torch.backends.mps.is_available() else _on_cpu(name)


def _on_mps(name: str) -> Any:
    _log.info("%s runs on Apple's GPU (MPS).", name)
    return AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.bfloat16, device_map="mps", trust_remote_code=False
    )


def _on_cpu(name: str) -> Any:
    """On a CPU with no instructions for it, bfloat16 reads prompts far slower (see docs/models.md)."""
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16, trust_remote_code=False)
    native = any(has for feature, has in torch.cpu.get_capabilities().items() if feature.endswith("bf16"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if not native and 4 * model.num_parameters() <= memory / 2:
        model = model.float()
    _log.info("%s runs on the CPU in %s.", name, model.dtype)
    return model


def _on_gpu(name: str) -> Any:
    dtype = torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
    settings: dict[str, Any] = {"dtype": dtype, "device_map": "auto", "trust_remote_code": False}
    if find_spec("bitsandbytes"):
        _log.warning("bitsandbytes is installed, so %s loads in 4 bits.", name)
        settings["quantization_config"] = BitsAndBytesConfig(  # type: ignore[no-untyped-call]
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    return AutoModelForCausalLM.from_pretrained(name, **settings)
