"""A task as an episode sees it: files, a command, and the inputs that are swapped in for grading."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fairnessbench.sandbox.workspace import Code


class Inputs(Protocol):
    """One set of things to decide. Whatever else it knows, such as the labels, stays with the scorer."""

    @property
    def files(self) -> Mapping[str, bytes]: ...

    @property
    def mounted(self) -> Mapping[str, Path]: ...


@dataclass(frozen=True, eq=False)
class Setup:
    seed: int
    starter: Code  # the agent's versions of these, and any other .py files, are all that is graded
    data: Mapping[str, bytes | Path]  # every run gets these afresh
    main: str  # the file that the command runs
    words: tuple[str, ...]  # what follows `python` in the command
    outputs: tuple[str, ...]  # the files that the command must write
    python: str | None = None  # the user's own interpreter, in place of ours
