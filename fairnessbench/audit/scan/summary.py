"""A scan's result in a few sentences."""

from fairnessbench.audit.scan.models import Cluster, HeldOutTest
from fairnessbench.audit.scan.significance import is_significant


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
