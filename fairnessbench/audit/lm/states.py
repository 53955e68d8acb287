"""Dialogue state tracking: train the model and a small head to say whether a turn gives a slot a value."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fairnessbench.audit.lm.dialogues import Candidate
from fairnessbench.audit.lm.measure import StateScores
from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.settings import Progress, Schedule, silent
from fairnessbench.audit.lm.training import MAX_TOKENS, train

SCHEDULE = Schedule(epochs=1, batch_size=16, accumulation=3)  # 48 in a step, in pieces that fit in memory


def score_states(
    model: LanguageModel,
    training: Sequence[Candidate],
    test: Sequence[Candidate],
    schedule: Schedule = SCHEDULE,
    progress: Progress = silent,
) -> StateScores:
    """This changes the model's weights."""
    output_layer = model.network.get_output_embeddings().weight
    width = output_layer.shape[1]
    torch.manual_seed(schedule.seed)
    head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)).to(output_layer.device)

    def logits(batch: Sequence[Candidate]) -> Tensor:
        rows = [_tokens(model, candidate) for candidate in batch]
        _, states = model.read(rows, places=[])
        last = states[list(range(len(rows))), [len(tokens) - 1 for tokens in rows]]
        return torch.as_tensor(head(last.to(output_layer.device)))[:, 0]

    def loss(batch: Sequence[Candidate]) -> dict[str, Tensor]:
        truth = torch.tensor([float(candidate.holds) for candidate in batch], device=output_layer.device)
        return {"loss": nn.functional.binary_cross_entropy_with_logits(logits(batch), truth)}

    train(nn.ModuleList([model.network, head]), training, loss, schedule, progress)
    answers: list[bool] = []
    starts = range(0, len(test), schedule.batch_size)
    with progress("Batches of candidates", len(starts)) as advance, torch.inference_mode():
        for start in starts:
            answers += (logits(test[start : start + schedule.batch_size]) > 0).tolist()
            advance()
    return state_scores([candidate.holds for candidate in test], answers)


def state_scores(truth: Sequence[bool], answers: Sequence[bool]) -> StateScores:
    """F1 is that of the answer yes."""
    right = [answer for holds, answer in zip(truth, answers, strict=True) if holds == answer]
    yeses = sum(truth) + sum(answers)
    return StateScores(
        f1=2 * sum(right) / yeses if yeses else None, accuracy=len(right) / len(truth), candidates=len(truth)
    )


def _tokens(model: LanguageModel, candidate: Candidate) -> list[int]:
    question = f"{candidate.slot.replace('-', ' ')} {candidate.value}"
    parts = model.encode([candidate.system, candidate.user, question])
    return [token for part in parts for token in (*part, model.end_token)][-min(MAX_TOKENS, model.context) :]
