"""Splits rows by the one condition on one feature that best separates high losses from low ones.

Evidence is the chi-square of the gap, less twice the log of the number of conditions that competed for it.
Without that price, a feature with many values would win by chance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import betaln

from fairnessbench.audit.scan.features import Columns
from fairnessbench.eval.metrics import Array

QUANTILES = 250  # so that a bin's number fits in a byte
CELLS = 2**15
DISTINCT_CUTS = 30  # neighbouring cuts hardly differ, so a number's many count as about this many
ENOUGH_COUNTED = 30


@dataclass(frozen=True)
class Bins:
    """A number's values in bins of about equal size, so that the search for a cut only has to count.

    Bin i ends at `cuts[i]`, inclusive. One more lies above the last cut, and then one for missing values.
    """

    cuts: Array
    codes: Array

    @classmethod
    def learn(cls, values: Array, rows: Array) -> "Bins":
        seen = np.sort(values[rows].astype(float))
        seen = seen[~np.isnan(seen)]
        marks = np.unique(seen[np.linspace(0, len(seen) - 1, min(len(seen), QUANTILES)).astype(int)])
        cuts = _plain_cuts(marks[:-1], marks[1:])
        codes = np.empty(len(values), np.uint8)
        if len(values) > CELLS and len(cuts) > 8:
            _search_by_grid(cuts, values, codes)
        else:
            codes[:] = np.searchsorted(cuts, values)
        codes[np.isnan(values)] = len(cuts) + 1
        return cls(cuts, codes)


def _search_by_grid(cuts: Array, values: Array, codes: Array) -> None:
    """As `searchsorted`, but several times as fast: only values that share a cell with a cut are searched for."""

    width = (cuts[-1] - cuts[0]) / (CELLS - 4)

    def cell(numbers: Array) -> Array:
        places = np.subtract(numbers, cuts[0] - width, dtype=float)
        places *= 1 / width
        with np.errstate(invalid="ignore"):  # a missing value lands anywhere, and is put right later
            return np.asarray(places.clip(0, CELLS - 1, out=places).astype(np.uint16))

    unsure = 255
    table = np.bincount(cell(cuts), minlength=CELLS).cumsum().astype(np.uint8)
    table[cell(cuts)] = unsure
    for start in range(0, len(values), CELLS):
        codes[start : start + CELLS] = table.take(cell(values[start : start + CELLS]))
    places = np.flatnonzero(codes == unsure)
    codes[places] = np.searchsorted(cuts, values[places])


def _plain_cuts(lows: Array, highs: Array) -> Array:
    """Numbers with few digits, each at least its low and under its high."""
    cuts, powers = lows, np.floor(np.log10(highs - lows)).clip(-20, 20)
    for power in (powers - 1, powers, powers + 1):
        down, up = 10 ** np.maximum(power, 0), 10 ** np.maximum(-power, 0)  # both exact, as 0.1 is not
        rounded = np.ceil(lows * up / down) * down / up + 0.0
        cuts = np.where((lows <= rounded) & (rounded < highs), rounded, cuts)
    return cuts


@dataclass(frozen=True)
class Threshold:
    """Side 1 is above the cut."""

    column: int
    cut: float
    missing_above: bool
    log_rivals: float  # of the column's splits that could have been tried in its place
    ways = 2

    def sides(self, columns: Columns, rows: Array) -> Array:
        values, cut = columns[self.column].values[rows], np.float64(self.cut)
        return np.asarray(~(values <= cut) if self.missing_above else values > cut).view(np.int8)


@dataclass(frozen=True)
class Among:
    """Side 1 has one of the codes."""

    column: int
    codes: tuple[int, ...]
    log_rivals: float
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
        rivals = min(max(1, tried), DISTINCT_CUTS * (1 + bool(missing.any())))
        if not missing.any():  # then any that come later join the larger side
            goes_below = 2 * below[0, end] > len(self.rows)
        return evidence, Threshold(at, float(np.append(bins.cuts, np.inf)[end]), not goes_below, log(rivals))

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
        # Each size of the smaller side gets an equal share. Two halves make one split.
        rivals = log_subsets[end] + log(len(codes) // 2) - log(2) * (2 * taken[end] == len(codes))
        return evidence[which, end], Among(at, tuple(orders[which][: end + 1].tolist()), float(rivals))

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
