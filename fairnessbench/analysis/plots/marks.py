"""Ways to draw entrants that several plots share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairnessbench.analysis.plots.chart import Looks
from fairnessbench.html.plot_style import GREY, INK, LINE, panels, text_size, wrapped

ROW = 0.24  # inches
CROWD = 300  # points in one panel; more are drawn small, and as pixels in a PDF
STARTER: dict[str, Any] = {
    "marker": "*",
    "linestyle": "none",
    "color": INK,
    "markerfacecolor": "white",
    "markeredgewidth": 0.7,
    "markersize": 9,
}


def restyled(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return style | changes


def legend_of(looks: Looks) -> dict[str, Artist]:
    return {name: Line2D([], [], markersize=6, **look.points) for name, look in looks.items()}


def signed(value: float, form: str = ".2f") -> str:
    """With a true minus sign, and never a negative zero."""
    sign, rest = ("+", form[1:]) if form.startswith("+") else ("", form)
    return format(value, f"{sign}z{rest}").replace("-", "\N{MINUS SIGN}")


def scatter(axes: Axes, rows: pd.DataFrame, x: str, y: str, looks: Looks, alpha: float = 0.75) -> None:
    crowded = len(rows) > CROWD
    entrants, points = rows["entrant"].to_numpy(), rows[[x, y]].to_numpy(float)
    for name, look in reversed(list(looks.items())):  # the leaders lie on top
        if len(own := points[entrants == name]):
            size = 3 if crowded else 5
            axes.plot(*own.T, label=name, alpha=alpha, markersize=size, rasterized=crowded, **look.points)


def entrant_rows(names: Sequence[str], **layout: Any) -> tuple[Figure, Axes]:
    """One axes, in which y = 0, 1, ... are the names from the top down."""
    labels = [wrapped(name) for name in names]
    lines = [1, *(label.count("\n") + 1 for label in labels), 1]
    pitch = max(ROW, LINE * max(map(sum, pairwise(lines))) / 2 + 0.06)  # neighbours' names must not touch
    height = max(len(names) * pitch, max(lines) * LINE, 0.4)
    figure, (axes,) = panels(height=height, left=text_size(labels)[0] + 0.15, **layout)
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure, axes


def beside(axes: Axes, row: int, text: str) -> None:
    axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center")


def grouped_bars(axes: Axes, heights: pd.DataFrame, looks: Looks, ticks: pd.DataFrame | None = None) -> None:
    """A group for each row and a bar for each entrant, topped by its marker so that 0 differs from no value."""
    width = min(0.8 / len(looks), 0.08 * len(heights))
    tops = heights.reindex(columns=list(looks)).to_numpy(float)
    places = np.arange(len(heights))[:, None] + (np.arange(len(looks)) - (len(looks) - 1) / 2) * width
    known = ~np.isnan(tops)
    for (name, look), x, y, own in zip(looks.items(), places.T, tops.T, known.T, strict=True):
        if own.any():
            axes.plot(x[own], y[own], label=name, markersize=4.5, clip_on=False, zorder=3, **look.points)
    # One collection draws many times faster than as many rectangles.
    x, y = places[known], tops[known]
    corners = np.stack(
        [x[:, None] + width * np.array([-0.42, -0.42, 0.42, 0.42]), np.outer(y, [0, 1, 1, 0])], -1
    )
    colours = np.array([look.colour for look in looks.values()])[known.nonzero()[1]]
    axes.add_collection(PolyCollection(list(corners), facecolors=list(colours), alpha=0.55, linewidths=0))
    if ticks is not None:
        levels = ticks.reindex(columns=list(looks)).to_numpy(float)[known]
        axes.hlines(levels, x - width / 2, x + width / 2, GREY, linewidth=1)
    axes.set_xticks(range(len(heights)), list(heights.index))
    axes.set_xlim(-0.5, len(heights) - 0.5)
    axes.tick_params(axis="x", length=0)
    axes.locator_params(axis="y", nbins=4)
    axes.grid(axis="y")
