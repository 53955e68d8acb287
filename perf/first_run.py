"""Times a fresh clone to the demo's report: `python3 -m perf.first_run --help`. It needs nothing installed."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


def first_run(revision: str, folder: Path) -> tuple[float, float, float]:
    """Seconds to the report, their CPU time, and seconds until all that the install began has ended."""
    clone, caches = folder / "clone", ("PIP_CACHE_DIR", "UV_CACHE_DIR", "XDG_CACHE_HOME")
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", revision], text=True).strip()
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
    subprocess.run(["git", "-C", clone, "checkout", "--quiet", commit], check=True)
    environment = os.environ | {name: str(folder / name) for name in caches}
    closed, inherited = os.pipe()  # stays open while anything runs in the background
    before, started = os.times(), time.monotonic()
    done = subprocess.run(
        ["./run_experiment.sh"],
        cwd=clone,
        env=environment,
        capture_output=True,
        text=True,
        pass_fds=[inherited],
    )
    seconds, after = time.monotonic() - started, os.times()
    os.close(inherited)
    with os.fdopen(closed) as pipe:
        pipe.read()
    if done.returncode or not (clone / "logs/demo/report/index.html").exists():
        raise SystemExit(f"The benchmark is void. {revision} wrote no report:\n{done.stderr[-3000:]}")
    return seconds, sum(after[2:4]) - sum(before[2:4]), time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description="Each revision is cloned, and starts with empty caches.")
    parser.add_argument("revisions", nargs="*", default=["HEAD"], metavar="REVISION", help="default: HEAD")
    revisions = parser.parse_args().revisions
    print(f"Load {os.getloadavg()[0]:.1f} at the start.\n")
    print(
        "| Revision | To the report | CPU time to the report | To the end of the install |\n|---|--:|--:|--:|"
    )
    for revision in revisions:
        with tempfile.TemporaryDirectory() as folder:
            figures = first_run(revision, Path(folder))
        print(f"| {revision} |", *(f"{seconds:.0f} s |" for seconds in figures), flush=True)


if __name__ == "__main__":
    main()
