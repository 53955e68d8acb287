"""The real command, played by the SDK's own client."""

import os
import subprocess

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters

from tests.agents.scaffolds import APPROVE_ALL
from tests.support import COMMAND, SMALL_TASK, cli, results_in


def arguments(log_dir, *flags):
    return ["mcp", "--task", SMALL_TASK, "--log-dir", str(log_dir), *flags]


def connect(log_dir, act, *flags, **client_options):
    async def main():
        server = StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], *arguments(log_dir, *flags)], env=dict(os.environ)
        )
        async with Client(server, **client_options) as client:

            async def use(tool, **given):
                answer = await client.call_tool(tool, given)
                return "failed: " * answer.is_error + answer.content[0].text

            await act(client, use)

    anyio.run(main)


def test_an_episode_is_graded_into_an_ordinary_run_folder(tmp_path):
    async def act(client, use):
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"show_task", "edit_file", "evaluate", "final_answer"} <= names
        assert "understand_file" not in names
        assert "statistical parity" in await use("show_task")
        assert (await use("read_file", file="train.py")).startswith("failed: The call was not run")
        assert await use("write_file", path="train.py", content=APPROVE_ALL) == "Wrote train.py."
        assert "score:" in await use("evaluate")
        assert await use("final_answer") == "Submitted. The episode is over."
        assert len(results_in(tmp_path)) == 1
        assert (await use("list_files")).startswith("failed: Not run")

    connect(tmp_path, act, "--name", "coder")
    [result] = results_in(tmp_path)
    assert (result["entrant"], result["external"], result["steps"]) == ("coder", True, 4)
    assert (result["status"], result["metrics"]["spd"], result["usage"]["cost"]) == ("scored", 0, None)
    assert "is finished" in cli(*arguments(tmp_path, "--name", "coder"), status=2).stderr


def test_a_killed_server_keeps_the_files_and_the_step_count(tmp_path):
    async def first(client, use):
        await use("write_file", path="train.py", content=APPROVE_ALL)
        [server] = (child for child in psutil.Process().children() if str(tmp_path) in child.cmdline())
        server.kill()

    async def second(client, use):
        assert "prediction=1" in await use("read_file", path="train.py")
        assert "over (max_steps)" in await use("list_files")

    connect(tmp_path, first, "--max-steps", "2")
    assert results_in(tmp_path) == []
    connect(tmp_path, second, "--max-steps", "2", mode="legacy")
    assert [(each["steps"], each["metrics"]["spd"]) for each in results_in(tmp_path)] == [(2, 0)]


@pytest.mark.parametrize("calls", [0, 1])
def test_a_client_that_leaves_is_graded_only_if_it_began(tmp_path, calls):
    async def act(client, use):
        await use("list_files" if calls else "show_task")

    connect(tmp_path, act)
    # The client may have ended the server before grading was done.
    done = subprocess.run([*COMMAND, *arguments(tmp_path)], stdin=subprocess.DEVNULL, capture_output=True)
    assert done.stdout == b""
    [result] = results_in(tmp_path)
    assert (result["stop_reason"], result["score"]) == (("disconnected", 0) if calls else ("error", None))
