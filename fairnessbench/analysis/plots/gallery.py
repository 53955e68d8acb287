"""Every plot of a report, written as PNG and PDF."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from fairnessbench.analysis.tables import Tables


@dataclass(frozen=True)
class Plot:
    name: str  # of its files, plots/<name>.png and plots/<name>.pdf
    title: str
    caption: str
    missing: str | None = None  # why there are no files, and what to run to get them


def write_plots(tables: Tables, out: Path) -> list[Plot]:
    board = tables.leaderboard.dropna(subset="score")
    (out / "plots").mkdir(parents=True, exist_ok=True)
    figure = Figure(layout="constrained")
    figure.subplots().barh(board["entrant"], board["score"])
    for kind in ("png", "pdf"):
        figure.savefig(out / "plots" / f"leaderboard.{kind}")
    return [Plot("leaderboard", "Leaderboard", "Mean score over the tasks that can rank models.")]
