"""What keeps two runs in one folder from repeating or mixing each other's work."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairnessbench.errors import InputError
from fairnessbench.files.records import Entrant, Settings
from fairnessbench.files.run_folder import EpisodeFolder, drop_drafts, read_record, write_record


@contextmanager
def claim(folder: Path, *, wait: bool = False) -> Iterator[bool]:
    """Whether this runner holds the folder. The kernel, or the NFS server, frees it when a runner dies."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held


def register(entrant: Entrant, log_dir: Path) -> None:
    """Record the settings that an entrant's folder is begun with."""
    with claim(log_dir / entrant.name, wait=True):
        refuse_other_settings(entrant, log_dir)
        drop_drafts(log_dir / entrant.name)
        write_record(log_dir / entrant.name / "entrant.json", entrant)


def refuse_other_settings(entrant: Entrant, log_dir: Path) -> None:
    path = log_dir / entrant.name / "entrant.json"
    if not path.exists():
        return
    before, now = _identity(read_record(path, Entrant)), _identity(entrant)
    changes = [f"{key} was {before[key]}, now {now[key]}" for key in now if now[key] != before[key]]
    if changes and not _failed_before_any_reply(path.parent):
        raise InputError(
            f"{path.parent} was begun with other settings: {'; '.join(changes)}. "
            "Use the old settings, or another --name or --log-dir."
        )


def _failed_before_any_reply(entrant_folder: Path) -> bool:
    """Then there is nothing to mix with, and a mistyped URL or name can simply be corrected."""
    episodes = [EpisodeFolder(path) for path in entrant_folder.glob("*/*/")]
    results = (episode.read_result() if episode.result.exists() else None for episode in episodes)
    return bool(episodes) and all(
        each and each.status == "error" and not each.usage.requests for each in results
    )


def _identity(entrant: Entrant) -> dict[str, object]:
    """A file counts by its content, wherever it lies."""
    kind = entrant.model.partition(":")[0]
    model = kind if kind in ("script", "replay") else entrant.model
    settings = dict(Settings()) | entrant.settings.differences()
    return {"the model": model, "the file's digest": entrant.source_digest, **settings}
