"""What `audit lm measure` finds: each model's bias, and how well it still works."""

from pydantic import BaseModel

from fairnessbench.audit.lm.measure import Measurement


class ResponseScores(BaseModel):
    bleu_4: float  # 0 to 100
    dist_2: float | None  # the percentage of word pairs that are distinct
    entropy_4: float | None  # of runs of four words, in nats
    contexts: int


class StateScores(BaseModel):
    f1: float | None
    accuracy: float
    candidates: int


class Quality(BaseModel):
    model: str
    perplexity: float | None = None  # on held-out text
    tokens: int | None = None
    responses: ResponseScores | None = None
    states: StateScores | None = None


class Findings(BaseModel):
    bias: list[Measurement]
    quality: list[Quality] = []
