"""Each group's rates, and the benchmark's six metrics between groups, with intervals."""

from fairnessbench.audit.base import Audit
from fairnessbench.audit.metrics.comparing import group_metrics
from fairnessbench.audit.metrics.schema import MetricsFindings, MetricsOptions
from fairnessbench.audit.metrics.wording import TITLE, describe

__all__ = ["AUDIT", "MetricsFindings", "MetricsOptions", "group_metrics"]

AUDIT = Audit("metrics", TITLE, MetricsOptions, MetricsFindings, group_metrics, describe)
