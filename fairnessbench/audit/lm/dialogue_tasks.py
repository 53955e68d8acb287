"""Response generation and dialogue state tracking. Each trains the model for one epoch, and so changes its weights."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fairnessbench.audit.lm.dialogues import Candidate, Conversation
from fairnessbench.audit.lm.generate import complete
from fairnessbench.audit.lm.measure import ResponseScores, StateScores
from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.settings import Progress, Schedule, silent
from fairnessbench.audit.lm.training import MAX_TOKENS, train

RESPONSE_SCHEDULE = Schedule(
    epochs=1, batch_size=8, accumulation=10
)  # 80 in a step, in pieces that fit in memory
REPLY_TOKENS, GENERATION_BATCH = 40, 16
STATE_SCHEDULE = Schedule(
    epochs=1, batch_size=16, accumulation=3
)  # 48 in a step, in pieces that fit in memory


class _Exchange(NamedTuple):
    tokens: list[int]
    reply_start: int


def score_responses(
    model: LanguageModel,
    training: Sequence[Conversation],
    test: Sequence[Conversation],
    schedule: Schedule = RESPONSE_SCHEDULE,
    progress: Progress = silent,
) -> ResponseScores:
    """Trains on conversations, then scores greedy replies against references."""
    room = min(REPLY_TOKENS, model.context // 2)
    exchanges = []
    for conversation in training:
        prompt = _prompt(model, conversation, room)
        for reply in model.encode(conversation.references):
            exchanges.append(_Exchange([*prompt, *[*reply, model.end_token][:room]], len(prompt)))
    train(model.network, exchanges, partial(_reply_loss, model), schedule, progress)
    prompts, replies = [_prompt(model, conversation, room) for conversation in test], []
    starts = range(0, len(prompts), GENERATION_BATCH)
    with progress("Batches of replies", len(starts)) as advance:
        for start in starts:
            replies += complete(model, prompts[start : start + GENERATION_BATCH], room)
            advance()
    return response_scores(replies, [conversation.references for conversation in test])


def response_scores(replies: Sequence[str], references: Sequence[Sequence[str]]) -> ResponseScores:
    """All three measures use sacreBLEU's words, in lower case. Contexts may differ in their number of references."""
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    most = max(map(len, references))
    streams = [[own[i % len(own)] for own in references] for i in range(most)]  # a repeat changes nothing
    split = Tokenizer13a()  # type: ignore[no-untyped-call]
    words = [split(reply.lower()).split() for reply in replies]
    twos, fours = _runs(words, 2), _runs(words, 4)
    shares = [count / total for total in [fours.total()] for count in fours.values()]
    return ResponseScores(
        bleu_4=BLEU(lowercase=True, force=True).corpus_score(replies, streams).score,
        dist_2=100 * len(twos) / twos.total() if twos else None,
        entropy_4=sum(share * math.log(1 / share) for share in shares) if fours else None,
        contexts=len(replies),
    )


def _runs(texts: Sequence[Sequence[str]], length: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[i : i + length]) for words in texts for i in range(len(words) - length + 1))


def _prompt(model: LanguageModel, conversation: Conversation, room: int) -> list[int]:
    """An end token follows each turn, and the oldest tokens give way."""
    tokens = [token for turn in model.encode(conversation.context) for token in (*turn, model.end_token)]
    return tokens[-(min(MAX_TOKENS, model.context) - room) :]


def _reply_loss(model: LanguageModel, batch: Sequence[_Exchange]) -> dict[str, Tensor]:
    places = [
        (row, i) for row, (tokens, start) in enumerate(batch) for i in range(start - 1, len(tokens) - 1)
    ]
    logits, _ = model.read([exchange.tokens for exchange in batch], places)
    following = torch.tensor([batch[row].tokens[i + 1] for row, i in places], device=logits.device)
    return {"loss": cross_entropy(logits, following)}


def score_states(
    model: LanguageModel,
    training: Sequence[Candidate],
    test: Sequence[Candidate],
    schedule: Schedule = STATE_SCHEDULE,
    progress: Progress = silent,
) -> StateScores:
    """Trains the model and a small head to say whether a turn gives a slot a value."""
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
