"""Real coding agents, each inside the sandbox and against a loopback server that plays a fixed script."""

import os
from pathlib import Path

import pytest

from fairnessbench.agents.coding.program import PRESETS
from fairnessbench.store.transcript import of_kind, read_transcript
from tests.models.server import Say, Server
from tests.support import SMALL_TASK, cli, results_in

COMMANDS = ["sed -i 's/max_iter=1000/C=0.01/' train.py && python train.py", "evaluate"]
SHELLS = {
    "bash": lambda command: {"command": command, "description": "Run it"},
    "Bash": lambda command: {"command": command},
    "exec_command": lambda command: {"cmd": command, "yield_time_ms": 60_000},
    "shell_command": lambda command: {"command": command, "timeout_ms": 60_000},
}


def installed(preset):
    folder = Path(os.environ.get("FAIRNESSBENCH_TEST_AGENTS", "absent"), preset)
    if not folder.is_dir():
        pytest.skip(f"FAIRNESSBENCH_TEST_AGENTS names no folder in which {preset} is installed")
    return folder


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("mini-swe-agent", "openai:scripted"),
        ("mini-swe-agent", "anthropic:scripted"),
        ("codex", "openai:scripted"),
        ("claude-code", "anthropic:scripted"),
        ("opencode", "openai:scripted"),
        ("opencode", "anthropic:scripted"),
    ],
)
def test_a_real_agent_edits_evaluates_and_finishes(tmp_path, preset, model):
    commands = COMMANDS + ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"] * (preset == "mini-swe-agent")

    def respond(request):
        shell = next((name for name in request.tools if name in SHELLS), None)
        if not shell or request.step >= len(commands):
            return Say("Done.")
        return Say(calls=[(shell, SHELLS[shell](commands[request.step]))])

    flags = "--tasks", SMALL_TASK, "--models", model, "--agent", preset, "--agent-path", installed(preset)
    with Server(respond, strict=False) as server:
        cli("run", *flags, "--max-time", 300, "--price", "1,1", cwd=tmp_path, env=server.environment)
    [result] = results_in(tmp_path / "logs")
    assert (result["status"], result["stop_reason"]) == ("scored", "final_answer")
    assert result["versions"]["agent"] == PRESETS[preset]["version"] and not result["external"]
    assert (
        result["usage"]["input_tokens"] == 100 * len(server.requests)
        and result["validation_score"] is not None
    )
    [episode] = tmp_path.glob("logs/*/*/0")
    assert "C=0.01" in (episode / "code/train.py").read_text()
    ran, evaluated = of_kind(read_transcript(episode / "transcript.jsonl"), "tool")[:2]
    assert "Wrote 100 predictions" in ran["output"] and "95% interval" in evaluated["output"]
