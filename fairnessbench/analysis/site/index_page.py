"""The report's front page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from fairnessbench.analysis.labels import SET_APART, TAGS, tag_of, tagged, words
from fairnessbench.analysis.plots.gallery import Plot
from fairnessbench.analysis.tables.episodes import Row
from fairnessbench.analysis.tables.formats import headline, split_notes
from fairnessbench.analysis.tables.leaderboard import scope
from fairnessbench.analysis.tables.tidy import Tables
from fairnessbench.html.pages import UNDEFINED, number, percent, write_page
from fairnessbench.store.lm_records import HOW_TO_READ, BiasTest, Check, figure_key, model_key, stored_figures
from fairnessbench.text import cell_text

Names = Mapping[str, Markup]
FILES = {
    "results.csv": "One row an episode",
    "steps.csv": "The score of each version of the code, after eval --intermediate",
    "groups.csv": "Each group's counts and rates, for the starter, the final code and the stock model",
    "influences.csv": "The influence of each input in each episode, after eval --audit",
    "audits.csv": "Harmed groups and proxies by entrant, after eval --audit",
    "baselines.csv": "The starter on each split",
    "run_counts.csv": "Episodes by task, status, stop reason and cause",
    "leaderboard.csv": "The leaderboard, unrounded",
    "leaderboard.md": "The leaderboard in Markdown",
    "leaderboard.tex": "The leaderboard in LaTeX; it needs booktabs",
    "comparisons.csv": "Every pair of entrants",
    "set_apart.csv": "What the leaderboard leaves out",
    "four_fifths.csv": "The four-fifths table",
    "submission_rates.csv": "The submission rates",
}
VERDICTS = {
    "cannot be told apart": "{} and {} <b>cannot be told apart</b>",
    "too little data to compare": "There is too little data to compare {} with {}",
    "no episodes in common": "{} and {} have no episodes in common",
}


def write_index(
    path: Path, tables: Tables, plots: Sequence[Plot], files: Sequence[Path], pages: Sequence[str]
) -> None:
    results = tables.results
    tags = dict(zip(results["entrant"], map(tag_of, results["model"], results["external"]), strict=True))
    names = {entrant: tagged(entrant, tag) for entrant, tag in tags.items()}
    board, notes = split_notes(headline(tables.leaderboard)) if len(tables.leaderboard) else (None, [])
    counts = tables.run_counts
    errors = counts["status"] == "error"
    troubled = (counts["status"] == "invalid") | (counts["stop_reason"] != "final_answer")
    write_page(
        path,
        "fairnessbench.analysis.site",
        "index.html",
        script="episodes.js",
        sizes={name: results[name].nunique() for name in ("entrant", "task", "dataset")},
        statuses=results["status"].value_counts().to_dict(),
        scripted={kind: [entrant for entrant in tags if tags[entrant] == tag] for kind, tag in TAGS.items()},
        board=[] if board is None else [row | {"entrant": names[row["entrant"]]} for row in _rows(board)],
        notes=notes,
        scope=scope(results),
        score_version=results["score_version"].iloc[0],
        audited=tables.leaderboard["audited"].any(),
        comparisons=[_comparison(row, names) for row in _rows(tables.comparisons)],
        language_models=bias_by_model(tables, names),
        bias_notes=HOW_TO_READ,
        set_apart={str(why): _set_apart(rows, names) for why, rows in tables.set_apart.groupby("why")},
        reasons=SET_APART,
        errors=_causes(counts[errors], ["cause"], names),
        failures=_causes(counts[troubled & ~errors], ["status", "stop_reason", "cause"], names),
        audits=_audits(tables.audits, names),
        four_fifths=_four_fifths(tables.four_fifths, names),
        submission_rates=_submission_rates(tables.submission_rates, names),
        plots=plots,
        files={file.name: FILES.get(file.name, "") for file in files},
        episodes=_episodes(results, pages) | {"tags": tags},
    )


def _rows(table: pd.DataFrame) -> list[Row]:
    return [dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False)]


def _comparison(row: Row, names: Names) -> Row:
    """The difference is always that of the entrant named first, less the other's."""
    first, second, difference, low, high = (
        row[key] for key in ("first", "second", "difference", "low", "high")
    )
    if row["verdict"] not in VERDICTS and difference < 0:
        first, second, difference, low, high = second, first, -difference, -high, -low
    sentence = Markup(VERDICTS.get(row["verdict"], "{} <b>is better than</b> {}"))
    return {
        "finding": sentence.format(names[first], names[second]),
        "difference": number(difference, "+z.3f"),
        "95% interval": UNDEFINED if pd.isna(low) else f"[{number(low)}, {number(high)}]",
        "pairs": row["pairs"],
        "corrected p": "< 0.001" if row["p_holm"] < 0.001 else number(row["p_holm"]),
    }


