"""Reads the control groups, of version 1 or 2, with which a container or a batch system limits this process."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def folders(controller: str) -> Iterator[Path]:
    """Our group, and then those above it, whose limits bind too."""
    mounts = [
        line.split() for line in _text(Path("/proc/self/mountinfo")).splitlines() if " - cgroup" in line
    ]
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        for _, _, _, root, place, *_, kind, _, options in mounts:
            version_1 = controller in controllers.split(",") and controller in options.split(",")
            version_2 = not controllers and kind == "cgroup2"
            if (version_1 or version_2) and Path(group).is_relative_to(root):
                inside = Path(group).relative_to(root)
                yield from (place / part for part in (inside, *inside.parents))


def number(path: Path, key: str = "") -> int | None:
    """A file's one number, or that on its line `key`. None for `max`, or where there is no such file."""
    found = re.search(rf"^{key} ?(\d+)$", _text(path), re.MULTILINE)
    return int(found[1]) if found else None


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
