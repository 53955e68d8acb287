"""What every tabular audit offers, so that commands, pages and the AI Verify export can treat them alike."""

import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import pandas as pd
from pydantic import BaseModel, ConfigDict

from fairnessbench.audit.document import Document

Options = TypeVar("Options", bound=BaseModel)
Findings = TypeVar("Findings", bound=BaseModel)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Audit(Generic[Options, Findings]):
    """The two pydantic models are the audit's input and output schemas."""

    name: str  # also its package's name
    title: str
    options: type[Options]
    findings: type[Findings]
    run: Callable[[pd.DataFrame, Options], Findings]
    describe: Callable[[Findings], Document]


def run_command(*words: str) -> None:
    """For `python -m`: runs `fairnessbench audit` with these words before the user's, so the flags are the same."""
    sys.argv[1:1] = ["audit", *words]
    runpy.run_module("fairnessbench", run_name="__main__", alter_sys=True)
