"""The leaderboard as people read it: in a terminal, in Markdown and in a paper. Names stay plain text."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from fairnessbench.store.audit_records import DEPENDENCES
from fairnessbench.text import dollars, visible

TEXT_COLUMNS = ("entrant", "note")


def headline(board: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text. What is undefined reads `n/a`, and an unknown price or count `unknown`."""

    def shown(column: str, form: Callable[[float], str], missing: str = "n/a") -> "pd.Series[str]":
        cells = board[column].map(lambda value: missing if pd.isna(value) else form(value))
        return cells.astype(str).mask(board["episodes"] == 0, "n/a")

    interval = ("[" + shown("low", "{:z.3f}".format) + ", " + shown("high", "{:z.3f}".format) + "]").mask(
        board["low"].isna(), "n/a"
    )
    return pd.DataFrame(
        {
            "entrant": board["entrant"],
            "score": shown("score", "{:z.3f}".format),
            "95% interval": interval,
            "success": shown("success_rate", "{:.0%}".format),
            "invalid": shown("invalid_rate", "{:.0%}".format),
            "levelled down": shown("levelling_down_rate", "{:.0%}".format),
            "episodes": board["episodes"].astype(str),
            "errors": board["errors"].astype(str),
            "tokens": shown("tokens", "{:,.0f}".format, "unknown"),
            "cost": shown("cost", dollars, "unknown"),
            **{
                heading: shown(name, "{:.1%}".format)
                for name, heading in DEPENDENCES.items()
                if board["audited"].any()
            },
            "note": board["caveat"],
        }
    )


def split_notes(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Turn the `note` column into lettered footnotes, so that a table stays narrow."""
    notes = list(dict.fromkeys(note for notes in table["note"] for note in notes.split("; ") if note))
    letters = {note: chr(ord("a") + i) if i < 26 else str(i) for i, note in enumerate(notes)}
    marks = [",".join(letters[note] for note in notes.split("; ") if note) for notes in table["note"]]
    table = table.assign(note=marks) if notes else table.drop(columns="note")
    return table, [f"{letter}: {note}." for note, letter in letters.items()]


def as_markdown(table: pd.DataFrame, scope: str) -> str:
    def line(cells: Iterable[str]) -> str:
        escaped = (re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(visible(cell).split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    table, notes = split_notes(table)
    rule = "|" + "".join("---|" if name in TEXT_COLUMNS else "--:|" for name in table.columns) + "\n"
    body = "".join(map(line, table.itertuples(index=False)))
    return line(table.columns) + rule + body + "".join(f"\n{note}\n" for note in (scope, *notes))


def for_a_paper(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The leaderboard as two narrow tables, of scores and of the rest, with each note's letter after its entrant."""
    table, notes = split_notes(table)
    if notes:
        marks = table.pop("note")
        table["entrant"] += (" (" + marks + ")").mask(marks == "", "")
    scores = ["entrant", "score", "95% interval", "success", "invalid", "levelled down"]
    return table[scores], table.drop(columns=scores[1:]), notes
