"""The agent's changes, as a patch for `git apply`."""

import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

Files = Mapping[str, bytes]


def patch_between(before: Files, after: Files) -> bytes:
    """It has no git headers, so it also applies in a folder below a repository's root."""
    kept = _without_scratch_files(before, after)
    lines = (
        line for name in sorted({*before, *kept}) for line in _diff(name, before.get(name), kept.get(name))
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def _without_scratch_files(before: Files, after: Files) -> Files:
    """A new file belongs to the change only if the rest names it."""
    kept = {name: content for name, content in after.items() if name in before}

    def is_named(name: str) -> bool:
        path = PurePosixPath(name)
        word = re.escape(path.parent.name if path.stem == "__init__" else path.stem).encode()
        naming = rb"(?m)^.*\bimport\b.*\b%s\b|^\s*from\b.*\b%s\b|^\s*%s,?\s*$|['\"./]%s(\.py)?['\"]" % (
            (word,) * 4
        )
        return any(re.search(naming, content) for content in kept.values())

    while added := [name for name in after if name not in kept and is_named(name)]:
        kept |= {name: after[name] or b"\n" for name in added}  # a patch cannot make an empty file
    return kept


def _diff(name: str, old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    old_name, new_name = (
        b"/dev/null" if content is None else f"{side}/{name}{chr(9) * (' ' in name)}".encode()
        for side, content in (("a", old), ("b", new))
    )
    old_lines, new_lines = (re.findall(rb"[^\n]*\n|[^\n]+", content or b"") for content in (old, new))
    return difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, old_name, new_name)
