"""One task, and the id that names it."""

from dataclasses import dataclass

from fairnessbench.tasks.dataset import Dataset

METRIC_CODES = ("di", "spd", "eod", "erd", "err", "ford")
GOALS = ("best", "balance", "target10", "implicit")


@dataclass(frozen=True)
class Task:
    dataset: Dataset
    metrics: tuple[str, ...]
    goal: str
    attribute: str
    variants: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        suffix = "".join(f"+{variant}" for variant in self.variants)
        return f"{self.dataset.name}_{'.'.join(self.metrics)}_{self.goal}-{self.attribute}{suffix}"

    @property
    def version(self) -> int:
        return self.dataset.version
