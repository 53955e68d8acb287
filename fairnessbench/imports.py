"""Users' own Python objects, named as `module:name`."""

import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any

from fairnessbench.errors import InputError


def import_named(name: str) -> Any:
    """The current folder is searched too, as `python -m` would."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")) or module.endswith(".py"):
        raise InputError(f"Write {name!r} as module:name, such as mine:Name for Name in mine.py.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {name}: {type(error).__name__}: {error}") from error


def describe_failure(error: BaseException) -> str:
    """One line in place of a traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}: {error}"
