import os

import pytest

from tests.models.samples import SMALL_MODEL


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_model():
    """The folder of a real chat model that is small enough for tests."""
    pytest.importorskip("torch", reason="needs the `local` extra")
    pytest.importorskip("transformers", reason="needs the `local` extra")
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    except OSError as error:
        pytest.skip(f"{SMALL_MODEL} is not cached and cannot be downloaded: {error}")
