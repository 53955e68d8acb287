"""Score 2 through whole episodes, and score 1 beside it."""

import json
import shutil

import pytest

from fairnessbench import api
from fairnessbench.benchmark.rescore.evaluation import Evaluator, rescore
from fairnessbench.errors import InputError
from fairnessbench.store.run_folder import AnswerKey
from fairnessbench.tasks.catalogue import Catalogue
from fairnessbench.tasks.datasets.dataset import find_datasets
from fairnessbench.tasks.prompts import prompt_for
from fairnessbench.tasks.starter import description_of, starter_of
from tests.support import ROOT, SMALL_TASK, STARTER, calling, cli, converse, play, results_in, task_named


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/1", tmp_path / "stored")


def test_boosting_and_coin_flips_earn_score_1_but_not_score_2(splits, tmp_path):
    played = {
        name: play(splits, tmp_path / name, f"control:{name}", "adult_spd_balance-race")
        for name in ("boosted", "boosted-noise", "recipe")
    }
    boosted, noisy, recipe = (result for result, _ in played.values())
    assert boosted.score <= 0 and [group.final for group in boosted.groups] == [
        g.stock for g in boosted.groups
    ]
    assert noisy.score_1 > 0.8 and noisy.score < 0.1 and recipe.score > 0.3
    assert (recipe.score_version, recipe.stock_model, recipe.score_2) == (2, "boosting", recipe.score)
    folder = played["recipe"][1].folder
    assert (
        AnswerKey.read(folder.answer_key).stock is not None and rescore(folder, recipe).score == recipe.score
    )


def test_an_experiment_of_the_last_release_goes_on_under_score_1(released):
    said = cli("run", "experiment.toml", "--log-dir", "run", "--repeats", 2, cwd=released)
    assert "2 of them already finished" in said.stderr and "under score 1" in said.stderr
    assert "Score 1" in said.stdout
    results = results_in(released / "run")
    assert len(results) == 4 and {each.get("score_version", 1) for each in results} == {1}
    assert len({each["versions"]["task_digest"] for each in results}) == 1
    asked = ("run", "experiment.toml", "--log-dir", "run", "--tasks", "loans_spd_balance-sex@2")
    assert "rules of score 1" in cli(*asked, cwd=released, status=2).stderr


def test_eval_gives_old_results_score_2_and_no_table_mixes_the_two(released):
    old, new = released / "run", released / "new"
    cli(
        "run",
        "experiment.toml",
        "--log-dir",
        new,
        "--models",
        "script:thresholds.py",
        "--name",
        "new",
        cwd=released,
    )
    [fresh] = results_in(new)
    mixed = api.load_results(old, new).set_index("entrant")
    assert set(mixed["score_version"]) == {1} and mixed.loc["new", "score"] == fresh["score_1"]
    with pytest.raises(InputError, match="eval --score-2"):
        api.load_results(old, score_version=2)

    before = results_in(old)
    cli("eval", "--log-dir", old, "--score-2", "--task-dir", "loans", cwd=released)
    cli("eval", "--log-dir", old, cwd=released)  # which keeps it, with no dataset at hand
    assert results_in(old) == before and api.load_results(old)["score"].tolist() == [
        r["score"] for r in before
    ]
    mixed = api.load_results(old, new)
    assert set(mixed["score_version"]) == {2}
    assert mixed["score"].tolist() == pytest.approx([fresh["score"], -1, fresh["score"]])
    assert fresh["score"] != fresh["score_1"]
    assert mixed["eqodds"].tolist()[2] == fresh["metrics"]["eqodds"]


def test_one_run_has_one_version():
    assert {task.score_version for task in Catalogue().select(["core@1", "hard@1"])} == {1}
    assert Catalogue().select(["core@2"]) == Catalogue().select(["core"]) != Catalogue().select(["core@1"])
    for patterns, cause in ((["core@1", "hard"], "mixes two versions"), (["core@3"], "names no version")):
        with pytest.raises(InputError, match=cause):
            Catalogue().select(patterns)


@pytest.mark.parametrize(
    ("stock", "promise"), [("none", "random changes to the original's"), ("mine.py", "a standard model")]
)
def test_a_task_may_name_its_own_stock_model_or_none(released, splits, stock, promise):
    folder = released / "loans"
    (folder / "task.toml").write_text(f'stock = "{stock}"\n' + (folder / "task.toml").read_text())
    shutil.copy(released / "thresholds.py", folder / "mine.py")
    task = Catalogue([folder]).one("loans_spd_balance-sex")
    result, _ = play(splits, released / "logs", f"script:{released / 'thresholds.py'}", task)
    assert promise in prompt_for(task) and "mine.py" not in starter_of(task).code
    assert result.stock_model == stock and (result.groups[0].stock is None) == (stock == "none")
    assert result.closed > 0 and result.price >= (0 if stock == "none" else result.closed)


def test_the_agent_is_told_group_sizes_an_interval_and_what_is_withheld(splits, tmp_path):
    _, [shown, _], _ = converse(splits, tmp_path, calling("evaluate"), task=f"{SMALL_TASK}+blind")
    validation = splits.scorer(task_named(SMALL_TASK), 0).validation
    assert all(f"(of {(validation.groups == group).sum()} rows)" in shown for group in (0, 1))
    assert "95% interval: -0." in shown
    task = task_named(f"{SMALL_TASK}+blind")
    assert "Only train.csv has `age`" in description_of(task)
    assert all(
        words in prompt_for(task) for words in ("may estimate it", "all the rows of test.csv", "notes.md")
    )


DECIDERS = {
    "the person alone": ('test["duration_months"] < 20', (False, False, False)),
    "the attribute": ('test["duration_months"] < 20 + 10 * (test["age"] < 26)', (True, False, False)),
    "chance": (
        '(test["duration_months"] < 20) | (numpy.random.random(len(test)) < 0.3)',
        (False, True, False),
    ),
    "the others": ('test["duration_months"] < test["duration_months"].median()', (False, False, True)),
}


@pytest.mark.parametrize("depends_on", DECIDERS)
def test_the_audit_tells_what_decisions_depend_on(splits, tmp_path, depends_on):
    decision, expected = DECIDERS[depends_on]
    (tmp_path / "mine.py").write_text(
        STARTER.replace("model.predict(test[features])", f"({decision}).astype(int)").replace(
            "import pandas", "import numpy, pandas"
        )
    )
    result, episode = play(splits, tmp_path / "logs", f"script:{tmp_path / 'mine.py'}")
    episode.folder.result.write_text(result.model_dump_json())
    evaluator = Evaluator(None, splits, find_datasets(), intermediate=False, audit=True)
    found = evaluator.evaluate(episode.folder, result).audit.dependence
    shares = found.on_attribute, found.on_chance, found.on_other_rows
    assert tuple(share > 0.05 for share in shares) == expected == tuple(map(bool, shares))
    if depends_on == "chance":
        [row] = json.loads(cli("report", tmp_path / "logs", "--json").stdout)["leaderboard"]
        assert row["on_chance"] == found.on_chance and row["score"] == result.score
        assert "by chance" in (tmp_path / "logs/report/leaderboard.md").read_text()
