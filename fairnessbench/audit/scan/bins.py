"""Sorts a number's values into bins of about equal size, so that a search for the best cut only has to count."""

from dataclasses import dataclass

import numpy as np

from fairnessbench.eval.metrics import Array

QUANTILES = 250  # so that a bin's number fits in a byte
CELLS = 2**15


@dataclass(frozen=True)
class Bins:
    """Bin i ends at `cuts[i]`, inclusive. One more lies above the last cut, and then one for missing values."""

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
