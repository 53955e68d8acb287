"""Tools that read and change files."""

import difflib
import os
import re
from pathlib import PurePath

from pydantic import Field

from fairnessbench.agents.tools.base import MAX_OBSERVATION, Context, Tool, ToolError
from fairnessbench.text import shorten

TABLE_PREVIEW_LINES = 6
LINE_END = re.compile(r"\r\n|\r(?!\n)|\n")


class ListFiles(Tool):
    """List the files, with their sizes."""

    name = "list_files"
    path: str = "."

    def run(self, context: Context) -> str:
        workspace = context.environment.workspace
        folder = os.path.normpath(self.path)
        if not any(PurePath(name).is_relative_to(folder) for name in workspace.mounted):
            folder = workspace.name_of(self.path)
        sizes = {name: f"{stat.st_size:,} bytes" for name, stat in workspace.files().items()}
        sizes |= {
            name: f"{path.stat().st_size:,} bytes, read-only" for name, path in workspace.mounted.items()
        }
        lines = [
            f"{name} ({size})"
            for name, size in sorted(sizes.items())
            if PurePath(name).is_relative_to(folder)
        ]
        return "\n".join(lines) or f"There are no files in {self.path}."


class ReadFile(Tool):
    """Show a file, or a range of its lines (from 1)."""

    name = "read_file"
    path: str
    start_line: int = Field(default=1, ge=0)
    end_line: int | None = None

    def run(self, context: Context) -> str:
        lines = LINE_END.sub("\n", context.environment.text_of(self.path)).removesuffix("\n").split("\n")
        start = max(self.start_line, 1)
        usual_end = start + TABLE_PREVIEW_LINES - 1 if self.path.endswith(".csv") else len(lines)
        end = min(self.end_line or usual_end, len(lines))
        if start > end:
            raise ToolError(f"That range is empty. {self.path} has lines 1 to {len(lines)}.")
        room = MAX_OBSERVATION - 500
        shown = [shorten(lines[start - 1], room)]
        for line in lines[start:end]:
            if (room := room - len(shown[-1]) - 1) < len(line):
                break
            shown.append(line)
        return f"{self.path}, lines {start} to {start + len(shown) - 1} of {len(lines)}:\n" + "\n".join(shown)


class WriteFile(Tool):
    """Create a file, or replace all of its content."""

    name = "write_file"
    path: str
    content: str

    def run(self, context: Context) -> str:
        context.environment.save(self.path, self.content.encode(errors="replace"))
        return f"Wrote {self.path}."


class CopyFile(Tool):
    """Copy a file."""

    name = "copy_file"
    source: str
    destination: str

    def run(self, context: Context) -> str:
        context.environment.save(self.destination, context.environment.workspace.read(self.source))
        return f"Copied {self.source} to {self.destination}."


class EditFile(Tool):
    """Replace old_text, which must occur exactly once in the file, by new_text."""

    name = "edit_file"
    path: str
    old_text: str = Field(min_length=1)
    new_text: str

    def run(self, context: Context) -> str:
        # A model cannot see line ends, or bytes that are not UTF-8, so the file keeps its own.
        stored = context.environment.workspace.read(self.path).decode(errors="surrogateescape")
        line_end = first[0] if (first := LINE_END.search(stored)) else "\n"
        text, old, new = (LINE_END.sub("\n", each) for each in (stored, self.old_text, self.new_text))
        matches = text.count(old)
        if matches > 1:
            raise ToolError(f"old_text occurs {matches} times in {self.path}. Add the lines around it.")
        if matches == 0:
            first_line = old.strip().partition("\n")[0][:200]
            nearest = difflib.get_close_matches(first_line, text.split("\n", 2000)[:2000], n=1)
            hint = f" The nearest line is:\n{nearest[0]}" if nearest else ""
            raise ToolError(
                f"old_text does not occur in {self.path}, so nothing changed. "
                f"Use read_file, and copy the text exactly.{hint}"
            )
        context.environment.save(
            self.path, text.replace(old, new).replace("\n", line_end).encode(errors="surrogateescape")
        )
        return f"Edited {self.path}."


class UndoEdit(Tool):
    """Undo the last write, copy or edit of a file."""

    name = "undo_edit"
    path: str

    def run(self, context: Context) -> str:
        workspace = context.environment.workspace
        versions = context.environment.earlier_versions.get(workspace.name_of(self.path))
        if not versions:
            raise ToolError(f"There is no change of {self.path} to undo.")
        if (before := versions.pop()) is None:
            workspace.remove(self.path)
            return f"Removed {self.path}, which the last change had created."
        workspace.write(self.path, before)
        return f"Restored the previous {self.path}."
