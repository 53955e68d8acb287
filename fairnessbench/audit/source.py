"""What a report is about: the file, the model, and the notes that came up while reading and measuring."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from pydantic import Field

from fairnessbench.audit.base import Record
from fairnessbench.audit.document import Section


class Source(Record):
    file: str
    model: str | None = None
    case: str | None = Field(default=None, description="What the classifier decides, and for whom.")
    notes: list[str] = Field(default=[], description="As the terminal or the page showed them.")


def source_sections(source: Source | None) -> list[Section]:
    """The terminal has shown the notes as they came."""
    if not source:
        return []
    named = f"The file is {source.file}. The model is {source.model or 'not named'}."
    return [Section("File and model", [named, *(f"Note: {note}" for note in source.notes)], page_only=True)]


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """The list is filled when the block ends."""
    notes: list[str] = []
    handler, log = BufferingHandler(sys.maxsize), logging.getLogger("fairnessbench")
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield notes
    finally:
        log.removeHandler(handler)
        notes += dict.fromkeys(record.getMessage() for record in handler.buffer)
