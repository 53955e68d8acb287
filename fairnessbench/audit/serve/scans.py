"""Uploads wait on disk, and are scanned one at a time, each in a process that gives its memory back."""

import asyncio
import json
import secrets
import shutil
import sys
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from starlette.exceptions import HTTPException

from fairnessbench.audit.serve.settings import Settings
from fairnessbench.store.run_folder import slug

MAX_UPLOAD_BYTES = 2**30
MAX_UNFINISHED = 4
MAX_FINISHED = 20
STALL_SECONDS = 60
TOO_LARGE = "This file is larger than 1 GB, which is the limit. Use a sample of its rows."
CRASHED = (
    "The scan ended without a result, perhaps for lack of memory. Try a sample of the rows. "
    "The window in which this page was started may say more."
)


@dataclass
class Scan:
    folder: Path
    settings: Settings
    # What the page is told. `state` goes from waiting through running to done or failed.
    status: dict[str, Any] = field(default_factory=lambda: {"state": "waiting"})
    task: "asyncio.Task[None] | None" = None

    @property
    def upload(self) -> Path:
        """The reader tells formats by their suffix, which is all that is taken from the sender's name."""
        return self.folder / f"upload.{slug(PurePath(self.settings.file).suffix)[:10] or 'csv'}"

    @property
    def finished(self) -> bool:
        return self.status["state"] in ("done", "failed")


class Scans:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.known: dict[str, Scan] = {}
        self.turn = asyncio.Lock()

    async def add(self, settings: Settings, chunks: AsyncIterator[bytes]) -> str:
        """Gives the scan's key, which nobody else can guess."""
        if sum(not scan.finished for scan in self.known.values()) >= MAX_UNFINISHED:
            raise HTTPException(
                503, f"{MAX_UNFINISHED} scans are under way. Try again when one has finished."
            )
        key = secrets.token_hex(16)
        scan = self.known[key] = Scan(self.folder / key, settings)
        try:
            scan.folder.mkdir()
            await _save(chunks, scan.upload)
        except BaseException:
            await self.remove(key)
            raise
        self.known[key] = self.known.pop(key)  # last in line, however early its upload began
        scan.task = asyncio.create_task(self._process(scan))
        return key

    async def remove(self, key: str) -> None:
        if not (scan := self.known.pop(key, None)):
            return
        if scan.task and not scan.task.done():
            scan.task.cancel()
            await asyncio.wait([scan.task])
        shutil.rmtree(scan.folder, ignore_errors=True)

    async def _process(self, scan: Scan) -> None:
        outcome: dict[str, Any] = {"state": "failed", "message": CRASHED}
        try:
            async with self.turn:
                scan.status["state"] = "running"
                outcome = await _work(scan) or outcome
        finally:
            scan.upload.unlink(missing_ok=True)
            shutil.rmtree(scan.folder / "forms", ignore_errors=True)
            scan.status = outcome | {"finished": time.time()}
        for key in [key for key, each in self.known.items() if each.finished][:-MAX_FINISHED]:
            await self.remove(key)


async def _save(chunks: AsyncIterator[bytes], path: Path) -> None:
    with path.open("wb") as file:
        while (chunk := await asyncio.wait_for(anext(chunks, None), STALL_SECONDS)) is not None:
            if file.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, TOO_LARGE)
            file.write(chunk)


async def _work(scan: Scan) -> dict[str, Any] | None:
    """Passes on the worker's progress, and gives its last word, if it had one."""
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "fairnessbench.audit.serve.worker"),
        *(scan.upload, scan.settings.model_dump_json()),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C reaches only the server, which then ends the worker
        limit=2**24,
    )
    assert worker.stdout
    outcome = None
    try:
        async for line in worker.stdout:
            if (status := json.loads(line))["state"] == "running":
                scan.status = status
            else:
                outcome = status
    except BaseException:
        with suppress(ProcessLookupError):
            worker.kill()
        raise
    finally:
        await worker.wait()
    return outcome
