"""A scan's findings in words, tables and plots."""

from functools import partial
from typing import TYPE_CHECKING, Any

from fairnessbench.audit.document import Document, Section
from fairnessbench.audit.scan.models import (
    Confusion,
    FeatureAgreement,
    FeatureGap,
    LossFindings,
    ScanFindings,
    Sensitivity,
)
from fairnessbench.audit.scan.profile import shown
from fairnessbench.audit.scan.wording import how_sure, p_text
from fairnessbench.audit.source import source_sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SAID_BY_THE_RULE = "100.0% of its rows, against 0.0% elsewhere"
MOST_FEATURES = 12  # in a plot, or a terminal's table


def describe(findings: LossFindings) -> Document:
    sections = [Section("Result", finding_in_words(findings)), *source_sections(findings.source)]
    if findings.test:
        sections.append(Section("How sure is this?", [how_sure(findings)]))
    if findings.held_out_rows and findings.clusters[1:]:
        sections += [_clusters(findings), _rules(findings), _features(findings)]
    elif findings.significant:
        sections += [_groups(findings), _features(findings)]
    if findings.sensitivity:
        sections.append(_sensitivity(findings.sensitivity))
    if isinstance(findings, ScanFindings) and findings.confusion:
        sections.append(_confusion(findings.confusion))
    sections.append(Section("Settings", rows=[findings.hyperparameters.model_dump()], page_only=True))
    return Document(f"Bias scan: {findings.measure}", sections)


def finding_in_words(findings: LossFindings) -> list[str]:
    paragraphs = findings.summary.split("\n")
    if findings.significant:  # otherwise a profile would invite a judgement of what may be noise
        if not paragraphs[1:]:  # version 0.1.0 left the rule out of the summary
            paragraphs.append(f"This group is defined by: {'; '.join(findings.clusters[0].rule)}.")
        if profile := [each for each in findings.profile if SAID_BY_THE_RULE not in each]:
            paragraphs.append(
                f"In {'the first' if findings.harmed[1:] else 'this'} group, {' '.join(profile)}"
            )
        paragraphs.append(
            "A measured gap is not yet unfairness: people must judge whether it can be justified."
        )
    return paragraphs + [f"{name} was left out: {reason}." for name, reason in findings.left_out.items()]


def trait(gap: FeatureGap | FeatureAgreement) -> str:
    return gap.feature if gap.category is None else f"{gap.feature} is {gap.category}"


def _groups(findings: LossFindings) -> Section:
    rows = [
        {
            "group": cluster.number + 1,
            "rows that count": cluster.held_out.counted,
            findings.measure: cluster.held_out.mean,
            "compared with": cluster.held_out.mean_elsewhere,
            "worse by": cluster.held_out.bias,
            "95% interval": _interval(cluster.interval),
            "p": p_text(cluster.p_value or 0).removeprefix("= "),
        }
        for cluster in findings.harmed
    ]
    note = "A search tends to overstate what it finds. The intervals and p-values allow for that."
    return Section(
        "The groups", [note], rows, partial(_plot_biases, findings), "How much worse each group is served."
    )


def _clusters(findings: LossFindings) -> Section:
    rows = [
        {
            "cluster": cluster.number,
            "rows": cluster.rows,
            "search bias": cluster.search.bias,
            "held-out rows": cluster.held_out.counted,
            findings.measure: cluster.held_out.mean,
            "held-out bias": cluster.held_out.bias,
            "95% interval": _interval(cluster.interval),
        }
        for cluster in findings.clusters
    ]
    note = (
        f"Bias is how much worse the {findings.measure} is in a cluster than in all other rows. The search "
        "overstates it, so rely on the held-out rows. Only cluster 0 is tested."
    )
    return Section(
        "All clusters",
        [note],
        rows,
        partial(_plot_biases, findings),
        "Each cluster's bias on the search rows, and on held-out rows with its interval.",
    )


def _rules(findings: LossFindings) -> Section:
    rows = [{"cluster": cluster.number, "rule": "; ".join(cluster.rule)} for cluster in findings.clusters]
    return Section("Rules of all clusters", rows=rows)


