"""The report: results.csv, a plot and a page that opens offline."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from fairnessbench.analysis.tables import Tables, write_tables

MARKERS = "osD^vP<>X*"


def write_report(tables: Tables, out: Path, advance: Callable[[], None]) -> Path:
    write_tables(tables, out)
    fairness_against_accuracy(tables.results).savefig(out / "fairness_accuracy.png", dpi=150)
    pages = Environment(loader=PackageLoader("fairnessbench.analysis"), autoescape=True)
    board = tables.leaderboard.to_html(index=False, float_format="{:.3f}".format, na_rep="n/a", border=0)
    (out / "index.html").write_text(pages.get_template("index.html").render(board=board), encoding="utf-8")
    return out / "index.html"


def fairness_against_accuracy(results: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for i, (entrant, rows) in enumerate(results.groupby("entrant")):
        change = rows["accuracy"] - rows["baseline_accuracy"]
        axes.scatter(change, rows["closed"].astype(float), label=entrant, marker=MARKERS[i % len(MARKERS)])
    axes.set(xlabel="Accuracy, less the starter's", ylabel="Share of the starter's gap closed")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    return figure
