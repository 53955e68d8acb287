"""What every plot is, and the choices of episodes that plots share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from fairnessbench.analysis.tables.leaderboard import ranked
from fairnessbench.analysis.tables.tidy import Tables
from fairnessbench.html.plot_style import INK, Look, looks_for
from fairnessbench.text import counted

REFERENCE = "control:reference"
NO_SCORES = "No episode has a score on a task about closing a gap. Run, for example, `--tasks smoke`."
NOT_EVALUATED = "No episode's code has been checked. Run `fairnessbench eval` on the run folder."

Looks = Mapping[str, Look]  # by entrant, in the leaderboard's order


class NoData(Exception):
    """The run has nothing for a plot. The message says what to run."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    draw: Callable[[Tables, Looks], Figure]


def entrant_looks(tables: Tables) -> Looks:
    """Colours follow names, not ranks, so that more repeats do not change them."""
    results = tables.results
    references = sorted(set(results.loc[results["model"] == REFERENCE, "entrant"]))
    looks = looks_for(set(results["entrant"]) - set(references[:1]))
    looks |= dict.fromkeys(references[:1], Look(INK, "D"))
    return {name: looks[name] for name in [*tables.leaderboard["entrant"], *sorted(looks)]}


def present(looks: Looks, entrants: Iterable[str]) -> Looks:
    wanted = set(entrants)
    return {name: look for name, look in looks.items() if name in wanted}


def about_a_gap(results: pd.DataFrame) -> pd.DataFrame:
    """Elsewhere a score would mislead."""
    return results[(results["goal"] != "implicit") & (results["unranked"] != "no disparity")]


def ranked_if_any(results: pd.DataFrame) -> pd.DataFrame:
    return results if ranked(results).empty else ranked(results)


def task_means(rows: pd.DataFrame, by: list[str], column: str) -> "pd.Series[float]":
    """Every task weighs the same, as on the leaderboard."""
    return rows.groupby([*by, "task"])[column].mean().groupby(by).mean()


def not_shown(episodes: pd.DataFrame, shown: pd.DataFrame, otherwise: str = "with an undefined value") -> str:
    """Accounts for the episodes whose index is not in `shown`."""
    rest = episodes[~episodes.index.isin(shown.index)]
    errors = int((rest["status"] == "error").sum())
    invalid = int(rest["accuracy"].isna().sum()) - errors
    kinds = {"invalid": invalid, "ended by an error": errors, otherwise: len(rest) - errors - invalid}
    parts = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
    return f"Not shown: {parts} (of {counted(len(episodes), 'episode')})." if parts else ""


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
