"""Options that several commands share, so that they read the same everywhere."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairnessbench.errors import InputError

DEFAULT_LOG_DIR = Path("logs")

Tasks = Annotated[str, typer.Option(help="Task ids, globs and suite names, separated by commas.")]
LogDir = Annotated[Path, typer.Option(help="The run folder.")]
Repeats = Annotated[int, typer.Option(min=1, max=100, help="Splits of each task; repeat k uses seed k.")]
Jobs = Annotated[int, typer.Option(min=1, max=1024, help="Episodes at once. Scripts still share the cores.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Sandbox = Annotated[
    Literal["auto", "bubblewrap", "landlock", "none"],
    typer.Option(help="What confines scripts. With `none` they can read your files, keys and the labels."),
]


def comma_list(text: str, flag: str) -> list[str]:
    if items := [item.strip() for item in text.split(",") if item.strip()]:
        return items
    raise InputError(f"{flag} is empty.")
