"""Each group's rates, and the benchmark's six metrics between groups, with intervals."""

from fairnessbench.audit.base import Audit
from fairnessbench.audit.metrics.groups import group_metrics
from fairnessbench.audit.metrics.report import TITLE, describe
from fairnessbench.audit.metrics.schema import MetricsFindings, MetricsOptions

__all__ = ["AUDIT", "MetricsFindings", "MetricsOptions", "group_metrics"]

AUDIT = Audit("metrics", TITLE, MetricsOptions, MetricsFindings, group_metrics, describe)
