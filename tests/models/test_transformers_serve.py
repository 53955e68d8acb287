"""Both OpenAI APIs against a server that somebody else wrote."""

import sys
from pathlib import Path

import pytest

from fairnessbench.models.base import ContextOverflow, Message, ModelOptions, ToolCall
from fairnessbench.models.registry import load_model
from tests.models.programs import free_port, serving
from tests.models.samples import START, TOOLS, continued


@pytest.fixture(scope="module")
def url(small_model, tmp_path_factory):
    for package in ("fastapi", "uvicorn"):
        pytest.importorskip(package, reason="needs transformers[serving]")
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", small_model, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", port]
    with serving(command, "Uvicorn running", tmp_path_factory, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1"):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_a_conversation(monkeypatch, url, small_model, api):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model = load_model(
        f"openai:{small_model}", ModelOptions(base_url=url if api == "chat" else None, max_tokens=4)
    )
    turn = Message(role="assistant", calls=[ToolCall(id="a", name="read", arguments={"path": "train.py"})])
    history = [*START, turn, Message(role="tool", text="x = 1", call_id="a")]
    first = model.reply(history, TOOLS)
    second = model.reply(continued(history, first), TOOLS)
    assert api in first.message.native
    assert first.message.text
    assert first.usage.output_tokens == 4
    assert first.stop == "length"
    assert second.usage.input_tokens > first.usage.input_tokens
    with pytest.raises(ContextOverflow):
        model.reply([Message(role="user", text="word " * 9000)], [])
