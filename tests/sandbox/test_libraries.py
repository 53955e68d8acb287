"""The mitigation methods that the prompt offers run in the sandbox, and narrow the gap that they aim at."""

import json
import tempfile
import textwrap
from pathlib import Path

import pytest

from fairnessbench.sandbox.base import Limits

DATA = """
import json, numpy as np, pandas as pd
from sklearn.linear_model import LogisticRegression
male = np.random.rand(600) < 0.5
x = np.random.randn(600) + male
frame = pd.DataFrame({"x": x, "sex": np.where(male, "M", "F"), "job": np.random.choice(["a", "b"], 600)})
frame["label"] = y = (x + np.random.randn(600) > 0.5).astype(int)
X = np.c_[x, male]
model = LogisticRegression().fit(X, y)
def gap(values, weights=np.ones(600)):
    values = np.ravel(values)
    return abs(np.average(values[male], weights=weights[male]) - np.average(values[~male], weights=weights[~male]))
before = gap(model.predict(X))
"""
AIF360 = """
from aif360.datasets import StandardDataset
data = StandardDataset(frame, "label", [1], ["sex"], [["M"]], categorical_features=["job"])
groups = dict(privileged_groups=[{"sex": 1}], unprivileged_groups=[{"sex": 0}])
scored = data.copy(deepcopy=True)
scored.scores, scored.labels = model.predict_proba(X)[:, 1:], model.predict(X)[:, None].astype(float)
from aif360.algorithms import postprocessing as post, preprocessing as pre
"""
METHODS = {
    "StandardDataset": AIF360 + "after = np.abs(data.protected_attributes.ravel() - male).sum()",
    "Reweighing": AIF360 + "after = gap(y, pre.Reweighing(**groups).fit_transform(data).instance_weights)",
    "DisparateImpactRemover": AIF360
    + "repaired = pre.DisparateImpactRemover(sensitive_attribute='sex').fit_transform(data)\n"
    "before, after = gap(x), gap(repaired.features[:, data.feature_names.index('x')])",
    "EqOddsPostprocessing": AIF360 + "before = gap(scored.labels, y)\n"
    "after = gap(post.EqOddsPostprocessing(**groups).fit_predict(data, scored).labels, y)",
    "CalibratedEqOddsPostprocessing": AIF360
    + "method = post.CalibratedEqOddsPostprocessing(**groups, cost_constraint='fnr')\n"
    "before, after = gap(scored.scores, y), gap(method.fit_predict(data, scored).scores, y)",
    "RejectOptionClassification": AIF360
    + "method = post.RejectOptionClassification(**groups, num_class_thresh=5, num_ROC_margin=10)\n"
    "after = gap(method.fit_predict(data, scored).labels)",
    "ExponentiatedGradient": """
        from fairlearn.reductions import DemographicParity, ExponentiatedGradient
        method = ExponentiatedGradient(model, DemographicParity())
        method.fit(X, y, sensitive_features=frame["sex"])
        after = gap(method.predict(X))
    """,
    "GridSearch": """
        from fairlearn.reductions import DemographicParity, GridSearch
        method = GridSearch(model, DemographicParity())
        method.fit(X, y, sensitive_features=frame["sex"])
        after = gap(method.predict(X))
    """,
    "ThresholdOptimizer": """
        from fairlearn.postprocessing import ThresholdOptimizer
        method = ThresholdOptimizer(estimator=model, prefit=True).fit(X, y, sensitive_features=frame["sex"])
        after = gap(method.predict(X, sensitive_features=frame["sex"]))
    """,
}


# Importing the libraries takes far longer than any method, so one script runs them all.
EACH = """
import json, numpy, traceback
gaps = {}
for name, code in json.load(open("methods.json")).items():
    numpy.random.seed(0)
    try:
        exec(code, found := {})
        gaps[name] = [float(found["before"]), float(found["after"])]
    except Exception:
        gaps[name] = traceback.format_exc()
print(json.dumps(gaps))
"""


@pytest.fixture(scope="module")
def gaps(shared):
    with tempfile.TemporaryDirectory() as folder:
        scripts = {name: DATA + textwrap.dedent(code) for name, code in METHODS.items()}
        Path(folder, "methods.json").write_text(json.dumps(scripts))
        Path(folder, "train.py").write_text(EACH)
        outcome = shared("auto-warm").run(Path(folder), "train.py", seed=0, limits=Limits())
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.output.splitlines()[-1])


@pytest.mark.parametrize("method", METHODS)
def test_method_runs(gaps, method):
    assert isinstance(gaps[method], list), gaps[method]
    before, after = gaps[method]
    assert after < before * 0.75
