"""`python -m fairnessbench.analysis.explode_results DIR... [--out DIR]`: a report's tables, without its plots."""

import argparse
from pathlib import Path

from fairnessbench.analysis.tables.tidy import load_tables, write_tables
from fairnessbench.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the tidy CSV tables of one or more run folders.")
    parser.add_argument("run_folders", metavar="DIR", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, help="the default is report/ in the first DIR")
    arguments = parser.parse_args()
    try:
        written = write_tables(
            load_tables(arguments.run_folders), arguments.out or arguments.run_folders[0] / "report"
        )
    except (InputError, OSError) as error:
        parser.exit(2, f"Error: {error}\n")
    print(*written, sep="\n")


if __name__ == "__main__":
    main()
