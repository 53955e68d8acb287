"""Runs every check on one script. The plugin and the report share it."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from fairnessbench.eval.code_checks.faults import find_faults
from fairnessbench.eval.code_checks.live import Loader
from fairnessbench.eval.code_checks.practices import PRACTICES, practices_present
from fairnessbench.eval.code_checks.script import Problem, Script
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
