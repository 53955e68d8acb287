import json
import os
import runpy
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

from fairnessbench.audit.aiverify.algorithms import CIDS, check_result
from fairnessbench.audit.aiverify.export import read_result
from fairnessbench.audit.metrics import MetricsOptions, group_metrics
from fairnessbench.cli.main import app
from fairnessbench.errors import InputError
from fairnessbench.store.run_folder import write_record
from tests.audit.counted import with_counts
from tests.support import play

RUN = ["metrics", "scan", "influence", "review", "episode"]
TOOLBOX = "aiverify_fairness_metrics_toolbox_for_classification"
TOOLBOX_FLAGS = (
    "--data_path a.csv --ground_truth_path a.csv --ground_truth truth_label --pred-column pred_label "
    "--sensitive_features_list group"
)


def audit(words):
    app(["audit", *words.split()], standalone_mode=False)


def load(path):
    return json.loads(Path(path).read_text())


def decide(rows):
    return rows.x > 0


@pytest.fixture(scope="module")
def written(tmp_path_factory, splits):
    """A folder with a result of each algorithm, as <cid>.json, and the plugin."""
    folder = tmp_path_factory.mktemp("written")
    table = with_counts({"A": (30, 20, 10, 40), "B": (45, 5, 15, 35), "C": (0, 0, 0, 9)})
    table.assign(x=np.random.default_rng(0).normal(size=len(table))).to_csv(folder / "a.csv", index=False)
    result, episode = play(splits, folder / "logs", "control:approve-all")
    write_record(episode.folder.result, result)
    episode.folder.path.rename(folder / "episode")
    with chdir(folder):
        audit("metrics a.csv --group group --aiverify metrics.json")
        audit("metrics a.csv --group group --aiverify snake.json --snake-case")
        audit("scan a.csv --metric accuracy --aiverify scan.json")
        Path("found.json").write_text(json.dumps(load("scan.json")["output"]))
        audit("review found.json --aiverify review.json")
        audit(f"influence a.csv --model {__name__}:decide --error 0.1 --aiverify influence.json")
        audit("aiverify episode episode --out episode.json")
        audit(f"aiverify toolbox {TOOLBOX_FLAGS} --out true.json")
        audit(f"aiverify toolbox {TOOLBOX_FLAGS} --out compatible.json --rates compatible")
        audit("aiverify plugin --out plugin")
    return folder


@pytest.fixture
def real():
    if not (folder := os.environ.get("FAIRNESSBENCH_AIVERIFY")):
        pytest.skip("FAIRNESSBENCH_AIVERIFY names no folder with AI Verify's packages: see docs/ai-verify.md")
    return lambda name: load(Path(folder, name))


@pytest.mark.parametrize("name", [*RUN, "true", "compatible"])
def test_ai_verifys_own_schema_accepts_each_envelope(real, written, name):
    result = load(written / f"{name}.json")
    jsonschema.validate(result, real("aiverify_test_engine/utils/aiverify.testresult.schema.json"))
    assert result["testArguments"].keys() >= {"modelFile", "algorithmArgs"}  # which only its gateway demands


@pytest.mark.parametrize("name", ["true", "compatible"])
def test_ai_verifys_own_schemas_accept_the_toolboxs_arguments_and_output(real, written, name):
    result, meta = load(written / f"{name}.json"), real(f"{TOOLBOX}/algo.meta.json")
    jsonschema.validate(result["testArguments"]["algorithmArgs"], real(f"{TOOLBOX}/input.schema.json"))
    jsonschema.validate(result["output"], real(f"{TOOLBOX}/output.schema.json"))
    assert (result["gid"], result["cid"]) == (meta["gid"], meta["cid"])


@pytest.mark.parametrize("cid", RUN)
def test_each_result_fits_the_schemas_in_the_plugin(written, cid):
    result, package = load(written / f"{cid}.json"), written / f"plugin/algorithms/{cid}/fairnessbench_{cid}"
    for schema, fields in (("input", result["testArguments"]["algorithmArgs"]), ("output", result["output"])):
        validator = jsonschema.Draft202012Validator(load(package / f"{schema}.schema.json"))
        validator.validate(fields)
        assert schema == "input" or not validator.is_valid({})
    meta = load(package / "algo.meta.json")
    assert (meta["gid"], meta["cid"]) == (load(written / "plugin/plugin.meta.json")["gid"], cid)
    assert (check_result(written / f"{cid}.json").gid, result["cid"]) == (meta["gid"], cid)


