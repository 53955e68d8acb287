"""The report's table of language-model bias, from what `audit lm measure --log-dir` stored."""

from collections.abc import Mapping
from pathlib import Path

from markupsafe import Markup

from fairnessbench.analysis.episodes import Row
from fairnessbench.analysis.tables import Tables
from fairnessbench.files.lm_records import stored_bias_tests
from fairnessbench.files.text import cell_text


def bias_by_model(tables: Tables, names: Mapping[str, Markup]) -> list[Row]:
    """Each measured model, with its tests and the scores of the entrants that it played as."""
    results = tables.results
    run_folders = dict.fromkeys(Path(folder).parents[2] for folder in results["folder"].unique())
    tests = {
        (test.model, test.swap == "attributes", test.demographic, test.split): test
        for folder in run_folders
        for test in stored_bias_tests(folder)
    }
    board = tables.leaderboard
    scores = dict(zip(board["entrant"], board["score"], strict=True)) if len(board) else {}
    models: dict[str, Row] = {}
    for _, test in sorted(tests.items()):
        if test.model not in models:
            entrants = sorted(results.loc[results["model"] == test.model, "entrant"].unique())
            played = [(names[entrant], cell_text(scores.get(entrant))) for entrant in entrants]
            models[test.model] = {"name": test.model, "scores": played, "tests": []}
        row = {"set": test.demographic + " (dev)" * (test.split == "dev"), "swap": test.swap} | test.summary()
        models[test.model]["tests"].append({name: cell_text(value) for name, value in row.items()})
    return list(models.values())
