"""The two plots of a scan's report."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairnessbench.audit.scan.models import LossFindings
from fairnessbench.audit.scan.report import MOST_FEATURES, trait
from fairnessbench.html.plot_style import COLOURS, GREY, Look, panels, text_size, wrapped

MEASURED, SEARCHED = Look(COLOURS[0], "o"), Look(COLOURS[1], "X")


def biases(findings: LossFindings) -> Figure:
    legend: dict[str, Artist] = {
        "Held-out rows, with a 95% interval": Line2D([], [], **MEASURED.points),
        "Search rows": Line2D([], [], **SEARCHED.points),
    }
    names = [f"Cluster {cluster.number} ({cluster.rows:,} rows)" for cluster in findings.clusters]
    figure, axes = _ladder(names, f"Bias in the {findings.measure} (positive is worse)", legend)
    for place, cluster in enumerate(findings.clusters):
        _mark(axes, place, cluster.held_out.bias, cluster.interval, MEASURED)
        _mark(axes, place + 0.25, cluster.search.bias, None, SEARCHED)
    return figure


def differences(findings: LossFindings) -> Figure:
    gaps = findings.features[:MOST_FEATURES]
    names = [wrapped(trait(gap)[:130]) for gap in gaps]
    figure, axes = _ladder(names, "Cluster 0 minus the rest, in standard deviations, with a 95% interval", {})
    for place, gap in enumerate(gaps):
        _mark(axes, place, gap.difference, gap.interval, MEASURED)
    return figure


def _ladder(names: list[str], label: str, legend: dict[str, Artist]) -> tuple[Figure, Axes]:
    width, height = text_size(names)
    figure, (axes,) = panels(height=max(0.8, len(names) * (height + 0.12)), left=width + 0.15, legend=legend)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.grid(axis="x")
    return figure, axes


def _mark(
    axes: Axes, place: float, value: float | None, interval: tuple[float, float] | None, look: Look
) -> None:
    if interval:
        axes.plot(interval, [place, place], color=look.colour)
    if value is not None:
        axes.plot(value, place, **look.points)