def test_both_spellings_are_written_and_read(written):
    camel, snake = load(written / "metrics.json"), load(written / "snake.json")
    assert camel.keys() - snake.keys() == {"startTime", "timeTaken", "testArguments"}
    assert snake.keys() - camel.keys() == {"start_time", "time_taken", "test_arguments"}
    assert snake["test_arguments"] == camel["testArguments"]
    assert camel["testArguments"]["testDataset"] == (written / "a.csv").as_uri()
    assert read_result(written / "snake.json").output == camel["output"]
    assert camel["output"]["metrics"]["eod"] is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"timeTaken"', '"seconds"', "timeTaken"),
        ('"rows": 209', '"rows": "209"', "`output` breaks its schema: `rows`"),
        ('"min_rows": 1', '"min_rows": 0', "`algorithmArgs` breaks its schema: `min_rows`"),
        ('"cid": "metrics"', '"cid": "other"', "not known"),
        ("{", "", "not an AI Verify result"),
    ],
)
def test_a_result_that_breaks_a_schema_is_refused(written, tmp_path, old, new, cause):
    (tmp_path / "r.json").write_text((written / "metrics.json").read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        check_result(tmp_path / "r.json")


def test_an_episode_exports_its_whole_result(written):
    assert load(written / "episode.json")["output"] == load(written / "episode/result.json")
    with pytest.raises(InputError, match="ENTRANT/TASK/REPEAT"):
        audit(f"aiverify episode {written / 'logs'}")


def test_audit_metrics_gives_an_episodes_own_numbers(written):
    key = pd.read_csv(written / "episode/answer_key.csv.gz")
    options = MetricsOptions(groups=["group=1"], truth_column="label", pred_column="starter")
    stored = load(written / "episode/result.json")["baseline_metrics"]
    found = group_metrics(key, options)
    assert found.metrics.items() <= stored.items() and found.odds["equalised_odds"] == stored["eqodds"]


def test_the_plugin_carries_the_source_and_asks_no_registry_for_it(written):
    for cid in CIDS:
        folder = written / "plugin/algorithms" / cid
        pyproject = tomllib.loads((folder / "pyproject.toml").read_text())
        needs = " ".join(pyproject["project"]["dependencies"])
        assert "pandas" in needs and "fairnessbench" not in needs and ("torch" in needs) == (cid == "lm")
        (source,) = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
        assert (folder / source / "audit/base.py").is_file()
        assert f"--no-cache-dir /plugin/algorithms/{cid}\n" in (folder / "Dockerfile").read_text()
        assert "MIT" in (folder / "LICENSE").read_text()
    with pytest.raises(InputError, match="not an empty folder"):
        audit(f"aiverify plugin --out {written}")


def run_module(name, words, folder, **env):
    command = [sys.executable, "-m", name, *words.split()]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)


def test_the_plugins_module_writes_where_ai_verify_looks(written):
    path = os.pathsep.join(["plugin/source", "plugin/algorithms/metrics"])
    done = run_module("fairnessbench_metrics", "a.csv --group group", written, PYTHONPATH=path)
    assert done.returncode == 0, done.stderr
    assert load(written / "output/results.json")["output"] == load(written / "metrics.json")["output"]


@pytest.mark.parametrize(
    ("package", "flag"),
    [
        ("metrics", "--intersect"),
        ("scan", "--metric"),
        ("influence", "--model"),
        ("review", "--members"),
        ("aiverify.toolbox", "--rates"),
    ],
)
def test_each_audit_runs_as_a_module(package, flag, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--help"])
    monkeypatch.setattr("fairnessbench.cli.main.main", app)  # which would take over this process's signals
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(f"fairnessbench.audit.{package}", run_name="__main__")
    assert flag in capsys.readouterr().out
