"""What every tabular audit offers, so that commands, pages and the AI Verify export can treat them alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import pandas as pd
from pydantic import BaseModel

from fairnessbench.audit.document import Document

Options = TypeVar("Options", bound=BaseModel)
Findings = TypeVar("Findings", bound=BaseModel)


@dataclass(frozen=True)
class Audit(Generic[Options, Findings]):
    """The two pydantic models are the audit's input and output schemas."""

    name: str  # also its package's name
    title: str
    options: type[Options]
    findings: type[Findings]
    run: Callable[[pd.DataFrame, Options], Findings]
    describe: Callable[[Findings], Document]
