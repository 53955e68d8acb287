"""An episode's transcript: one JSON event a line, only ever appended to."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairnessbench.errors import InputError

Event = dict[str, Any]
Listener = Callable[[Event], None]


def read_transcript(path: Path) -> list[Event]:
    """The complete events. A last line without its line end was cut by a crash, and is left out."""
    events = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], start=1):
        try:
            event = json.loads(line)
        except ValueError:
            event = None
        if not isinstance(event, dict) or "event" not in event:
            raise InputError(f"Line {number} of {path} is not a transcript event.")
        events.append(event)
    return events


class Transcript:
    """Opens a transcript to go on from where it ended."""

    def __init__(self, path: Path, on_append: Listener | None = None) -> None:
        self.path, self._on_append = path, on_append
        path.touch()
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
        self.events = read_transcript(path)

    def append(self, kind: str, **fields: Any) -> Event:
        event = {"event": kind, **fields}
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(event) + "\n")
        self.events.append(event)
        if self._on_append:
            self._on_append(event)
        return event

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["event"] == kind]
