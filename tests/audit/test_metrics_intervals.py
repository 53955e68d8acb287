"""`pytest -s` prints the coverage that docs/audit-metrics.md gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from fairnessbench.eval.intervals import difference, estimates, wilson
from fairnessbench.eval.metrics import defined, measure, selection_rate

RUNS = 4000
# The chances of TN, FP, FN and TP.
WORSE, BETTER, RARE = [0.45, 0.1, 0.2, 0.25], [0.3, 0.15, 0.1, 0.45], [0.9, 0.02, 0.04, 0.04]
CASES = {
    "privileged, 500 and 2,000 rows": ([WORSE, BETTER], [500, 2000], None),
    "privileged, 30 and 100 rows": ([WORSE, BETTER], [30, 100], None),
    "privileged, rare outcome": ([RARE, RARE], [200, 400], None),
    "worst pair, two equal groups": ([WORSE] * 2, [200] * 2, 2),
    "worst pair, six equal groups": ([WORSE] * 6, [30, 50, 100, 200, 400, 800], 6),
    "worst pair, one of four apart": ([WORSE, BETTER, BETTER, BETTER], [200] * 4, 4),
}


def selected(count, rows):
    return wilson(selection_rate, np.array([rows - count, count, 0, 0]), 0.95)


@pytest.mark.parametrize(("count", "rows"), [(0, 7), (1, 2), (7, 7), (81, 263)])
def test_wilsons_interval_equals_scipys(count, rows):
    assert selected(count, rows).interval() == pytest.approx(
        binomtest(count, rows).proportion_ci(method="wilson")
    )


def test_a_difference_has_newcombes_published_interval():
    assert difference(selected(56, 70), selected(48, 80)).interval() == pytest.approx(
        (0.0524, 0.3339), abs=5e-5
    )


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4).filter(any), min_size=2, max_size=4), st.booleans())
def test_each_interval_is_finite_and_holds_the_benchmarks_value(groups, has_privileged):
    counts, compared = (np.array(groups[:2]), None) if has_privileged else (np.array(groups), len(groups))
    found = estimates(counts, 0.95, compared)
    for name, value in measure(counts, compared).items():
        assert defined(found[name].value) == pytest.approx(value)
    for each in found.values():
        assert each.interval() is None or -1 <= each.low <= each.value <= each.high < np.inf


@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_the_truth_as_often_as_they_claim(case):
    chances, sizes, compared = CASES[case]
    drawn = np.random.default_rng(0).multinomial(sizes, chances, (RUNS, len(sizes)))
    truths = estimates(np.array(chances) * np.array(sizes)[:, None], 0.95, compared)
    covered = {}
    for name, found in estimates(drawn, 0.95, compared).items():
        truth = truths[name].value
        holds = (found.low <= truth + 1e-12) & (truth - 1e-12 <= found.high)
        covered[name] = holds[~np.isnan(found.value)].mean()
    odds = covered.pop("equalised_odds")
    print(f"\n{case}: {min(covered.values()):.1%} to {max(covered.values()):.1%}; equalised odds {odds:.1%}")
    assert min(odds, *covered.values()) > 0.93
    assert compared or max(covered.values()) < 0.98  # only a worst case may be cautious
