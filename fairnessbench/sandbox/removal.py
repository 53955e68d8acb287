"""Removes a folder that an untrusted script has written to."""

import shutil
import subprocess
from pathlib import Path


def remove(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # These cope with whatever depth and modes a script chose.
        subprocess.run(["/bin/sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', folder], capture_output=True)
