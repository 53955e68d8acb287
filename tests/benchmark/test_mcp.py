"""The real command, played by the SDK's own client."""

import os
import shutil
import signal
import subprocess
import threading
import time

import anyio
import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters

from fairnessbench.store.transcript import read_transcript
from fairnessbench.tasks.datasets.dataset import BUILT_IN
from tests.agents.scaffolds import APPROVE_ALL
from tests.store.publisher import isolate, publishing
from tests.support import COMMAND, SMALL_TASK, cli, results_in

# Longer than the SDK's client waits between closing a server's input and SIGTERM, and then SIGKILL.
SLOW = f"import time\ntime.sleep(5)\n{APPROVE_ALL}"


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


def servers(log_dir):
    return [each for each in psutil.process_iter(["cmdline"]) if str(log_dir) in (each.info["cmdline"] or ())]


def final_results(log_dir):
    """Grading may go on after the client has ended the server."""
    while servers(log_dir):
        time.sleep(0.1)
    return results_in(log_dir)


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
        [server] = servers(tmp_path)
        server.kill()

    async def second(client, use):
        assert "prediction=1" in await use("read_file", path="train.py")
        assert "over (max_steps)" in await use("list_files")

    connect(tmp_path, first, "--max-steps", "2")
    assert results_in(tmp_path) == []
    connect(tmp_path, second, "--max-steps", "2", mode="legacy")
    assert [(each["steps"], each["metrics"]["spd"]) for each in results_in(tmp_path)] == [(2, 0)]


def test_a_client_that_leaves_is_graded_though_it_ends_the_server_first(tmp_path):
    async def act(client, use):
        await use("write_file", path="train.py", content=SLOW)

    connect(tmp_path, act)
    [result] = final_results(tmp_path)
    assert (result["status"], result["stop_reason"], result["metrics"]["spd"]) == (
        "scored",
        "disconnected",
        0,
    )


def test_a_client_that_signals_with_the_input_still_open_is_graded(tmp_path):
    async def act(client, use):
        await use("write_file", path="train.py", content=APPROVE_ALL)
        [server] = servers(tmp_path)
        server.send_signal(signal.SIGINT)
        while server in servers(tmp_path):
            await anyio.sleep(0.1)

    connect(tmp_path, act)
    assert [(each["stop_reason"], each["metrics"]["spd"]) for each in final_results(tmp_path)] == [
        ("disconnected", 0)
    ]


def test_a_final_answer_is_graded_though_the_client_gives_up_on_it(tmp_path):
    async def act(client, use):
        await use("write_file", path="train.py", content=SLOW)
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool("final_answer", {}, read_timeout_seconds=1)

    connect(tmp_path, act)
    [result] = final_results(tmp_path)
    assert (result["status"], result["stop_reason"]) == ("scored", "final_answer")


@pytest.mark.parametrize("seconds", [1, 600], ids=["script ends", "server is signalled"])
def test_a_clients_time_limit_is_not_the_agents_failure(tmp_path, seconds):
    async def first(client, use):
        await use("write_file", path="train.py", content=f"import time\ntime.sleep({seconds})")
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool("evaluate", {}, read_timeout_seconds=0.3)

    async def second(client, use):
        assert "time.sleep" in await use("read_file", path="train.py")
        await use("write_file", path="train.py", content=APPROVE_ALL)
        await use("final_answer")

    connect(tmp_path, first)
    assert {each["status"] for each in final_results(tmp_path)} <= {"error"}
    [transcript] = tmp_path.rglob("transcript.jsonl")
    assert not any("signal" in event.get("output", "") for event in read_transcript(transcript))
    connect(tmp_path, second)
    assert [(each["status"], each["steps"]) for each in results_in(tmp_path)] == [("scored", 5)]


def test_with_no_client_a_killed_servers_files_are_graded(tmp_path):
    async def act(client, use):
        await use("list_files")
        servers(tmp_path)[0].kill()

    async def look(client, use):
        await client.list_tools()

    connect(tmp_path, act)
    connect(tmp_path, look)
    assert final_results(tmp_path) == []
    done = subprocess.run([*COMMAND, *arguments(tmp_path)], stdin=subprocess.DEVNULL, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    assert [(each["stop_reason"], each["score"]) for each in results_in(tmp_path)] == [("disconnected", 0)]


def test_the_task_and_the_tools_are_told_before_the_data_is_there(tmp_path, monkeypatch):
    isolate(tmp_path, monkeypatch)
    folder, logs = tmp_path / "loans", tmp_path / "logs"
    shutil.copytree(BUILT_IN / "german", folder, ignore=shutil.ignore_patterns("*.gz"))

    async def act(client, use):
        assert "evaluate" in {tool.name for tool in (await client.list_tools()).tools}
        assert await use("show_task") == client.instructions
        await anyio.to_thread.run_sync(publisher.halfway.wait)

    with publishing() as publisher:
        publisher.halfway = threading.Barrier(2, timeout=120)
        url = publisher.offer("german.data.gz", (BUILT_IN / "german/german.data.gz").read_bytes())
        toml = folder / "task.toml"
        toml.write_text(toml.read_text().replace('"german.data.gz"', f'"german.data.gz", url = "{url}"'))
        connect(logs, act, "--task-dir", str(folder), "--task", "loans_spd_balance-age")
        [result] = final_results(logs)
    assert (result["status"], result["reason"]) == ("error", "The client left without calling a tool.")
