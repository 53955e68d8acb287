"""The agent's changes, as a patch for `git apply`."""

import difflib
import re
from collections.abc import Iterator, Mapping

from fairnessbench.tasks.starter import used_by

Files = Mapping[str, bytes]


def patch_between(before: Files, after: Files) -> bytes:
    """It has no git headers, so it also applies in a folder below a repository's root."""
    # A patch cannot make an empty file.
    after = {name: content if name in before else content or b"\n" for name, content in after.items()}
    lines = (
        line for name in sorted({*before, *after}) for line in _diff(name, before.get(name), after.get(name))
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def without_scratch_files(before: Files, after: Files) -> dict[str, bytes]:
    """A new file belongs to the change only if the rest imports or names it."""
    kept = [name for name in after if name in before]
    for name in kept:  # which grows
        kept += used_by(name, after[name], after.keys() - set(kept))
    return {name: after[name] for name in kept}


def _diff(name: str, old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    old_name, new_name = (
        b"/dev/null" if content is None else f"{side}/{name}{chr(9) * (' ' in name)}".encode()
        for side, content in (("a", old), ("b", new))
    )
    old_lines, new_lines = (re.findall(rb"[^\n]*\n|[^\n]+", content or b"") for content in (old, new))
    return difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, old_name, new_name)
