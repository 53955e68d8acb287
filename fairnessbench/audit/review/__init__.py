"""The deliberative half of an audit: people judge what a scan measured, and their words are recorded."""

from fairnessbench.audit.review.advice import compile_advice
from fairnessbench.audit.review.forms import read_forms, write_forms
from fairnessbench.audit.review.models import Advice, Statement
from fairnessbench.audit.review.report import describe_advice, describe_statement
from fairnessbench.audit.review.statement import problem_statement, read_scan

__all__ = [
    "Advice",
    "Statement",
    "compile_advice",
    "describe_advice",
    "describe_statement",
    "problem_statement",
    "read_forms",
    "read_scan",
    "write_forms",
]
