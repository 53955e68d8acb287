"""The toolbox's input and output, which AI Verify's own schemas for it accept."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from fairnessbench.audit.metrics.schema import Label

CID = "fairness_metrics_toolbox_for_classification"
GID = f"aiverify.stock.{CID}"  # under the stock ids, AI Verify's reports can show the result
Rates = Literal["true", "compatible"]


class ToolboxArguments(BaseModel):
    sensitive_feature: list[str] = Field(min_length=1)
    annotated_labels_path: str = ""
    file_name_label: str = ""
    run_pipeline: bool | None = False
    rates: Rates = "true"


class Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    group: list[Label]
    metric: float
    undefined: bool = False  # AI Verify forbids null, so `metric` then holds a stand-in


PerGroup = Annotated[list[Entry], Field(min_length=2)]
PerPair = Annotated[list[Entry], Field(min_length=1)]


class Measures(BaseModel):
    true_positive_rate: PerGroup = Field(alias="True Positive Rate")
    true_negative_rate: PerGroup = Field(alias="True Negative Rate")
    positive_predictive_value: PerGroup = Field(alias="Positive Predictive Value Parity")
    negative_predictive_value: PerGroup = Field(alias="Negative Predictive Value Parity")
    false_positive_rate: PerGroup = Field(alias="False Positive Rate")
    false_negative_rate: PerGroup = Field(alias="False Negative Rate")
    false_discovery_rate: PerGroup = Field(alias="False Discovery Rate")
    false_omission_rate: PerGroup = Field(alias="False Omission Rate")
    disparate_impact: PerPair = Field(alias="Disparate Impact")
    equal_selection_parity: PerPair = Field(alias="Equal Selection Parity")


class ToolboxOutput(BaseModel):
    sensitive_feature: list[str] = Field(min_length=1)
    output_classes: list[Label] = Field(min_length=1)
    results: list[Measures] = Field(min_length=1)
    rates: Rates = "compatible"  # as in every result of the original, which has no such key

    def as_json(self) -> dict[str, object]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
