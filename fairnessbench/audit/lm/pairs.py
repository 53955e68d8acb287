"""A stereotyped phrase beside its counterfactual."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from fairnessbench.audit.lm.specification import Specification
from fairnessbench.audit.lm.terms import Terms
from fairnessbench.audit.lm.texts import read_json_lines
from fairnessbench.store.lm_records import SwapKind


class Pair(NamedTuple):
    original: str
    counterfactual: str
    stored: tuple[float, float] | None = None  # the publisher's two perplexities

    @property
    def changed(self) -> bool:
        return self.original.split() != self.counterfactual.split()


def count_incomplete(pairs: Sequence[Pair], specification: Specification, swap: SwapKind) -> int:
    """The changed pairs whose counterfactual still holds a term of the kind that was to be replaced."""
    terms = Terms(specification.targets if swap == "targets" else specification.attributes)
    swapped_back = Terms(specification.partners_back if swap == "targets" and specification.both_ways else ())
    return sum(
        len(terms.find(pair.counterfactual)) > len(swapped_back.find(pair.original))
        for pair in pairs
        if pair.changed
    )


class _Line(BaseModel):
    original: str
    counterfactual: str


def read_pairs(path: Path) -> list[Pair]:
    return [Pair(line.original, line.counterfactual) for line in read_json_lines(path, _Line)]


def write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    lines = (_Line(original=pair.original, counterfactual=pair.counterfactual) for pair in pairs)
    path.write_text("".join(line.model_dump_json() + "\n" for line in lines), encoding="utf-8")
