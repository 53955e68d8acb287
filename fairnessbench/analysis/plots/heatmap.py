"""A table of numbers, coloured, with a row for each entrant."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairnessbench.analysis.plots.chart import Looks, present
from fairnessbench.analysis.plots.marks import entrant_rows, signed
from fairnessbench.html.plot_style import (
    DIVERGING,
    GREY,
    INK,
    MARGIN,
    SEQUENTIAL,
    WIDTH,
    text_size,
    wrapped,
)

LEAST_CELL, MOST_CELL = 0.46, 1.2  # inches


def heatmap(
    values: pd.DataFrame,
    looks: Looks,
    label: str,
    note: str,
    *,
    limit: float | None = None,
    form: str = ".0%",
    starred: pd.DataFrame | None = None,
) -> Figure:
    """Shares from 0 to 1 or, with a `limit`, values on either side of 0."""
    looks = present(looks, values.index)
    cells = values.loc[list(looks)].to_numpy(float)
    stars = np.zeros(cells.shape, bool) if starred is None else starred.loc[list(looks)].to_numpy()
    headings, count = [wrapped(str(column), 24) for column in values.columns], len(values.columns)

    taken = text_size(map(wrapped, looks))[0] + 0.2 + 2 * MARGIN
    cell = float(np.clip((WIDTH - taken) / count, LEAST_CELL, MOST_CELL))
    width = max(WIDTH, taken + cell * count)
    heading_width, heading_height = text_size(headings)
    upright = heading_width > cell - 0.04
    figure, axes = entrant_rows(
        list(looks),
        width=width,
        right=width - taken - cell * count + 0.05,
        above=(heading_width if upright else heading_height) + 0.3,
        below=0.08,
        note=note,
    )
    figure.suptitle(label, x=MARGIN / width, y=1 - MARGIN / figure.get_figheight(), ha="left", size=9)
    mesh = axes.pcolormesh(
        np.arange(count + 1) - 0.5,
        np.arange(len(looks) + 1) - 0.5,
        np.ma.masked_invalid(cells),
        cmap=DIVERGING if limit else SEQUENTIAL,
        vmin=-limit if limit else 0,
        vmax=limit or 1,
        edgecolors="white",
        linewidth=1,
    )
    brightness = mesh.to_rgba(cells)[..., :3] @ [0.299, 0.587, 0.114]
    for (row, column), value in np.ndenumerate(cells):
        text, colour = "n/a", GREY
        if not np.isnan(value):
            text = signed(value, form) + "*" * int(stars[row, column])
            colour = "white" if brightness[row, column] < 0.5 else INK
        axes.text(column, row, text, color=colour, ha="center", va="center", size=7.5)
    for row, look in enumerate(looks.values()):
        axes.plot(-0.5 - 0.09 / cell, row, clip_on=False, scalex=False, scaley=False, **look.points)
    axes.set_xticks(range(count), headings, rotation=90 * upright)
    axes.set_xlim(-0.5, count - 0.5)
    axes.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    axes.tick_params(axis="y", pad=13)
    axes.spines["bottom"].set_visible(False)
    return figure
