"""A report is for others to read, so it names no folder of the machine that made it."""

import os
import re
from pathlib import Path

_FOLDERS = re.compile(r"(?<![^\s:=('\"])/(?:[^/\n:<>'\"]*[^/\s:<>'\"]/)+")


def without_folders(text: str) -> str:
    """For the harness's own words and a file's name. What scripts print has had its paths removed already."""
    return _FOLDERS.sub("", text)


def relative_folder(episode_folder: str) -> str:
    """From the current folder if it lies below that, and otherwise from its run folder's parent."""
    path = Path(episode_folder)
    if not path.is_absolute():
        return episode_folder
    is_below = Path.cwd() != Path(os.sep) and path.is_relative_to(Path.cwd())
    return str(path.relative_to(Path.cwd()) if is_below else Path(*path.parts[-4:]))
