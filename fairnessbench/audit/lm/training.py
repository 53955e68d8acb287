"""One training loop for debiasing and for the dialogue tasks: Adam, with no weight decay."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fairnessbench.audit.lm.settings import Progress, Schedule, silent
from fairnessbench.errors import InputError
from fairnessbench.store.run_folder import drop_drafts, replacing

MAX_TOKENS = 128  # of one training example
CHECKPOINT_SECONDS = 600

Item = TypeVar("Item")
Losses = dict[str, float]
_log = logging.getLogger("fairnessbench")


@dataclass
class _State:
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    losses: list[Losses] = field(default_factory=list)  # of each step so far

    def save(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save([self.network.state_dict(), self.optimiser.state_dict(), self.losses], file)

    def load(self, path: Path) -> None:
        try:
            weights, moments, self.losses = torch.load(path, map_location="cpu", weights_only=True)
            self.network.load_state_dict(weights)
            self.optimiser.load_state_dict(moments)
        except Exception as error:  # zip, pickle and torch each raise their own kinds
            raise InputError(
                f"{path} is damaged, or from another model. Delete it to start again."
            ) from error
        _log.info("Resuming after step %d", len(self.losses))


def train(
    network: torch.nn.Module,
    items: Sequence[Item],
    objective: Callable[[Sequence[Item]], dict[str, Tensor]],
    schedule: Schedule,
    progress: Progress = silent,
    checkpoint: Path | None = None,
) -> list[Losses]:
    """Minimises the objective's `loss`, and gives each epoch's mean of everything that it returns.

    A run that resumes from `checkpoint` ends with the same weights as one that was never stopped.
    """
    state = _State(network, torch.optim.Adam(network.parameters(), lr=schedule.learning_rate, fused=True))
    if checkpoint:
        drop_drafts(checkpoint.parent)  # a killed run may have left one, as large as a checkpoint
        if checkpoint.exists():
            state.load(checkpoint)
    size = schedule.batch_size * schedule.accumulation
    orders = (
        np.random.default_rng([schedule.seed, i]).permutation(len(items)) for i in range(schedule.epochs)
    )
    steps = [order[start : start + size] for order in orders for start in range(0, len(items), size)]
    per_epoch, saved = len(steps) // schedule.epochs, time.monotonic()
    network.train()
    with progress("Training steps", len(steps) - len(state.losses)) as advance:
        for step in steps[len(state.losses) :]:
            torch.manual_seed(hash((schedule.seed, len(state.losses))))  # for dropout
            _step(state, [items[i] for i in step], objective, schedule.batch_size)
            advance()
            epoch, into_epoch = divmod(len(state.losses), per_epoch)
            if not into_epoch:
                means = (f"{name} {mean:.4g}" for name, mean in _means(state.losses[-per_epoch:]).items())
                _log.info("Epoch %d of %d: %s", epoch, schedule.epochs, ", ".join(means))
            due = not into_epoch or time.monotonic() - saved > CHECKPOINT_SECONDS
            if checkpoint and due and epoch < schedule.epochs:
                state.save(checkpoint)
                saved = time.monotonic()
    network.eval()
    return [_means(state.losses[start : start + per_epoch]) for start in range(0, len(steps), per_epoch)]


def _step(
    state: _State,
    items: list[Item],
    objective: Callable[[Sequence[Item]], dict[str, Tensor]],
    batch_size: int,
) -> None:
    totals: Losses = {}
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size]
        parts, share = objective(batch), len(batch) / len(items)
        if not parts["loss"].isfinite():
            raise InputError("Training diverged: the loss is not a number. Lower the learning rate.")
        torch.autograd.backward(parts["loss"] * share)
        totals = {name: totals.get(name, 0) + part.item() * share for name, part in parts.items()}
    state.optimiser.step()
    state.optimiser.zero_grad()
    state.losses.append(totals)


def _means(losses: Sequence[Losses]) -> Losses:
    return {name: fmean(step[name] for step in losses) for name in losses[0]}
