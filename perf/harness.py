"""Measures the harness's speed: `python -m perf.harness --help`."""

import argparse
import compileall
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

import fairnessbench
from fairnessbench.benchmark.episode.scripts import usable_cores
from perf import benchmarks


def main() -> None:
    parser = argparse.ArgumentParser(description="docs/performance.md gives the method.")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"some of: {', '.join(benchmarks.BENCHMARKS)}"
    )
    parser.add_argument("--quick", action="store_true", help="few episodes, to try the benchmark itself")
    parser.add_argument(
        "--inspect-venv",
        type=Path,
        default=Path(tempfile.gettempdir(), "fairnessbench-inspect-venv"),
        help="Inspect's own environment, made if it is missing (default: %(default)s)",
    )
    asked = parser.parse_args()
    if unknown := set(asked.names) - benchmarks.BENCHMARKS.keys():
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    # As installing a wheel does. Under PYTHONDONTWRITEBYTECODE, a checkout is compiled at every start.
    compileall.compile_dir(fairnessbench.__path__[0], quiet=1)
    load, rows = os.getloadavg()[0], []
    for name in asked.names or benchmarks.BENCHMARKS:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            setup = benchmarks.Setup(Path(folder), asked.quick, asked.inspect_venv.absolute())
            rows += benchmarks.BENCHMARKS[name](setup)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(
        f"{usable_cores()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"load {load:.1f} at the start.{' A quick trial: too short to judge.' * asked.quick}\n"
    )
    print("| Measure | Measured |\n|---|---|")
    for row in rows:
        print(f"| {row.measure} | {row.measured} |")


if __name__ == "__main__":
    main()
