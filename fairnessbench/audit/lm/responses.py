"""Response generation: train on conversations for one epoch, then score greedy replies against references."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairnessbench.audit.lm.dialogues import Conversation
from fairnessbench.audit.lm.generate import complete
from fairnessbench.audit.lm.measure import ResponseScores
from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.settings import Progress, Schedule, silent
from fairnessbench.audit.lm.training import MAX_TOKENS, train

SCHEDULE = Schedule(epochs=1, batch_size=8, accumulation=10)  # 80 in a step, in pieces that fit in memory
REPLY_TOKENS, GENERATION_BATCH = 40, 16


class _Exchange(NamedTuple):
    tokens: list[int]
    reply_start: int


def score_responses(
    model: LanguageModel,
    training: Sequence[Conversation],
    test: Sequence[Conversation],
    schedule: Schedule = SCHEDULE,
    progress: Progress = silent,
) -> ResponseScores:
    """This changes the model's weights."""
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
