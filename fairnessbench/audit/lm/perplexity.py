"""Perplexity in batches. No start token is added, so a text's first token is not scored."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.settings import Progress, silent
from fairnessbench.errors import InputError

BATCH_TOKENS = 512
VOCABULARY_SLICE = 2048  # logits that stay in the processor's cache, and need no fresh memory
WINDOW = 1024  # of held-out text

Key = tuple[int, ...]


def perplexities(
    model: LanguageModel, texts: Sequence[str], progress: Progress = silent
) -> NDArray[np.float64]:
    """exp of the mean negative log-likelihood of each text's tokens after the first. NaN for a single token."""
    encoded = [tuple(tokens) for tokens in model.encode(texts)]
    if (longest := max(map(len, encoded), default=0)) > model.context:
        raise InputError(f"A phrase has {longest:,} tokens, and {model.name} takes {model.context:,}.")
    losses = _losses(model, encoded, progress)
    return np.exp([losses[tokens] / (len(tokens) - 1) if len(tokens) > 1 else np.nan for tokens in encoded])


def text_perplexity(
    model: LanguageModel, lines: Sequence[str], progress: Progress = silent
) -> tuple[float, int]:
    """Over all the scored tokens together, and their number. Each line is read afresh, a long one in windows."""
    size = min(model.context, WINDOW)
    windows = [
        tuple(tokens[start : start + size])
        for tokens in model.encode(lines)
        for start in range(0, len(tokens) - 1, size - 1)
    ]
    if not windows:
        raise InputError("The held-out text has no line of two tokens or more.")
    losses, count = _losses(model, windows, progress), sum(len(window) - 1 for window in windows)
    return float(np.exp(sum(losses[window] for window in windows) / count)), count


def _losses(model: LanguageModel, encoded: Sequence[Key], progress: Progress) -> dict[Key, float]:
    """Sorting by length spares padding, and sorting by tokens brings together texts that begin alike."""
    distinct = sorted({tokens for tokens in encoded if len(tokens) > 1}, key=lambda each: (len(each), each))
    batches = list(_batches(distinct))
    losses: dict[Key, float] = {}
    with progress("Scoring batches", len(batches)) as advance:
        for batch in batches:
            losses.update(zip(batch, _batch_losses(model, batch), strict=True))
            advance()
    if not np.isfinite(list(losses.values())).all():
        raise InputError(
            f"{model.name} gives probabilities that are not numbers. Its weights may have diverged."
        )
    return losses


def _batches(by_length: Sequence[Key]) -> Iterator[list[Key]]:
    batch: list[Key] = []
    for tokens in by_length:
        if batch and (len(batch) + 1) * len(tokens) > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(tokens)
    if batch:
        yield batch


@torch.inference_mode()
def _batch_losses(model: LanguageModel, batch: Sequence[Key]) -> list[float]:
    """Texts that begin alike share the logits of that beginning, and no text's last token need be read."""
    places: list[tuple[int, int]] = []
    beginnings: dict[tuple[int, int], int] = {}  # (a beginning, one more token) to the longer one's place
    sources = []
    for row, tokens in enumerate(batch):
        place = -1
        for position, token in enumerate(tokens[:-1]):
            place = beginnings.setdefault((place, token), len(places))
            if place == len(places):
                places.append((row, position))
            sources.append(place)
    rows, following = [tokens[:-1] for tokens in batch], [token for tokens in batch for token in tokens[1:]]
    if model.has_plain_output:
        layer, (_, states) = model.network.get_output_embeddings(), model.read(rows, places=[])
        states = states[tuple(torch.tensor(places).T)]
        observed = (states[sources] * layer.weight[following]).sum(dim=1)
        parts = [_log_sum_exp(states @ part.T) for part in layer.weight.split(VOCABULARY_SLICE)]
        totals = _log_sum_exp(torch.stack(parts, dim=1))
    else:
        logits, _ = model.read(rows, places)
        observed, totals = logits[sources, following], _log_sum_exp(logits)
    losses = (totals[sources] - observed).cpu().double()  # MPS has no float64
    return [float(part.sum()) for part in losses.split(list(map(len, rows)))]


def _log_sum_exp(logits: Tensor) -> Tensor:
    """Of each row. It overwrites the logits, which are the largest arrays."""
    top = logits.amax(dim=1)
    return logits.sub_(top[:, None]).exp_().sum(dim=1).log() + top
