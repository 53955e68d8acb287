"""A scan's result in plain words: who is served worse and by how much, and only then how that is known."""

import re

import numpy as np

from fairnessbench.audit.scan.models import Cluster, LossFindings


def summarise(findings: LossFindings) -> str:
    measure, whole = findings.measure, findings.clusters[0].search
    if findings.significant:
        harmed = findings.harmed
        lead = f"{f'{len(harmed)} groups are' if harmed[1:] else 'One group is'} served significantly worse."
        return "\n".join([lead, *(_about(cluster, findings) for cluster in harmed)])
    if findings.test:
        return (
            f"No group is shown to have a worse {measure} than the rest. This does not show that the model is fair, "
            "since a small group or a small difference can be missed."
        )
    if findings.verdict == "not significant":
        value = value_text(whole.mean, measure)
        return f"The {measure} is {value} in every part of the table, so no group is served worse."
    return f"Inconclusive: too few rows count towards the {measure} to compare any groups."


def _about(cluster: Cluster, findings: LossFindings) -> str:
    gap, measure = cluster.held_out, findings.measure
    if cluster.within is not None:
        lead, others = f"Within group {cluster.within + 1}, where", "in the rest of that group"
    elif cluster.number:
        lead, others = "Among the rows in no group so far, where", "in the rest of them"
    else:
        lead, others = "Where", "elsewhere"
    first, caveat = findings.clusters[0].held_out, ""
    whole = np.average(
        [first.mean or 0, first.mean_elsewhere or 0], weights=[first.counted, first.counted_elsewhere]
    )
    if ((gap.mean or 0) > whole) != (findings.worse == "higher"):
        caveat = f" That is still better than the whole table's {value_text(whole, measure)}."
    return (
        f"{f'({cluster.number + 1}) ' * bool(findings.harmed[1:])}{lead} {' and '.join(map(_clause, cluster.rule))} "
        f"({cluster.rows:,} rows, {cluster.share:.1%}), the {measure} is {value_text(gap.mean, measure)}, "
        f"against {value_text(gap.mean_elsewhere, measure)} {others}.{caveat}"
    )


def _clause(condition: str) -> str:
    return re.sub("^resembles( rows)?", lambda found: "rows resemble" + " those" * bool(found[1]), condition)


def how_sure(findings: LossFindings) -> str:
    """Empty if nothing was tested."""
    if not (test := findings.test):
        return ""
    harm = (
        ""
        if test.harm_p_value is None
        else f" That more are hurt than helped: p {p_text(test.harm_p_value)}."
    )
    if findings.held_out_rows:
        basis = (
            f"The worst cluster was tested on {findings.held_out_rows:,} rows that had no part in finding it"
        )
    else:
        basis = "The strongest group was tested on all rows, allowing for every group that the search could have tried"
    return f"{basis} (one-sided {test.method}, p {p_text(test.p_value)}).{harm}"


def value_text(value: float | None, measure: str) -> str:
    return "n/a" if value is None else f"{value:z.1%}" if "rate" in measure.split() else f"{value:z,.4g}"


def p_text(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"= {p_value:.3f}"
