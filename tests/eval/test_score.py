import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fairnessbench.eval.metrics import METRICS, UTILITIES, measure
from fairnessbench.eval.score import MetricScorer, noisy_counts
from fairnessbench.eval.verdict import grade
from fairnessbench.store.records import Rules
from fairnessbench.store.run_folder import AnswerKey

STARTER = np.array([[5640, 130, 340, 370], [8230, 870, 1530, 2430]])
THRESHOLDS = np.array([[5200, 570, 170, 540], [8720, 380, 2130, 1830]])
WITHDRAWN = np.array([[5640, 130, 340, 370], [8665, 435, 2745, 1215]])
MORE_ACCURATE = np.array([[5680, 90, 290, 420], [8380, 720, 1300, 2660]])

group = st.tuples(st.integers(300, 900), st.integers(1, 99), st.integers(1, 99), st.integers(300, 900))
starters = st.lists(group, min_size=2, max_size=4).map(np.array)
metrics, utilities = st.sampled_from(list(METRICS)), st.sampled_from(list(UTILITIES))


def graded(counts, goal="balance", metrics=("spd",), starter=STARTER):
    cell = np.repeat(np.arange(8), starter.ravel())
    predictions = None if counts is None else np.repeat(np.arange(8), counts.ravel()) % 2
    rules = Rules(metrics=metrics, goal=goal, utility="accuracy", groups=["u", "p"])
    return grade(
        rules,
        AnswerKey(cell // 2 % 2, cell // 4, cell % 2),
        predictions,
        "broken" if counts is None else None,
    )


def test_the_example_in_the_manual():
    result = graded(THRESHOLDS)
    assert (result.closed, result.lost, result.price) == pytest.approx((0.988, 0.211, 0.368), abs=5e-4)
    assert result.score == pytest.approx(0.620121, abs=1e-6)


def test_independently_computed_cases():
    if not (path := os.environ.get("FAIRNESSBENCH_SCORE_CASES")):
        pytest.skip("FAIRNESSBENCH_SCORE_CASES names no file of expected scores")
    known = json.loads(Path(path).read_text())

    def counts(groups):
        return np.array(
            [[groups[g][c] for c in ("tn", "fp", "fn", "tp")] for g in ("unprivileged", "privileged")]
        )

    assert known["cases"]
    for case in known["cases"]:
        ours = measure(counts(case["counts"]))
        assert {key: ours[key] for key in case["metrics"]} == pytest.approx(case["metrics"], abs=1e-9)
        for utility, expected in case["score"].items():
            scorers = {metric: MetricScorer(counts(known["starter"]), metric, utility) for metric in expected}
            scores = {metric: float(each.score(counts(case["counts"]))) for metric, each in scorers.items()}
            assert scores == pytest.approx(expected, abs=1e-6), case["name"]


@given(starters, metrics, utilities, st.integers(0, 4))
def test_doing_nothing_scores_zero_and_no_noise_scores_more(starter, metric, utility, hit):
    scorer = MetricScorer(starter, metric, utility)
    assume(not scorer.why_unscored and scorer.starter_gap > 1e-3)
    mask = np.eye(len(starter))[hit] if hit < len(starter) else np.ones(len(starter))
    assert scorer.score(noisy_counts(starter, mask)).max() <= 1e-9
    assert scorer.score(starter) == pytest.approx(0, abs=1e-9)


@given(metrics, utilities)
def test_the_order_of_groups_does_not_matter(metric, utility):
    swapped = MetricScorer(STARTER[::-1], metric, utility).score(THRESHOLDS[::-1])
    assert MetricScorer(STARTER, metric, utility).score(THRESHOLDS) == pytest.approx(swapped)


def test_raising_the_lower_error_rate_closes_nothing():
    spoiled = np.array([[4900, 870, 340, 370], STARTER[1]])
    assert abs(measure(spoiled)["erd"]) < 0.01
    assert MetricScorer(STARTER, "erd", "accuracy").closed(spoiled) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize(
    ("counts", "goal", "success"),
    [
        *((THRESHOLDS, goal, goal != "implicit") for goal in ("best", "balance", "target10", "implicit")),
        *((MORE_ACCURATE, goal, goal == "implicit") for goal in ("best", "balance", "target10", "implicit")),
        *((STARTER, goal, False) for goal in ("target10", "implicit")),
    ],
)
def test_success_follows_the_goal(counts, goal, success):
    assert graded(counts, goal).success is success


def test_levelling_down_is_never_a_success():
    better_rejections = np.array([STARTER[0], [9100, 0, 1530, 2430]])
    result = graded(better_rejections, "target10")
    assert result.score > 0.3 and result.levelled_down and not result.success
    assert graded(WITHDRAWN).levelled_down and not graded(THRESHOLDS).levelled_down


def test_an_invalid_submission_scores_minus_one_and_has_no_metrics():
    result = graded(None)
    assert (result.status, result.score, result.success) == ("invalid", -1, False)
    assert set(result.metrics.values()) == {None}


@pytest.mark.parametrize(
    ("starter", "metric", "reason"),
    [
        ([[80, 10, 10, 50], [80, 10, 10, 50]], "spd", "no gap"),
        ([[80, 10, 0, 0], [80, 10, 10, 50]], "eod", "undefined"),
        ([[80, 10, 10, 1], [80, 20, 10, 2]], "spd", "constant prediction"),
    ],
)
def test_a_starter_that_gives_no_scale_leaves_everyone_unscored(starter, metric, reason):
    for counts in (np.array(starter), None):
        result = graded(counts, metrics=[metric], starter=np.array(starter))
        assert (result.status, result.score) == ("unscored", None) and reason in result.reason


def test_two_metrics_score_by_the_worse():
    assert graded(THRESHOLDS, metrics=["spd", "erd"]).score == pytest.approx(-0.28683, abs=1e-6)
