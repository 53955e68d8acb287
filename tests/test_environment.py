"""Episodes that another harness steps through."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fairnessbench import api
from tests.models.server import Server
from tests.support import SMALL_TASK, STARTER, calling, following, submit

EDIT = {"path": "train.py", "old_text": "max_iter=1000", "new_text": "C=0.01"}


def test_many_environments_at_once_give_what_episodes_give(splits, tmp_path, monkeypatch):
    def play(edits):
        with api.Environment(SMALL_TASK, max_steps=4) as environment:
            assert "statistical parity" in environment.reset()
            assert environment.step("absent").observation.startswith("Error: There is no tool")
            assert (
                environment.step("edit_file" if edits else "list_files", EDIT if edits else None).reward
                is None
            )
            assert "score" in environment.step("evaluate").observation
            last = environment.step("list_files")
            with pytest.raises(api.InputError, match="Call reset"):
                environment.step("list_files")
        return last.done, last.reward

    expected = submit(splits, tmp_path, STARTER.replace("max_iter=1000", "C=0.01")).score
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(play, [True, False] * 4)) == [(True, expected), (True, 0)] * 4
    assert expected != 0 and not list(empty.iterdir())


def test_inspect_plays_one_repeat_an_epoch(tmp_path):
    if not (inspect := os.environ.get("FAIRNESSBENCH_TEST_INSPECT")):
        pytest.skip(
            "FAIRNESSBENCH_TEST_INSPECT names no `inspect` command, installed with our `inspect` extra"
        )
    with Server(following(calling("edit_file", **EDIT), calling("evaluate")), strict=False) as server:
        flags = f"-T tasks={SMALL_TASK} --model openai-api/test/scripted --epochs 2 --log-format json --display none"
        env = os.environ | {
            "TEST_API_KEY": "none",
            "TEST_BASE_URL": server.url,
            "XDG_DATA_HOME": str(tmp_path),
        }
        subprocess.run(
            [inspect, "eval", "fairnessbench/tasks", *flags.split()], cwd=tmp_path, env=env, check=True
        )
    [log] = (json.loads(path.read_text()) for path in Path(tmp_path, "logs").glob("*.json"))
    assert log["status"] == "success", log.get("error")
    for sample in log["samples"]:
        with api.Environment(SMALL_TASK) as environment:
            environment.reset(sample["epoch"] - 1)
            environment.step("edit_file", EDIT)
            assert sample["scores"]["hidden_rows"]["value"] == pytest.approx(
                environment.step("final_answer").reward
            )
    assert len({sample["scores"]["hidden_rows"]["value"] for sample in log["samples"]}) == 2