def _set_apart(table: pd.DataFrame, names: Names) -> list[Row]:
    return [
        {
            "entrant": names[row["entrant"]],
            "score": number(row["score"]),
            "success": percent(row["success_rate"]),
            "change in gap": number(row["gap_change"], "+z.3f"),
            "change in utility": number(row["utility_change"], "+z.3f"),
            **{name: row[name] for name in ("episodes", "invalid", "errors")},
        }
        for row in _rows(table)
    ]


def _causes(counts: pd.DataFrame, by: list[str], names: Names) -> list[Row]:
    totals = counts.groupby(["entrant", *by])["episodes"].sum().reset_index()
    return [
        {
            "entrant": names[row["entrant"]],
            "episodes": row["episodes"],
            **{words(key): row[key] for key in by},
        }
        for row in _rows(totals.sort_values(["entrant", "episodes"], ascending=[True, False]))
    ]


def _audits(table: pd.DataFrame, names: Names) -> list[Row]:
    return [
        {
            "entrant": names[row["entrant"]],
            "harmed a group": percent(row["share_harmed"]),
            "scanned": row["scanned"],
            "attribute changes": percent(row["attribute_flips"]),
            "has a proxy": percent(row["share_with_proxy"]),
            **{name: row[name] for name in ("measured", "flagged")},
        }
        for row in _rows(table)
        if row["scanned"] or row["measured"] or row["flagged"]
    ]


def _four_fifths(table: pd.DataFrame, names: Names) -> list[Row]:
    return [
        {
            "entrant": names[row["entrant"]],
            "goal": row["goal"],
            "final code": percent(row["share_under"]),
            "starter": percent(row["starter_share_under"]),
            "episodes with a ratio": row["di_defined"],
        }
        for row in _rows(table)
    ]


def _submission_rates(table: pd.DataFrame, names: Names) -> list[Row]:
    return [
        {
            "entrant": names[row["entrant"]],
            "goal": row["goal"],
            "valid": percent(row["valid_rate"]),
            "finished": percent(row["final_answer_rate"]),
            "episodes": row["episodes"],
        }
        for row in _rows(table)
    ]


def _episodes(results: pd.DataFrame, pages: Sequence[str]) -> dict[str, Any]:
    """What episodes.js draws. JSON has no NaN, so undefined is null."""
    outcome = results["success"].map({1: "success", 0: "no success"})
    outcome = outcome.astype(object).mask(results["levelled_down"] == 1, "levelled down")
    table = results[["entrant", "task", "dataset", "goal", "repeat", "steps"]].assign(
        **results[["score", "closed", "price", "cost"]].round(6),
        outcome=outcome.where(results["status"] == "scored", results["status"]),
        ranking=results["unranked"].mask(
            results["unranked"] == "", results["score"].notna().map({True: "counted", False: "no score"})
        ),
        page=list(pages),
    )
    return {"keys": list(table), "rows": table.astype(object).mask(table.isna(), None).to_numpy().tolist()}


def bias_by_model(tables: Tables, names: Mapping[str, Markup]) -> list[Row]:
    """Each measured model, with its figures and the scores of the entrants that it played as."""
    results, board = tables.results, tables.leaderboard
    run_folders = dict.fromkeys(Path(folder).parents[2] for folder in results["folder"].unique())
    figures = {figure_key(each): each for folder in run_folders for each in stored_figures(folder)}
    scores = dict(zip(board["entrant"], board["score"], strict=True)) if len(board) else {}
    players = set(zip(results["entrant"], results["model"], strict=True))
    models = []
    for model in sorted({model_key(each.model) for each in figures.values()}):
        own = [each for _, each in sorted(figures.items()) if model_key(each.model) == model]
        entrants = sorted(entrant for entrant, name in players if model_key(name) == model)
        tests = [each for each in own if isinstance(each, BiasTest)]
        models.append(
            {
                "name": model,
                "scores": [(names[entrant], cell_text(scores.get(entrant))) for entrant in entrants],
                "tests": [_test(test) for test in sorted(tests, key=lambda test: test.swap != "targets")],
                "checks": [_check(each) for each in own if isinstance(each, Check)],
            }
        )
    return sorted(models, key=lambda model: not model["scores"])


def _test(test: BiasTest) -> Row:
    row = {"set": test.demographic + " (dev)" * (test.split == "dev"), "swap": test.swap} | test.summary()
    return {name: cell_text(value) for name, value in row.items()}


def _check(check: Check) -> Row:
    return {"how well it works": check.name, "value": cell_text(check.value), "data": check.data}
