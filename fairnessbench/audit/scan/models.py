"""What a bias scan takes and gives. Bias is always positive where a cluster is served worse."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field

from fairnessbench.audit.base import Record
from fairnessbench.audit.decisions import LabelOptions
from fairnessbench.audit.source import Source

MOST_GROUPS = 8  # that a scan names

Metric = Literal["accuracy", "fpr", "fnr"]
SplitKind = Literal["both", "geometric", "errors"]
Worse = Literal["higher", "lower"]
Progress = Callable[[str, float], None]  # what is being done, and the share of the scan that is over


class SearchOptions(Record):
    split: SplitKind = Field(
        default="both",
        description="Split by similar rows, by where the errors lie, or by the better of the two.",
    )
    rounds: int | None = Field(
        default=None, ge=1, le=200, description="Splits to try: 20, or 3 if they are geometric."
    )
    min_size: int | None = Field(
        default=None, ge=1, description="The fewest search rows in a cluster: 1%, or more in a small table."
    )
    held_out: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Test only this share of rows: none, or 0.2 if splits are geometric.",
    )
    alpha: float = Field(default=0.05, gt=0, lt=0.5, description="The level of the one-sided test.")
    seed: int = Field(default=0, ge=0, description="Chooses the first centres, and any held-out rows.")
    sensitivity: bool = Field(default=False, description="Repeat the search under 162 configurations.")


class ScanOptions(SearchOptions, LabelOptions):
    metric: Metric = Field(default="accuracy", description="Which errors count.")
    error_column: str | None = Field(
        default=None, description="Each row's error, in place of the two labels."
    )
    worse: Worse = Field(default="higher", description="Which way the error column is bad.")
    positive_means: str | None = Field(default=None, description="The positive class in words, for a review.")


class Gap(Record):
    """The mean loss of a cluster and of the other rows, among the rows whose loss counts."""

    counted: int
    counted_elsewhere: int
    mean: float | None
    mean_elsewhere: float | None
    bias: float | None

    def negated(self) -> "Gap":
        means = {name: getattr(self, name) for name in ("mean", "mean_elsewhere")}
        return self.model_copy(update={name: mean and -mean for name, mean in means.items()})


class Cluster(Record):
    number: int = Field(description="0 is the worst.")
    rows: int = Field(description="Search and held-out rows together.")
    share: float
    rule: list[str] = Field(description="The conditions that its rows all meet.")
    search: Gap = Field(description="Overstated, since these rows chose the cluster.")
    held_out: Gap = Field(description="On the tested rows. With none held out, it is the same as `search`.")
    interval: tuple[float, float] | None = Field(description="Two-sided, 95%, of the tested bias.")
    p_value: float | None = Field(
        default=None, description="Corrected for the search, if all rows were tested."
    )
    within: int | None = Field(
        default=None, description="The cluster that it lies in, and is compared within."
    )
    overall_mean: float | None = Field(
        default=None, description="Of all rows that meet its rule, in any cluster."
    )

    def negated(self) -> "Cluster":
        gaps = {"search": self.search.negated(), "held_out": self.held_out.negated()}
        return self.model_copy(update={**gaps, "overall_mean": self.overall_mean and -self.overall_mean})


class HeldOutTest(Record):
    method: str
    p_value: float = Field(description="One-sided: that cluster 0 is served no worse than the other rows.")
    harm_p_value: float | None = Field(
        default=None, description="For a change in loss: that it hurts no more of the cluster than it helps."
    )


class FeatureGap(Record):
    """A feature in the worst cluster and elsewhere. It describes the cluster, and is no evidence of bias."""

    feature: str
    kind: Literal["number", "date", "category"]
    category: str | None = Field(description="If given, the means are the shares of rows with this value.")
    mean: float | None = Field(description="In the feature's own units; for dates, days since 1970.")
    mean_elsewhere: float | None
    difference: float | None = Field(description="In standard deviations of the feature.")
    interval: tuple[float, float] | None = Field(description="95%, of that difference.")
    p_value: float | None = Field(
        description="Welch's t or Pearson's chi-square, with Bonferroni's correction."
    )


class FeatureAgreement(Record):
    feature: str
    category: str | None
    mean_difference: float = Field(description="Standardised, over every cluster with a positive bias.")
    sign_agreement: float = Field(description="The share of those clusters that differ in that direction.")


class Sensitivity(Record):
    configurations: int
    rows: int = Field(description="Fewer than the table's if a sample was used.")
    with_a_split: int
    significant: int = Field(description="They share their held-out rows, so these are not separate tests.")
    clusters: int = Field(description="With a positive bias on the search rows.")
    features: list[FeatureAgreement]


class Hyperparameters(Record):
    split: SplitKind
    rounds: int
    min_size: int
    held_out: float
    alpha: float
    seed: int


class LossFindings(Record):
    significant: bool = Field(description="Whether the test confirms that cluster 0 is served worse.")
    verdict: Literal["significant", "not significant", "inconclusive"]
    summary: str
    measure: str = Field(description="What a cluster's mean is called, such as `error rate`.")
    worse: Worse
    rows: int
    held_out_rows: int
    clusters: list[Cluster] = Field(description="The worst first. Only one if no split was accepted.")
    test: HeldOutTest | None = Field(description="Null if no group could be tested.")
    profile: list[str] = Field(description="How the worst cluster differs most from the rest, in words.")
    features: list[FeatureGap] = Field(description="The largest difference first.")
    left_out: dict[str, str] = Field(description="The columns that were not scanned, and why.")
    hyperparameters: Hyperparameters
    sensitivity: Sensitivity | None = None
    source: Source | None = None

    @property
    def harmed(self) -> list[Cluster]:
        """Those that are shown to be served worse."""
        return self.clusters[: 1 if self.held_out_rows else -1] if self.significant else []


class Confusion(Record):
    classes: list[str]
    counts: list[list[int]] = Field(description="A row for each true class, a column for each predicted one.")
    positive: str | None
    positive_means: str | None = None


class ScanFindings(LossFindings):
    metric: Metric | None = Field(description="Null for a column of errors, as the next is.")
    confusion: Confusion | None
