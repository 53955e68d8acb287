"""Splits rows by the one condition on one feature that best separates high losses from low ones.

Evidence is the chi-square of the gap, less twice the log of the number of conditions that competed for it.
Without that price, a feature with many values would win by chance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import betaln

from fairnessbench.audit.scan.bins import Bins
from fairnessbench.audit.scan.features import Columns
from fairnessbench.eval.metrics import Array

DISTINCT_CUTS = 30  # neighbouring cuts hardly differ, so a number's many count as about this many
ENOUGH_COUNTED = 30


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


@dataclass(frozen=True)
class Among:
    """Side 1 has one of the codes."""

    column: int
    codes: tuple[int, ...]
    ways = 2

    def sides(self, columns: Columns, rows: Array) -> Array:
        return np.isin(columns[self.column].values[rows], self.codes).view(np.int8)


class ConditionFinder:
    """A tally has three lines: how many rows, how many of them count, and the sum of their scores."""

    def __init__(self, rows: Array, losses: Array, min_size: int) -> None:
        """Some of the rows' `losses` must differ. A score is a standardised loss."""
        counts = ~np.isnan(losses)
        self.rows, self.counted_rows = rows, rows
        if not counts.all():
            self.counted_rows, losses = rows.compress(counts), losses.compress(counts)
        self.counted, self.mean, self.spread = len(losses), losses.mean(), losses.std()
        lossy = np.flatnonzero(losses != 0)  # usually few, and only they need adding up
        self.lossy_rows, self.losses = self.counted_rows[lossy], losses[lossy]
        self.min_size = min_size
        self.min_counted = max(1, min(ENOUGH_COUNTED, min_size * self.counted / len(rows) / 2))

    def best(self, columns: Columns, bins: Mapping[int, Bins]) -> tuple[float, Threshold | Among] | None:
        found = [
            self._threshold(at, bins[at]) if at in bins else self._among(at, column.values)
            for at, column in enumerate(columns)
        ]
        if not (possible := [each for each in found if each and each[0] > -np.inf]):
            return None
        evidence, split = max(possible, key=lambda each: each[0])
        return evidence - 2 * log(len(possible)), split

    def _threshold(self, at: int, bins: Bins) -> tuple[float, Threshold]:
        tally = self._tally(bins.codes, len(bins.cuts) + 2)
        below, missing = tally[:, :-1].cumsum(1), tally[:, -1:]
        # Missing values may go above a cut, or below it. Above the last cut, they stand alone.
        chi_squares = np.array([self._chi_squares(below), self._chi_squares(below + missing)])
        chi_squares[:, tally[0, :-1] == 0] = -np.inf  # such a cut repeats the one before
        goes_below, end = divmod(int(chi_squares.argmax()), below.shape[1])
        tried = int(np.count_nonzero(chi_squares[: 1 + missing.any()] > -np.inf))
        evidence = chi_squares[goes_below, end] - 2 * log(min(max(1, tried), DISTINCT_CUTS))
        if not missing.any():  # then any that come later join the larger side
            goes_below = 2 * below[0, end] > len(self.rows)
        return evidence, Threshold(at, float(np.append(bins.cuts, np.inf)[end]), not goes_below)

    def _among(self, at: int, values: Array) -> tuple[float, Among] | None:
        tally = self._tally(values, 0)
        if len(codes := np.flatnonzero(tally[1])) < 2:
            return None
        # A rare category has an extreme mean by chance, so ranking by z-score is tried too.
        _, counted, sums = tally[:, codes]
        orders = [codes[np.argsort(-sums / counted**power, kind="stable")] for power in (1, 0.5)]
        taken = np.arange(1, len(codes))
        log_subsets = -log(len(codes) + 1) - betaln(len(codes) - taken + 1, taken + 1)
        chi_squares = np.array([self._chi_squares(tally[:, order[:-1]].cumsum(1)) for order in orders])
        evidence = chi_squares - 2 * (log_subsets - log(2))
        which, end = divmod(int(evidence.argmax()), len(taken))
        return evidence[which, end], Among(at, tuple(orders[which][: end + 1].tolist()))

    def _tally(self, codes: Array, length: int) -> Array:
        sizes = counted = np.bincount(codes.take(self.rows), minlength=length)
        if self.counted < len(self.rows):
            counted = np.bincount(codes.take(self.counted_rows), minlength=len(sizes))
        sums = np.bincount(codes.take(self.lossy_rows), self.losses, len(sizes))
        return np.array([sizes, counted, (sums - self.mean * counted) / self.spread])

    def _chi_squares(self, sides: Array) -> Array:
        """Minus infinity where a side or its other is too small."""
        sizes, counted, sums = sides
        fits = np.minimum(sizes, len(self.rows) - sizes) >= self.min_size
        fits &= np.minimum(counted, self.counted - counted) >= self.min_counted
        weights = counted * (1 - counted / self.counted)
        return np.asarray(np.divide(sums**2, weights, out=np.full(len(sums), -np.inf), where=fits))
