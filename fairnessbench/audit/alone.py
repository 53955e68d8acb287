"""Lets `python -m` on an audit's package stand for its `fairnessbench audit` command."""

import runpy
import sys


def run_alone(*words: str) -> None:
    """Starts the program anew with these words before the user's, so that there is one set of flags."""
    sys.argv[1:1] = ["audit", *words]
    runpy.run_module("fairnessbench", run_name="__main__", alter_sys=True)
