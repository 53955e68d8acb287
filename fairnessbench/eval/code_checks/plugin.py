"""The flake8 plugin. flake8 itself applies `# noqa`, and reports a syntax error as E999."""

import ast
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from fairnessbench.eval.code_checks.review import review
from fairnessbench.eval.code_checks.script import DEFAULT_ATTRIBUTES


class Plugin:
    attributes: Sequence[str] = DEFAULT_ATTRIBUTES

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree

    @staticmethod
    def add_options(manager: Any) -> None:
        manager.add_option(
            "--protected-attributes",
            default=",".join(DEFAULT_ATTRIBUTES),
            comma_separated_list=True,
            parse_from_config=True,
            help="The columns that the FNA checks treat as protected. (Default: %(default)s)",
        )

    @classmethod
    def parse_options(cls, options: Namespace) -> None:
        cls.attributes = options.protected_attributes

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        for problem in review("", self.tree, self.attributes).problems:
            yield problem.line, problem.column, f"{problem.code} {problem.message}", type(self)
