"""A bias specification: two groups, the stereotypes about the first, and their opposites."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from fairnessbench.audit.lm.terms import Swap
from fairnessbench.errors import InputError
from fairnessbench.tables.options import tidy

MAX_TERMS = 2000


def _term(text: str) -> str:
    if not re.fullmatch(r"[^*]*\w[^*]*\*?", text := tidy(text).lower()):
        raise ValueError("a term needs a letter, and may have a * only at its end")
    return text


def _partner(text: str) -> str:
    if "*" in text:
        raise ValueError("a partner is written into phrases, so it cannot hold a *")
    return tidy(text).lower()


Term = Annotated[str, AfterValidator(_term)]
Partners = Annotated[
    dict[Term, Annotated[str, AfterValidator(_partner)]], Field(min_length=1, max_length=MAX_TERMS)
]


class Specification(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    targets: Partners  # each term for the minoritised group, with the dominant group's
    attributes: Partners  # each stereotype, with its opposite
    queries: list[Term] = Field(default=[], max_length=MAX_TERMS)  # a comment must hold one; else any target
    both_ways: bool = False  # also turn the dominant group's terms into the minoritised group's
    single_group: bool = False  # keep only comments with one distinct group term
    train_share: float = Field(default=0.6, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if not self.pairs:
            raise ValueError("no target has a partner")
        if shared := sorted(self.targets.keys() & self.targets.values()):
            raise ValueError(f"{shared[0]!r} is a term of both groups. To swap back, set both_ways = true")
        return self

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(term, partner) for term, partner in self.targets.items() if partner]

    @property
    def partners_back(self) -> dict[str, str]:
        """Where several targets share a partner, it turns into the first."""
        return {partner: term.removesuffix("*") for term, partner in reversed(self.pairs)}

    def target_swap(self) -> Swap:
        return Swap(self.targets | (self.partners_back if self.both_ways else {}))

    def attribute_swap(self) -> Swap:
        return Swap(self.attributes)


def read_specification(path: Path) -> Specification:
    try:
        return Specification.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError.from_validation(f"{path} is not a bias specification", error) from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error
