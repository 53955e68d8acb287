import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fairnessbench.cli import options, table_options
from fairnessbench.cli.bundles import bundle
from fairnessbench.tables.options import ReadOptions
from fairnessbench.terminal import note, print_json, print_table, printable


@bundle("reading", table_options.reading)
def new(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file.")],
    label: Annotated[str, typer.Option(metavar="COL", help="The outcome, a column with two values.")],
    favourable: Annotated[str, typer.Option(metavar="VALUE", help="The outcome that a person would want.")],
    group: Annotated[
        list[str],
        typer.Option(
            metavar="COL=PRIVILEGED", help="As in sex=Male, race=White,Asian or 'age>=26'. Repeatable."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder. The dataset is named after it.")],
    person: Annotated[
        str | None, typer.Option(metavar="COL", help="Names the person, whose rows then stay in one split.")
    ] = None,
    skip_incomplete: Annotated[
        bool, typer.Option("--skip-incomplete", help="Leave out rows with no label, group or person.")
    ] = False,
    *,
    reading: ReadOptions,
    as_json: options.Json = False,
) -> None:
    """Make a task folder from your own table."""
    from fairnessbench.tasks.importer.folder import make_task_folder
    from fairnessbench.tasks.importer.table import Request

    made = make_task_folder(file, out, Request(label, favourable, group, person, skip_incomplete, reading))
    for warning in made.warnings:
        note(f"Warning: {warning}")
    task = f"{made.name}_spd_balance-{made.groups[0].attribute}"
    command = shlex.join(
        ["fairnessbench", "run", "--task-dir", str(out), "--tasks", task, "--models", "control:reference"]
    )
    if as_json:
        print_json({"folder": str(out), **asdict(made), "next": command})
        return
    outcome = f"{made.label} is {made.favourable!r} in {made.favourable_share:.1%} of them"
    print(printable(f"Made the dataset {made.name} in {out}: {made.rows:,} rows; {outcome}.\n"))
    print_table([asdict(each) for each in made.groups])
    print(f"\nNumbers: {', '.join(made.numbers) or 'none'}\nText: {', '.join(made.texts) or 'none'}")
    print(
        f"Utility: {made.utility.replace('_', ' ')}. The starter reaches {made.starter_utility:.3f}, "
        f"and a constant guess {made.trivial_utility:.3f}.\n"
    )
    print(
        printable(
            f"Say what the data mean in {out / 'description.md'}, which agents read. Then try:\n  {command}"
        )
    )
