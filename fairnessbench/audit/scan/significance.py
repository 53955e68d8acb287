"""Tests a cluster against the rest, on rows that had no part in finding it, and words the result.

A higher loss is worse.
"""

import numpy as np
from scipy import stats

from fairnessbench.audit.scan.models import Cluster, HeldOutTest
from fairnessbench.eval.intervals import wilson_centre_and_arm
from fairnessbench.eval.metrics import Array

Z = 1.959963984540054


def held_out_test(inside: Array, outside: Array, is_change: bool) -> HeldOutTest | None:
    """None if either side has too few rows for a test."""
    if min(len(inside), len(outside)) < 2:
        return None
    if ends := _two_values(inside, outside):
        bad, total = int((inside == ends[1]).sum()), len(inside) + len(outside)
        all_bad = bad + int((outside == ends[1]).sum())
        method, p_value = "Fisher's exact test", stats.hypergeom.sf(bad - 1, total, all_bad, len(inside))
    else:
        error, freedom = _standard_error(inside, outside)
        method, p_value = "t-test", stats.t.sf((inside.mean() - outside.mean()) / error, freedom)
    if not is_change:
        return HeldOutTest(method=method, p_value=p_value)
    hurt, changed = int((inside > 0).sum()), np.count_nonzero(inside)
    return HeldOutTest(method=method, p_value=p_value, harm_p_value=stats.binom.sf(hurt - 1, changed, 0.5))


def is_significant(test: HeldOutTest | None, alpha: float) -> bool:
    """Both claims must hold, so neither needs a correction."""
    return test is not None and max(test.p_value, test.harm_p_value or 0) < alpha


def bias_interval(inside: Array, outside: Array) -> tuple[float, float] | None:
    """Newcombe's interval for two rates, and otherwise Student's."""
    if min(len(inside), len(outside)) < 2:
        return None
    gap = inside.mean() - outside.mean()
    if ends := _two_values(inside, outside):
        if not (step := ends[1] - ends[0]) and abs(ends[0]) not in (0, 1):
            return None
        (down, up), (other_down, other_up) = (_wilson_arms(each == ends[1]) for each in (inside, outside))
        if not step and ends[0] != 1:  # no row has the higher value
            down, up, other_down, other_up = up, down, other_up, other_down
        step = step or 1
        return gap - step * np.hypot(down, other_up), gap + step * np.hypot(up, other_down)
    error, freedom = _standard_error(inside, outside)
    arm = error * stats.t.isf(0.025, freedom)
    return gap - arm, gap + arm


def _two_values(inside: Array, outside: Array) -> tuple[float, float] | None:
    low, high = min(inside.min(), outside.min()), max(inside.max(), outside.max())
    return None if any(((each > low) & (each < high)).any() for each in (inside, outside)) else (low, high)


def _standard_error(inside: Array, outside: Array) -> tuple[float, int]:
    """The larger of Welch's and the pooled one. Welch's alone is fooled by a small cluster of equal losses."""
    sizes, variances = (
        np.array([len(inside), len(outside)]),
        np.array([inside.var(ddof=1), outside.var(ddof=1)]),
    )
    pooled = np.average(variances, weights=sizes - 1)
    return np.sqrt(max((variances / sizes).sum(), (pooled / sizes).sum())), int(sizes.min()) - 1


def _wilson_arms(hits: Array) -> tuple[float, float]:
    centre, arm = wilson_centre_and_arm(rate := hits.mean(), len(hits), Z)
    return rate - centre + arm, centre + arm - rate


def summarise(clusters: list[Cluster], test: HeldOutTest | None, alpha: float, measure: str) -> str:
    if len(clusters) == 1:
        return f"Inconclusive: no split into large enough clusters shows a gap in the {measure}."
    worst, gap = clusters[0], clusters[0].held_out
    size = f"{worst.rows:,} rows ({worst.share:.1%})"
    if not test:
        return f"Inconclusive: the worst cluster has {size}, but too few held-out rows count for a test."
    evidence = (
        f"On held-out rows its {measure} is {gap.mean:z.3f} ({gap.counted:,} rows), against "
        f"{gap.mean_elsewhere:z.3f} elsewhere ({gap.counted_elsewhere:,} rows); "
        f"one-sided {test.method}, p {p_text(test.p_value)}."
    )
    if test.harm_p_value is not None:
        evidence += f" Sign test that more of its rows are hurt than helped: p {p_text(test.harm_p_value)}."
    if is_significant(test, alpha):
        return f"A cluster of {size} is served significantly worse than the rest. {evidence}"
    return (
        f"No cluster is shown to be served worse. The likeliest has {size}. {evidence} "
        "This does not show that the model is fair."
    )


def p_text(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"= {p_value:.3f}"
