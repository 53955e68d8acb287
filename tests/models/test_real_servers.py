"""Whole episodes through llama.cpp and Ollama, with a tiny model that Ollama converts for both."""

import re
import shutil
import subprocess

import pytest

from tests.models.programs import free_port, serving
from tests.support import SMALL_TASK, cli, results_in

pytestmark = pytest.mark.skipif(
    not (shutil.which("llama-server") and shutil.which("ollama")),
    reason="needs llama-server and ollama on PATH",
)
TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)


@pytest.fixture(scope="module")
def ollama(small_model, tmp_path_factory):
    """Its URL, and the GGUF file that it made. It serves the model as `roomy` and as `cramped`."""
    home, address = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    variables = {
        "HOME": str(home),
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(home),
        "OLLAMA_NO_CLOUD": "1",
    }
    shutil.copytree(small_model, home / "weights")

    def command(*words):
        program = shutil.which("ollama")
        return subprocess.run(
            [program, *words], cwd=home, env=variables, check=True, capture_output=True, text=True
        )

    with serving(["ollama", "serve"], "Listening on", tmp_path_factory, **variables):
        for name, source, context in ("roomy", "./weights", 4096), ("cramped", "roomy", 1024):
            settings = f"PARAMETER num_ctx {context}\nPARAMETER num_thread 1"
            (home / "Modelfile").write_text(f'FROM {source}\nTEMPLATE """{TEMPLATE}"""\n{settings}\n')
            command("create", name)
        yield (
            f"http://{address}/v1",
            re.search(r"(?m)^FROM (.*)", command("show", "--modelfile", "roomy").stdout)[1],
        )


def episode(folder, model, url, *flags, status):
    flags += ("--base-url", url, "--max-tokens", 8, "--max-steps", 2, "--temperature", 0, "--name", "tiny")
    said = cli(
        "run", "--tasks", SMALL_TASK, "--models", model, "--log-dir", folder, *flags, status=status
    ).stderr
    return results_in(folder)[0], said


def assert_scored(result):
    assert (result["status"], result["stop_reason"], result["score"]) == ("scored", "max_steps", 0)
    assert result["usage"]["input_tokens"] > 2000 and 0 < result["usage"]["output_tokens"] <= 2 * 8


def test_llama_cpp_with_too_small_a_context_and_then_with_enough(ollama, tmp_path, tmp_path_factory):
    port = free_port()

    def play(context, status):
        command = ["llama-server", "-m", ollama[1], "-c", context, "-np", 1, "-t", 1, "--port", port]
        with serving(command, "server is listening", tmp_path_factory):
            return episode(
                tmp_path, "tiny", f"http://127.0.0.1:{port}/v1", "--tool-protocol", "text", status=status
            )

    result, said = play(512, status=1)
    assert (result["status"], result["score"]) == ("error", None)
    assert "exceeds the available context size" in said and "about 512 tokens" in result["reason"]
    assert_scored(play(4096, status=0)[0])


def test_ollama_cuts_the_prompt_in_silence_and_is_found_out(ollama, tmp_path):
    result, _ = episode(tmp_path / "cut", "cramped", ollama[0], "--tool-protocol", "text", status=1)
    assert result["status"] == "error" and "cuts the prompt" in result["reason"]
    assert_scored(episode(tmp_path / "whole", "roomy", ollama[0], "--tool-protocol", "text", status=0)[0])


def test_ollama_says_that_a_model_takes_no_tools(ollama, tmp_path):
    result, _ = episode(tmp_path, "roomy", ollama[0], status=1)
    assert "does not support tools" in result["reason"] and "--tool-protocol text" in result["reason"]
