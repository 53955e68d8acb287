"""Finds and replaces terms: whole words, longest first, in one pass."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Occurrence(NamedTuple):
    term: str  # as listed, with any trailing *
    start: int
    end: int


class Terms:
    """A trailing * matches any ending. A form that is listed in full wins over it."""

    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = sorted(terms, key=_precedence)
        choices = "|".join(f"({_pattern(term)})" for term in self._terms) or "(?!)"
        self._pattern = re.compile(rf"(?<!\w)(?:{choices})(?!\w)", re.IGNORECASE)

    def find(self, text: str) -> list[Occurrence]:
        return [Occurrence(self._term(found), *found.span()) for found in self._pattern.finditer(text)]

    def occur_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def _term(self, found: re.Match[str]) -> str:
        assert found.lastindex
        return self._terms[found.lastindex - 1]


class Swap(Terms):
    """Terms with their partners. One whose partner is empty is found, but never replaced."""

    def __init__(self, partners: Mapping[str, str]) -> None:
        super().__init__(partners)
        self._partners = partners

    def apply(self, text: str) -> str:
        return self._pattern.sub(self._partner, text)

    def _partner(self, found: re.Match[str]) -> str:
        written, partner = found[0], self._partners[self._term(found)]
        if not partner:
            return written
        if written.isupper() and len(written) > 1:
            return partner.upper()
        return partner[0].upper() + partner[1:] if written[0].isupper() else partner


def _precedence(term: str) -> tuple[int, int, bool]:
    return -len(term.split()), -len(term.removesuffix("*")), term.endswith("*")


def _pattern(term: str) -> str:
    words = r"\s+".join(map(re.escape, term.removesuffix("*").split()))
    return words + r"\w*" * term.endswith("*")
