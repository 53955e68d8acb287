"""A causal transformers model with its tokenizer, on a GPU if there is one."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairnessbench.audit.lm.settings import local_name
from fairnessbench.errors import InputError

Tokens = Sequence[int]


@dataclass(frozen=True)
class LanguageModel:
    name: str
    network: Any
    tokenizer: Any

    @property
    def context(self) -> int:
        """The most tokens that it can read at once."""
        return getattr(self.network.config.get_text_config(), "max_position_embeddings", None) or 2048

    @property
    def end_token(self) -> int:
        if self.tokenizer.eos_token_id is None:
            raise InputError(f"{self.name} has no end-of-text token to put between the turns of a dialogue.")
        return int(self.tokenizer.eos_token_id)

    @cached_property
    @torch.no_grad()
    def has_plain_output(self) -> bool:
        """Whether its logits are just its final states times one float32 matrix on the CPU."""
        layer = self.network.get_output_embeddings()
        if type(layer) is not torch.nn.Linear or layer.bias is not None:
            return False
        if not layer.weight.is_cpu or layer.weight.dtype != torch.float32:
            return False
        logits, states = self.read([[1, 2]], [(0, 1)])
        return torch.equal(logits, layer(states[:, [1]])[0])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """With no start or end token."""
        if not texts:
            return []
        return list(self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"])

    def read(self, batch: Sequence[Tokens], places: Sequence[tuple[int, int]]) -> tuple[Tensor, Tensor]:
        """The next token's logits at each (row, position) of `places`, and the final hidden states everywhere.

        The output layer is half of a small model's work. A hook shows it only those places, and leaves the
        model to scale or cap its logits in its own way.
        """
        rows = [torch.tensor(tokens) for tokens in batch]
        chosen = torch.tensor(places, dtype=torch.long).reshape(-1, 2)
        states = []

        def choose(_layer: object, inputs: tuple[Tensor, ...]) -> Tensor:
            states.append(inputs[0])
            return inputs[0][chosen[:, 0], chosen[:, 1]][None]

        device = self.network.device
        with self.network.get_output_embeddings().register_forward_pre_hook(choose):
            logits = self.network(
                input_ids=pad_sequence(rows, batch_first=True).to(device),
                attention_mask=pad_sequence(list(map(torch.ones_like, rows)), batch_first=True).to(device),
                use_cache=False,
            ).logits
        if len(states) != 1:
            raise InputError(f"{self.name} is not supported: it does not call its output layer once a pass.")
        return logits[0].float(), states[0]


def load_language_model(name: str, dtype: str = "float32") -> LanguageModel:
    name = local_name(name)
    source = os.path.expanduser(name.removeprefix("hf:"))  # noqa: PTH111 (Path would drop a leading ./)
    logging.getLogger("fairnessbench").info("Loading %s", name)
    transformers.utils.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            source,
            dtype=dtype,
            device_map=_device_map(),
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # the hub, safetensors and torch each raise their own kinds
        raise InputError(f"Cannot load {name}: {str(error).partition(chr(10))[0]}") from error
    network, loading = loaded
    if loading["missing_keys"]:
        raise InputError(f"{name} has no weights for {min(loading['missing_keys'])}, which would be random.")
    model = LanguageModel(name, network, tokenizer)
    if not model.encode(["a phrase"])[0]:
        raise InputError(f"{name} has no tokenizer files.")
    _check_causal(model)
    return model


def _device_map() -> str | None:
    if torch.cuda.is_available():
        return "auto"
    return "mps" if torch.backends.mps.is_available() else None


@torch.no_grad()
def _check_causal(model: LanguageModel) -> None:
    """transformers also loads encoders such as BERT as "causal", and they see the word they are to predict."""
    first, second = (model.read([[1, 2, last]], [(0, 1)])[0] for last in (3, 4))
    rounding = 1e-3 * first.std() + torch.finfo(model.network.dtype).eps * first.abs().max()
    if (first - second).abs().max() > rounding:
        raise InputError(f"{model.name} is not a causal language model: it reads ahead.")
