from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairnessbench.cli import options
from fairnessbench.terminal import note, progress


def report(
    run_folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None, Option(help="Where to write. The default is report/ in the first DIR.")
    ] = None,
    score: Annotated[
        int | None, Option(min=1, max=2, help="The version of the score. The default is the episodes' own.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Turn run folders into a leaderboard, tables, plots and a page."""
    from fairnessbench.analysis.report import write_report
    from fairnessbench.analysis.tables.tidy import load_tables
    from fairnessbench.cli.standings import show_standings

    note("Reading the results")
    tables = load_tables(run_folders, score)
    with progress("Writing the report", len(tables.results)) as advance:
        page = write_report(tables, out or run_folders[0] / "report", advance).resolve()
    show_standings(tables.results, as_json, {"report": page})
    if not as_json:
        print(f"\nReport: {page}")
