"""From the counts of an attribute's groups to their rates, and the gaps between them."""

from dataclasses import dataclass

import numpy as np

from fairnessbench.audit.decisions import plain
from fairnessbench.audit.metrics.schema import Comparison, GroupRates, MetricsOptions
from fairnessbench.errors import InputError
from fairnessbench.eval.intervals import estimates, wilson
from fairnessbench.eval.metrics import (
    FP,
    METRICS,
    RATES,
    TP,
    Array,
    Rate,
    defined,
    divide,
    measure,
    selection_rate,
)

OF_DECISIONS = [code for code, metric in METRICS.items() if metric.rate is selection_rate]


@dataclass(frozen=True)
class Tally:
    """Two sets of confusion counts, each with a row for every group."""

    judged: Array  # of the rows that have a truth
    decided: Array  # of all rows, as if every decision were right

    @property
    def rows(self) -> Array:
        return np.asarray(self.decided.sum(axis=-1))

    def take(self, groups: int | list[int] | Array) -> "Tally":
        return Tally(self.judged[groups], self.decided[groups])

    def highest_rate(self, min_rows: int) -> float:
        return float(selection_rate(self.decided[self.rows >= min_rows]).max(initial=0))

    def counts_for(self, rate: Rate) -> Array:
        return self.decided if rate is selection_rate else self.judged


def compare(
    attribute: str,
    names: list[str],
    has_privileged: bool,
    positive: object,
    tally: Tally,
    highest_rate: float,
    options: MetricsOptions,
) -> Comparison:
    large = tally.rows >= options.min_rows
    if large.sum() < 2:
        raise InputError(f"{attribute!r} has no two groups of {options.min_rows:,} rows. Lower --min-rows.")
    kept = [name for name, is_large in zip(names, large, strict=True) if is_large]
    compared = None if has_privileged else len(kept)
    ordered = tally.take(np.argsort(~large, kind="stable"))
    found, of_all = (
        estimates(each, options.confidence, compared) for each in (ordered.judged, ordered.decided)
    )
    metrics, selection = measure(ordered.judged, compared), measure(ordered.decided, compared)
    for code in OF_DECISIONS:
        found[code], metrics[code] = of_all[code], selection[code]
    selected = selection_rate(tally.decided[large])
    return Comparison(
        attribute=attribute,
        positive=plain(positive),
        privileged=None if compared else kept[1],
        groups=[
            _group(name, tally.take(place), bool(large[place]), highest_rate, options.confidence)
            for place, name in enumerate(names)
        ],
        metrics=metrics,
        odds={name: defined(estimate.value) for name, estimate in found.items() if name not in metrics},
        intervals={name: estimate.interval() for name, estimate in found.items()},
        between={
            code: _extremes(kept, metric.rate(tally.counts_for(metric.rate)[large]))
            if compared
            else (kept[0], kept[1])
            for code, metric in METRICS.items()
        },
        # Rounding must not fail a ratio of exactly four fifths.
        meets_four_fifths=bool(selected.min() / selected.max() > 0.8 - 1e-12) if selected.any() else None,
    )


def _group(name: str, tally: Tally, compared: bool, highest_rate: float, confidence: float) -> GroupRates:
    return GroupRates(
        name=name,
        rows=int(tally.rows),
        compared=compared,
        counts=tally.judged.tolist() if tally.judged.any() else None,
        rates={key: defined(rate(tally.counts_for(rate))) for key, rate in RATES.items()},
        intervals={
            key: wilson(rate, tally.counts_for(rate), confidence).interval() for key, rate in RATES.items()
        },
        selected=tally.decided[[FP, TP]].sum(),
        impact_ratio=defined(divide(selection_rate(tally.decided), highest_rate)) if compared else None,
    )


def _extremes(names: list[str], rates: Array) -> tuple[str, str] | None:
    order = np.argsort(rates, kind="stable")
    return None if np.isnan(rates).any() else (names[order[0]], names[order[-1]])
