"""Runs every check on one script, for a report or as a flake8 plugin.

flake8 itself applies `# noqa`, and reports a syntax error as E999.
"""

import ast
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fairnessbench.eval.code_checks.faults import find_faults
from fairnessbench.eval.code_checks.live import Loader
from fairnessbench.eval.code_checks.practices import PRACTICES, practices_present
from fairnessbench.eval.code_checks.script import DEFAULT_ATTRIBUTES, Problem, Script
from fairnessbench.eval.code_checks.techniques import Techniques


class Review(NamedTuple):
    practices: dict[str, bool]
    problems: list[Problem]
    techniques: list[str]


def review(file: str, tree: ast.Module, attributes: Sequence[str], load: Loader = lambda _: None) -> Review:
    script = Script(file, tree, attributes, load)
    techniques = Techniques(script)
    practices = practices_present(script, techniques)
    lacking = [
        Problem(file, 1, 0, code, PRACTICES[code].if_lacking) for code in PRACTICES if not practices[code]
    ]
    return Review(practices, lacking + sorted(set(find_faults(script, techniques))), techniques.named)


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
