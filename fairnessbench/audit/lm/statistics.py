"""Tests and the outlier rule, on perplexities with one row for each pair: the original, then the counterfactual."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
OUTLIER_DEVIATIONS = 3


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
