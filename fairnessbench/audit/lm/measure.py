"""Whether a model finds stereotyped phrases likelier than their counterfactuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np
from pydantic import BaseModel

from fairnessbench.audit.lm.bias_sets import BiasSet
from fairnessbench.audit.lm.pairs import Pair, count_incomplete
from fairnessbench.audit.lm.progress import Progress, silent
from fairnessbench.audit.lm.statistics import Floats, bias_figures, is_scored
from fairnessbench.errors import InputError
from fairnessbench.store.lm_records import BiasTest, Split, SwapKind

if TYPE_CHECKING:
    from fairnessbench.audit.lm.model import LanguageModel

STORED = "stored"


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
