from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairnessbench.cli import options
from fairnessbench.cli.output import print_json, print_table


def report(
    run_folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None, Option(help="Where to write. The default is report/ in the first DIR.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Turn run folders into a leaderboard, tables, plots and a page."""
    from fairnessbench.analysis.report import write_report
    from fairnessbench.analysis.results import leaderboard, load_results

    results = load_results(run_folders)
    page = write_report(results, out or run_folders[0] / "report").resolve()
    board = leaderboard(results).to_dict("records")
    if as_json:
        print_json({"report": page, "leaderboard": board})
    else:
        print_table(board)
        print(f"\nReport: {page}")
