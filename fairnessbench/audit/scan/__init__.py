"""The bias scan: finds a group that a model serves worse, without being told of any protected attribute."""

from fairnessbench.audit.base import Audit
from fairnessbench.audit.scan.models import LossFindings, ScanFindings, ScanOptions, SearchOptions
from fairnessbench.audit.scan.report import describe
from fairnessbench.audit.scan.search import bias_scan, scan_loss

__all__ = ["AUDIT", "LossFindings", "ScanFindings", "ScanOptions", "SearchOptions", "bias_scan", "scan_loss"]

AUDIT: Audit[ScanOptions, ScanFindings] = Audit(
    "scan", "Bias scan", ScanOptions, ScanFindings, bias_scan, describe
)
