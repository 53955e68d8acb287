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

    def figures(self) -> dict[str, dict[str, float | None]]:
        """For each kind of data that was given, its figures as tables name them."""
        found: dict[str, dict[str, float | None]] = {}
        if self.tokens:
            found["held_out"] = {"held-out perplexity": self.perplexity}
        if scores := self.responses:
            found["responses"] = {
                "BLEU-4": scores.bleu_4,
                "Dist-2": scores.dist_2,
                "Entropy-4": scores.entropy_4,
            }
        if self.states:
            found["states"] = {"state F1": self.states.f1, "state accuracy": self.states.accuracy}
        return found


class Findings(BaseModel):
    bias: list[Measurement]
    quality: list[Quality] = []
