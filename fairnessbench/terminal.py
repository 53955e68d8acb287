"""Results go to stdout, and progress to stderr."""

import json
import logging
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from fairnessbench.text import cell_text

Row = Mapping[Any, Any]


def print_json(value: object) -> None:
    print(json.dumps(_without_nan(value), indent=1, default=str))


def print_table(rows: Sequence[Row], left: Sequence[str] | None = None) -> None:
    """Aligned plain text that never cuts a cell, so that it reads the same in a terminal, a pipe and a log."""
    columns = []
    for name in rows[0] if rows else ():
        cells = [printable(name.replace("_", " ")), *(printable(cell_text(row[name])) for row in rows)]
        is_text = name in left if left else any(isinstance(row[name], str) for row in rows)
        align = str.ljust if is_text else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def printable(text: str) -> str:
    """Without control characters, which would let a model's text command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int, *, quiet: bool = False) -> Iterator[Callable[[], None]]:
    """A bar in a terminal, with the package's log lines above it. Gives the function that advances it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        last_note = time.monotonic()

        def advance() -> None:
            nonlocal last_note
            bar.advance(task)
            if (
                bar.disable and not quiet and time.monotonic() - last_note > 10
            ):  # a log file gets a line now and then
                last_note = time.monotonic()
                note(f"{description}: {bar.tasks[0].completed:.0f} of {total}")

        yield advance


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def show_log() -> None:
    log = logging.getLogger("fairnessbench")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Notes()], False


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
