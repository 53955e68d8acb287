"""Ways to draw entrants that several plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairnessbench.analysis.plots.chart import Looks
from fairnessbench.files.plot_style import GREY, INK, panels, text_size, wrapped

CROWD = 300  # points in one panel; more are drawn small, and as pixels in a PDF
STARTER: dict[str, Any] = {
    "marker": "*",
    "linestyle": "none",
    "color": INK,
    "markerfacecolor": "white",
    "markeredgewidth": 0.7,
    "markersize": 9,
}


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


def entrant_rows(names: Sequence[str], row_height: float = 0.24, **layout: Any) -> tuple[Figure, Axes]:
    """One axes, in which y = 0, 1, ... are the names from the top down."""
    labels = [wrapped(name) for name in names]
    label_width, label_height = text_size(labels)
    height = max(len(names) * max(row_height, label_height + 0.06), 0.45)
    figure, (axes,) = panels(height=height, left=label_width + 0.1, **layout)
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
    for i, (name, look) in enumerate(looks.items()):
        if name not in heights:
            continue
        known = heights[name].notna().to_numpy()
        x = np.flatnonzero(known) + (i - (len(looks) - 1) / 2) * width
        tops, starts, ends = heights[name].to_numpy()[known], x - 0.42 * width, x + 0.42 * width
        corners = [[(a, 0), (a, y), (b, y), (b, 0)] for a, b, y in zip(starts, ends, tops, strict=True)]
        axes.add_collection(PolyCollection(corners, facecolors=look.colour, alpha=0.55, linewidths=0))
        axes.plot(x, tops, label=name, markersize=4.5, clip_on=False, zorder=3, **look.points)
        if ticks is not None:
            axes.hlines(ticks[name].to_numpy()[known], x - width / 2, x + width / 2, GREY, linewidth=1)
    axes.set_xticks(range(len(heights)), list(heights.index))
    axes.set_xlim(-0.5, len(heights) - 0.5)
    axes.tick_params(axis="x", length=0)
    axes.locator_params(axis="y", nbins=4)
    axes.grid(axis="y")
