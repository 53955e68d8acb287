"""What a job is given: a training schedule, a model's name, and a way to report progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fairnessbench.errors import InputError
from fairnessbench.models.base import ModelOptions
from fairnessbench.models.registry import canonical_name, check_model
from fairnessbench.store.lm_records import SwapKind

Method = Literal["lmd", "add", "hd", "cda"]
# Given a description and a total, a context that gives the function to call at each step.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Schedule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epochs: int = Field(default=2, ge=1)
    batch_size: int = Field(default=16, ge=1)
    accumulation: int = Field(default=1, ge=1)  # batches in each step
    learning_rate: float = Field(default=5e-5, gt=0, le=1)
    seed: int = Field(default=0, ge=0)


class DebiasSettings(Schedule):
    method: Method
    lm_weight: float = Field(default=0.01, ge=0)  # these two have no part in CDA
    debias_weight: float = Field(default=50, ge=0)
    swap: SwapKind = "targets"  # which copies CDA adds


def local_name(name: str) -> str:
    """The name as a run folder spells it. It checks for the `local` extra without importing torch."""
    try:
        canonical = canonical_name(name)
    except InputError:
        canonical = ""
    if not canonical.startswith("hf:"):
        raise InputError(
            f"This audit needs a model's weights, so name it as hf:REPO_OR_FOLDER, not {name!r}."
        )
    check_model(canonical, ModelOptions())
    return canonical


def silent(_description: str, _total: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)
