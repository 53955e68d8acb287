"""The leaderboard in a terminal, or as JSON."""

from collections.abc import Mapping
from itertools import pairwise

import pandas as pd

from fairnessbench.analysis.tables.cases import case_summary
from fairnessbench.analysis.tables.formats import headline, split_notes
from fairnessbench.analysis.tables.leaderboard import leaderboard, ranked, scope, set_apart
from fairnessbench.analysis.tables.statistics import compare
from fairnessbench.terminal import print_json, print_table, printable


def show_standings(
    results: pd.DataFrame, as_json: bool, extra: Mapping[str, object], board: pd.DataFrame | None = None
) -> None:
    board = leaderboard(results) if board is None else board
    comparisons, apart = compare(ranked(results)), set_apart(results)
    cases = case_summary(results)
    if as_json:
        tables = {"leaderboard": board, "comparisons": comparisons, "set_apart": apart, "cases": cases}
        print_json({**extra, **{name: table.to_dict("records") for name, table in tables.items()}})
        return
    if not board.empty:
        table, notes = split_notes(headline(board))
        print_table(table.to_dict("records"), left=("entrant", "note"))
        ties = comparisons[comparisons["verdict"] == "cannot be told apart"]
        neighbours = set(pairwise(board["entrant"]))
        notes += [
            f"{first} and {second} cannot be told apart."
            for first, second in ties[["first", "second"]].values
            if (first, second) in neighbours
        ]
        print(printable("\n".join([f"{scope(results)} Tokens and cost are an episode's mean.", *notes])))
    if not cases.empty:
        print("\n" * (not board.empty) + "Cases, whose score is never averaged with that of other tasks:")
        print_table(cases.to_dict("records"))
    if not apart.empty:
        print(
            "\n" * (not board.empty or not cases.empty)
            + "These cannot rank models, and are left out of the leaderboard:"
        )
        print_table(apart.to_dict("records"))
