"""Splits rows by the one condition on one feature that best separates high losses from low ones.

Evidence is the chi-square of the gap, less twice the log of the number of conditions that competed for it.
Without that price, a feature with many values would win by chance.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import betaln

from fairnessbench.audit.scan.features import MISSING, Column, Columns
from fairnessbench.eval.metrics import Array

DISTINCT_CUTS = 30  # neighbouring cuts hardly differ, so a number's many count as about this many


@dataclass(frozen=True)
class Threshold:
    """Side 1 is above the cut."""

    column: int
    cut: float
    missing_above: bool
    ways = 2

    def sides(self, columns: Columns, rows: Array) -> Array:
        values, cut = columns[self.column].values[rows], np.float64(self.cut)
        return np.asarray(~(values <= cut) if self.missing_above else values > cut).view(np.int8)

    def condition(self, columns: Columns, side: int) -> str:
        feature = columns[self.column].feature
        if self.cut == np.inf:
            return f"{feature.name} is {'missing' if side else 'not missing'}"
        if feature.only_values:
            return f"{feature.name} is {feature.show(feature.only_values[side], 15)}"
        words = ("up to", "after") if feature.kind == "date" else ("at most", "over")
        or_missing = " or missing" if feature.has_missing and side == self.missing_above else ""
        return f"{feature.name} is {words[side]} {feature.show(self.cut, 15)}{or_missing}"


@dataclass(frozen=True)
class Among:
    """Side 1 has one of the codes."""

    column: int
    codes: tuple[int, ...]
    ways = 2

    def sides(self, columns: Columns, rows: Array) -> Array:
        return np.isin(columns[self.column].values[rows], self.codes).view(np.int8)

    def condition(self, columns: Columns, side: int) -> str:
        feature = columns[self.column].feature
        assert feature.categories is not None
        codes = set(self.codes)
        others = set(range(2, len(feature.categories) + 2)) | ({MISSING} if feature.has_missing else set())
        others -= codes
        inside, outside = (codes, others) if side else (others, codes)
        verb, named = ("is", inside) if len(inside) <= len(outside) else ("is not", outside)
        return f"{feature.name} {verb} {' or '.join(feature.show(code) for code in sorted(named))}"


def find_condition(
    columns: Columns, rows: Array, scores: Array, fewest: float
) -> tuple[float, Threshold | Among] | None:
    """The best condition and its evidence. `scores` are the rows' standardised losses."""
    found = [
        best
        for at, column in enumerate(columns)
        if (
            best := (_among if column.feature.kind == "category" else _threshold)(
                at, column, rows, scores, fewest
            )
        )
    ]
    if not found:
        return None
    evidence, split = max(found, key=lambda each: each[0])
    return evidence - 2 * log(len(found)), split


def _chi_squares(sums: Array, counts: Array, total: int, fewest: float) -> Array:
    """Of sides with these sums of scores. Minus infinity where either side is too small."""
    sizes = counts * (1 - counts / total)
    fits = (counts >= fewest) & (total - counts >= fewest)
    return np.divide(sums**2, sizes, out=np.full(len(sums), -np.inf), where=fits)


def _threshold(
    at: int, column: Column, rows: Array, scores: Array, fewest: float
) -> tuple[float, Threshold] | None:
    values = column.values[rows]
    order = np.argsort(values)  # missing values come last
    values, sums = values[order], np.cumsum(scores[order])
    missing = int(np.isnan(values).sum())
    present = len(values) - missing
    ends = np.flatnonzero(values[:-1] < values[1:])
    if not present or not (len(ends) or missing):
        return None
    chi_squares = _chi_squares(sums[ends], ends + 1, len(values), fewest)
    if missing:  # they may join the low side, or stand alone
        with_low = _chi_squares(sums[ends] - sums[present - 1], ends + 1 + missing, len(values), fewest)
        alone = _chi_squares(sums[[present - 1]], np.array([present]), len(values), fewest)
        chi_squares = np.concatenate([chi_squares, with_low, alone])
    best = int(chi_squares.argmax())
    if (evidence := chi_squares[best] - 2 * log(min(len(chi_squares), DISTINCT_CUTS))) == -np.inf:
        return None
    if best == 2 * len(ends):
        return evidence, Threshold(at, np.inf, missing_above=True)
    end = ends[best % len(ends)]
    missing_above = best < len(ends) if missing else 2 * end < len(values)  # else with the larger side
    return evidence, Threshold(
        at, _plain_cut(float(values[end]), float(values[end + 1])), bool(missing_above)
    )


def _plain_cut(low: float, high: float) -> float:
    """A number with few digits that is at least `low` and under `high`."""
    cuts = (round(value, digits) for digits in range(16) for value in ((low + high) / 2, low))
    return next((cut + 0.0 for cut in cuts if low <= cut < high), low)


def _among(at: int, column: Column, rows: Array, scores: Array, fewest: float) -> tuple[float, Among] | None:
    values = column.values[rows]
    counts, sums = np.bincount(values), np.bincount(values, scores)
    codes = np.flatnonzero(counts)
    if len(codes) < 2:
        return None
    # A rare category has an extreme mean by chance, so ranking by z-score is tried too.
    orders = [codes[np.argsort(-sums[codes] / counts[codes] ** power, kind="stable")] for power in (1, 0.5)]
    taken = np.arange(1, len(codes))
    log_subsets = -np.log(len(codes) + 1) - betaln(len(codes) - taken + 1, taken + 1)
    evidence = np.array(
        [_chi_squares(sums[o].cumsum()[:-1], counts[o].cumsum()[:-1], len(rows), fewest) for o in orders]
    ) - 2 * (log_subsets - log(2))
    which, end = divmod(int(evidence.argmax()), len(taken))
    if evidence[which, end] == -np.inf:
        return None
    return evidence[which, end], Among(at, tuple(orders[which][: end + 1].tolist()))