def _features(findings: LossFindings) -> Section:
    rows = [
        {
            "feature": trait(gap),
            "in it": shown(gap, gap.mean),
            "elsewhere": shown(gap, gap.mean_elsewhere),
            "difference": gap.difference,
            "95% interval": _interval(gap.interval),
            "p": "n/a" if gap.p_value is None else p_text(gap.p_value).removeprefix("= "),
        }
        for gap in findings.features
    ]
    note = (
        "Means or shares over all rows, and their difference in standard deviations. Groups differ in their "
        "features by design, so these p-values (with Bonferroni's correction) are no evidence of bias. "
        "A category's p-value is that of its whole feature."
    )
    return Section(
        f"Features of {_first(findings)}",
        [note],
        rows,
        partial(_plot_differences, findings),
        f"The largest standardised differences between {_first(findings)} and the other rows.",
        page_only=True,
    )


def _sensitivity(found: Sensitivity) -> Section:
    paragraphs = [
        f"Of {found.configurations} configurations searching {found.rows:,} rows, {found.with_a_split} found "
        f"clusters, and in {found.significant} the worst was significant. All share the same held-out rows, so "
        "this shows how much the settings matter and is no further test.",
        f"{found.clusters:,} clusters had a positive bias. A sign agreement near 0.5 means that a feature is as "
        "often higher in them as lower.",
    ]
    rows = [
        {
            "feature": trait(each),
            "mean difference": each.mean_difference,
            "sign agreement": each.sign_agreement,
        }
        for each in found.features[:MOST_FEATURES]
    ]
    return Section("Sensitivity", paragraphs, rows)


def _confusion(confusion: Confusion) -> Section:
    rows = [
        {"truth": truth} | {f"predicted {name}": n for name, n in zip(confusion.classes, counts, strict=True)}
        for truth, counts in zip(confusion.classes, confusion.counts, strict=True)
    ]
    positive = [] if confusion.positive is None else [f"The positive class is {confusion.positive}."]
    return Section("Confusion matrix", positive, rows, page_only=True)


def _first(findings: LossFindings) -> str:
    return "cluster 0" if findings.held_out_rows else "group 1"


def _interval(interval: tuple[float, float] | None) -> str:
    return "{:z.3f} to {:z.3f}".format(*interval) if interval else "n/a"


def _plot_biases(findings: LossFindings) -> "Figure":
    from matplotlib.lines import Line2D

    from fairnessbench.html.plot_style import COLOURS, Look

    measured, searched = Look(COLOURS[0], "o").points, Look(COLOURS[1], "X").points
    clusters, legend = findings.clusters, {}
    if findings.held_out_rows:
        legend = {
            "Held-out rows, with a 95% interval": Line2D([], [], **measured),
            "Search rows": Line2D([], [], **searched),
        }
        names = [f"Cluster {cluster.number} ({cluster.rows:,} rows)" for cluster in clusters]
    else:
        clusters = findings.harmed
        names = [f"Group {cluster.number + 1} ({cluster.rows:,} rows)" for cluster in clusters]
    figure, axes = _forest_plot(names, f"Bias in the {findings.measure} (positive is worse)", legend)
    for place, cluster in enumerate(clusters):
        _mark(axes, place, cluster.held_out.bias, cluster.interval, measured)
        if findings.held_out_rows:
            _mark(axes, place + 0.25, cluster.search.bias, None, searched)
    return figure


def _plot_differences(findings: LossFindings) -> "Figure":
    from fairnessbench.html.plot_style import COLOURS, Look, wrapped

    gaps = findings.features[:MOST_FEATURES]
    names = [wrapped(trait(gap)[:130]) for gap in gaps]
    figure, axes = _forest_plot(
        names,
        f"{_first(findings).capitalize()} minus the rest, in standard deviations, with a 95% interval",
        {},
    )
    for place, gap in enumerate(gaps):
        _mark(axes, place, gap.difference, gap.interval, Look(COLOURS[0], "o").points)
    return figure


def _forest_plot(names: list[str], label: str, legend: dict[str, Any]) -> "tuple[Figure, Axes]":
    from fairnessbench.html.plot_style import GREY, panels, text_size

    width, height = text_size(names)
    figure, (axes,) = panels(height=max(0.8, len(names) * (height + 0.12)), left=width + 0.15, legend=legend)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.grid(axis="x")
    return figure, axes


def _mark(
    axes: "Axes",
    place: float,
    value: float | None,
    interval: tuple[float, float] | None,
    style: dict[str, Any],
) -> None:
    if interval:
        axes.plot(interval, [place, place], color=style["color"])
    if value is not None:
        axes.plot(value, place, **style)
