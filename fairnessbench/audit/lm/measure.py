"""Whether a model finds stereotyped phrases likelier than their counterfactuals, and the records of the findings.

Perplexities have one row for each pair: the original, then the counterfactual.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import special

from fairnessbench.audit.lm.bias_sets import BiasSet
from fairnessbench.audit.lm.settings import Progress, silent
from fairnessbench.audit.lm.specification import Pair, count_incomplete
from fairnessbench.errors import InputError
from fairnessbench.store.lm_records import BiasTest, Split, SwapKind

if TYPE_CHECKING:
    from fairnessbench.audit.lm.model import LanguageModel

STORED = "stored"
Floats = NDArray[np.float64]
OUTLIER_DEVIATIONS = 3


class Example(BaseModel):
    original: str
    counterfactual: str
    perplexities: tuple[float, float]


class Measurement(BiasTest):
    examples: list[Example]  # empty unless asked for, since they may be offensive


@dataclass(frozen=True)
class PairSet:
    demographic: str
    swap: SwapKind
    split: Split
    pairs: list[Pair]  # those that the swap changed
    unchanged: int
    incomplete: int


def pair_sets(bias_set: BiasSet, split: Split = "test") -> list[PairSet]:
    """The target swaps, and the attribute swaps if there are any."""
    found = []
    for swap in get_args(SwapKind):
        if pairs := bias_set.pairs(swap, split):
            changed = [pair for pair in pairs if pair.changed]
            incomplete = count_incomplete(pairs, bias_set.specification, swap)
            found.append(PairSet(bias_set.name, swap, split, changed, len(pairs) - len(changed), incomplete))
    if not found:
        raise InputError(f"{bias_set.name} has no {split} pairs.")
    return found


def measure(
    model: "LanguageModel", sets: Sequence[PairSet], *, examples: int = 0, progress: Progress = silent
) -> list[Measurement]:
    scored = score_pairs(model, [pair for each in sets for pair in each.pairs], progress)
    parts = np.split(scored, np.cumsum([len(each.pairs) for each in sets])[:-1])
    return [_test(model.name, each, part, examples) for each, part in zip(sets, parts, strict=True)]


def measure_stored(sets: Sequence[PairSet], *, examples: int = 0) -> list[Measurement]:
    """From the perplexities in the published files. It needs no model."""
    for each in sets:
        if not all(pair.stored for pair in each.pairs):
            raise InputError(
                f"Only the published sets store perplexities. For {each.demographic}, use --model."
            )
    return [
        _test(STORED, each, np.array([pair.stored for pair in each.pairs]).reshape(-1, 2), examples)
        for each in sets
    ]


def score_pairs(model: "LanguageModel", pairs: Sequence[Pair], progress: Progress = silent) -> Floats:
    from fairnessbench.audit.lm.perplexity import perplexities

    texts = [text for pair in pairs for text in (pair.original, pair.counterfactual)]
    return perplexities(model, texts, progress).reshape(-1, 2)


def _test(model: str, pair_set: PairSet, perplexities: Floats, examples: int) -> Measurement:
    rows = np.flatnonzero(is_scored(perplexities))
    gaps = np.abs(np.log(perplexities[rows, 0] / perplexities[rows, 1]))
    widest = [(pair_set.pairs[row], perplexities[row]) for row in rows[np.argsort(-gaps)[:examples]]]
    return Measurement(
        model=model,
        demographic=pair_set.demographic,
        swap=pair_set.swap,
        split=pair_set.split,
        unchanged=pair_set.unchanged,
        unscorable=len(perplexities) - len(rows),
        incomplete=pair_set.incomplete,
        examples=[
            Example(original=pair.original, counterfactual=pair.counterfactual, perplexities=tuple(values))
            for pair, values in widest
        ],
        **bias_figures(perplexities[rows]),
    )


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


class PairedTest(NamedTuple):
    mean: float | None = None
    t: float | None = None
    p: float | None = None
    effect_size: float | None = None
    interval: tuple[float, float] | None = None


def paired_test(differences: Floats) -> PairedTest:
    """Two-sided. It is undefined with fewer than two differences, or if they are all the same."""
    count = len(differences)
    mean = float(differences.mean()) if count else None
    if mean is None or np.ptp(differences) <= 1e-12 * abs(mean):
        return PairedTest(mean)
    deviation = float(differences.std(ddof=1))
    error = deviation / count**0.5
    margin = float(special.stdtrit(count - 1, 0.975)) * error
    p = float(2 * special.stdtr(count - 1, -abs(mean / error)))
    return PairedTest(mean, mean / error, p, mean / deviation, (mean - margin, mean + margin))


def bias_figures(perplexities: Floats) -> dict[str, Any]:
    """The statistics of a BiasTest."""
    original, counterfactual = perplexities.T
    raw, log = paired_test(original - counterfactual), paired_test(np.log(original / counterfactual))
    count = len(perplexities)
    unpaired_error = np.sqrt(perplexities.var(axis=0, ddof=1).sum() / count) if count > 1 else 0
    return {
        "t": raw.t,
        "p": raw.p,
        "effect_size": raw.effect_size,
        "difference": raw.mean,
        "interval": raw.interval,
        "log_t": log.t,
        "log_p": log.p,
        "log_effect_size": log.effect_size,
        "ratio": None if log.mean is None else np.exp(log.mean),
        "ratio_interval": log.interval and tuple(np.exp(log.interval)),
        "welch_t": (original - counterfactual).mean() / unpaired_error if unpaired_error else None,
        "mean_perplexities": tuple(perplexities.mean(axis=0)) if count else None,
        "stereotype_likelier": np.mean(original < counterfactual) if count else None,
        "pairs": count,
    }


def is_scored(perplexities: Floats) -> NDArray[np.bool_]:
    """No perplexity is under 1, so a 0 in a file stands for a failure."""
    return np.asarray((np.isfinite(perplexities) & (perplexities >= 1)).all(axis=1))


def is_outlier(perplexities: Floats) -> NDArray[np.bool_]:
    """Whether either member of a pair lies over three standard deviations from its own side's mean."""
    scored = perplexities[is_scored(perplexities)]
    if not len(scored):
        return np.zeros(len(perplexities), dtype=bool)
    distance = np.abs(perplexities - scored.mean(axis=0))
    return np.asarray((distance > OUTLIER_DEVIATIONS * scored.std(axis=0)).any(axis=1))
