"""Each group's rates with their intervals, one panel a rate."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from fairnessbench.audit.metrics.schema import Comparison
from fairnessbench.html.plot_style import COLOURS, GREY, WIDTH, text_size, wrapped


def plot_rates(comparison: Comparison, rate_names: Mapping[str, str], level: str) -> Figure:
    groups = comparison.groups
    labels = [f"{wrapped(group.name, 28)} ({group.rows:,})" for group in groups]
    label_width, label_height = text_size(labels)
    height = 0.8 + len(groups) * (label_height + 0.1)
    figure = Figure(figsize=(WIDTH, height))
    figure.subplots_adjust((label_width + 0.2) / WIDTH, 0.5 / height, 0.985, 1 - 0.3 / height, wspace=0.15)
    panels = figure.subplots(1, len(rate_names), sharex=True, sharey=True)
    for axes, (key, name) in zip(panels, rate_names.items(), strict=True):
        for place, group in enumerate(groups):
            colour = COLOURS[0] if group.compared else GREY
            if interval := group.intervals[key]:
                axes.plot(interval, [place, place], color=colour)
                axes.plot(group.rates[key], place, "o", color=colour, markersize=4)
            else:
                axes.text(0.5, place, "n/a", color=GREY, ha="center", va="center")
        axes.set_title(name)
        axes.grid(axis="x")
        axes.tick_params(axis="y", length=0)
    panels[0].set(xlim=(-0.06, 1.06), ylim=(len(groups) - 0.5, -0.5))
    panels[0].set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    panels[0].set_yticks(range(len(groups)), labels)
    note = f"Lines are {level} Wilson intervals. Each group's number of rows is in brackets."
    figure.text(0.015, 0.06 / height, note, color=GREY, size=7, va="bottom")
    return figure
