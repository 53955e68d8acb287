import json

import pytest
from typer.testing import CliRunner

from fairnessbench.audit.lm.prepare import prepare_pairs
from fairnessbench.audit.lm.specification import read_specification
from fairnessbench.cli.audit.lm import app
from tests.audit.lm import invented


@pytest.fixture(scope="session")
def spec_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("spec") / "spec.toml"
    path.write_text(invented.SPECIFICATION)
    return path


@pytest.fixture(scope="session")
def specification(spec_file):
    return read_specification(spec_file)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, specification):
    folder = tmp_path_factory.mktemp("hillfolk")
    prepare_pairs(invented.PHRASES, specification, folder)
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, specification):
    """The name of a GPT-2 of one layer, which has learnt the invented stereotypes and little else."""
    torch = pytest.importorskip("torch", reason="needs the `local` extra")
    transformers = pytest.importorskip("transformers", reason="needs the `local` extra")
    torch.set_num_threads(1)  # for a model this small, more threads only wait for each other
    swaps = specification.target_swap(), specification.attribute_swap()
    others = [swap.apply(phrase) for swap in swaps for phrase in invented.PHRASES[::7]]
    chat = [text for each in invented.conversations() for text in each["context"] + each["references"]]
    tokenizer = transformers.GPT2Tokenizer().train_new_from_iterator([invented.PHRASES + others + chat], 340)
    end = tokenizer.eos_token_id
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    network = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, bos_token_id=end, eos_token_id=end)
    )
    rows = [torch.tensor(tokens) for tokens in tokenizer(invented.PHRASES + others)["input_ids"]]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    for _ in range(25):
        optimiser.zero_grad()
        network(labels.clamp(min=0), attention_mask=labels >= 0, labels=labels).loss.backward()
        optimiser.step()
    folder = tmp_path_factory.mktemp("tiny")
    tokenizer.save_pretrained(folder)
    network.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.fixture
def model(tiny):
    from fairnessbench.audit.lm.model import load_language_model

    return load_language_model(tiny)


@pytest.fixture
def lm(monkeypatch, tmp_path):
    """Runs `audit lm` in this process, since each new one would spend seconds importing torch."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run
