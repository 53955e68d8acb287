"""How a model is trained."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fairnessbench.store.lm_records import SwapKind

Method = Literal["lmd", "add", "hd", "cda"]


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
