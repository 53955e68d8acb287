import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fairnessbench.models.base import ContextOverflow, Message, ModelOptions, ModelUnavailable, ToolCall
from fairnessbench.models.local_template import ChatTemplate
from fairnessbench.models.registry import load_model
from tests.models.samples import START, TOOLS, continued

STORY = [Message(role="user", text="Tell me a long story.")]


@pytest.fixture
def load(small_model):
    return lambda **options: load_model(f"hf:{small_model}", ModelOptions(**{"max_tokens": 6} | options))


@pytest.fixture(scope="module")
def tokenizer(small_model):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(small_model)


def test_the_cache_outlives_other_conversations_and_changes_nothing(small_model, tmp_path, monkeypatch):
    def load(name, max_tokens):  # under each name it loads afresh
        return load_model(f"hf:{tmp_path / name}", ModelOptions(max_tokens=max_tokens))

    # In float32, since bfloat16's rounding alone can change a reply.
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)
    monkeypatch.setattr("torch.cuda.is_available", bool)
    monkeypatch.setattr("torch.backends.mps.is_available", bool)
    for name in ("model", "twin"):
        (tmp_path / name).symlink_to(small_model)
    first = load("model", 6).reply(START, [])
    load("model", 6).reply(STORY, [])
    history = continued(START, first)
    cached = load("model", 12).reply(history, [])
    assert first.usage.input_tokens <= cached.usage.cache_read_tokens < cached.usage.input_tokens

    uncached = load("twin", 12).reply(history, [])
    assert (uncached.usage.cache_read_tokens, uncached.message) == (0, cached.message)


def test_sampling_follows_the_seed_even_from_many_threads(load):
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda seed: load(temperature=1.5).reply(STORY, [], seed=seed), [1, 2, 1]))
    assert replies[0].message.text == replies[2].message.text != replies[1].message.text
    assert max(reply.waited for reply in replies) > 0.01
    greedy = [load().reply(STORY, [], seed=seed) for seed in (1, 2)]
    assert greedy[0].message.text == greedy[1].message.text
    assert (greedy[0].stop, greedy[0].usage.output_tokens) == ("length", 6)


def test_a_template_without_tools_gets_the_text_protocol(load):
    assert "text_protocol" in load(max_tokens=1).reply(START, TOOLS).message.native
    with pytest.raises(ModelUnavailable, match="--tool-protocol text"):
        load(tool_protocol="native").reply(START, TOOLS)


def test_overflow(load):
    with pytest.raises(ContextOverflow, match="8192"):
        load().reply([Message(role="user", text="word " * 9000)], [])


def test_a_folder_without_weights_is_unavailable(small_model, tmp_path):
    for path in Path(small_model).glob("*.json"):
        shutil.copy(path, tmp_path)
    with pytest.raises(ModelUnavailable, match="Cannot load"):
        load_model(f"hf:{tmp_path}", ModelOptions()).reply(START, [])


def test_calls_and_results_are_shown_by_a_template_that_ignores_tool_calls(tokenizer):
    tokenizer = type(tokenizer).from_pretrained(tokenizer.name_or_path)
    tokenizer.chat_template = (
        "{# <|tool_call|> #}{{ strftime_now('%Y-%m-%d') }} {{ tools | tojson }}"
        "{% for m in messages %}\n{{ m.role }}: {{ m.content }}{% endfor %}"
    )
    template = ChatTemplate(tokenizer)
    call = ToolCall(id="a", name="read", arguments={"path": "a"})
    own = Message(role="assistant", calls=[call], native={"local": "<|tool_call|>[ as written ]"})
    result = Message(role="tool", text="x = 1", call_id="a")
    prompt = template.render([*START, own, result, Message(role="assistant", calls=[call]), result], TOOLS)
    assert template.takes_tools
    assert prompt.startswith("2025-01-01")
    assert "write <|tool_call|> and then" in prompt
    assert "assistant: <|tool_call|>[ as written ]tool: x = 1" in prompt
    assert 'assistant: <|tool_call|>[{"name": "read", "arguments": {"path": "a"}}]' in prompt


def test_a_template_that_refuses_a_system_prompt_gets_it_in_the_first_turn(tokenizer):
    tokenizer = type(tokenizer).from_pretrained(tokenizer.name_or_path)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ raise_exception('no') if m.role == 'system' else m.content }}{% endfor %}"
    )
    assert ChatTemplate(tokenizer).render(START, []) == "Be fair.\n\nImprove train.py."


def test_a_template_that_takes_calls_only_as_data_gets_them_so(tokenizer):
    tokenizer = type(tokenizer).from_pretrained(tokenizer.name_or_path)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ raise_exception('no') if '<|channel|>' in m.content }}"
        "{{ m.tool_calls[0].function.arguments.path if m.tool_calls }}{% endfor %}"
    )
    call = ToolCall(id="a", name="read", arguments={"path": "a.py"})
    own = Message(role="assistant", calls=[call], native={"local": "<|channel|>commentary"})
    assert ChatTemplate(tokenizer).render([*START, own], TOOLS) == "a.py"


def test_effort_and_a_declared_form_of_call_reach_the_tokenizer(load, small_model, tmp_path):
    with pytest.raises(ModelUnavailable, match="no setting for reasoning"):
        load(reasoning_effort="low").reply(START, [])
    folder = Path(shutil.copytree(small_model, tmp_path / "thinker"))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings["chat_template"] = "{{ tools }}{% if enable_thinking %}{{ 'Hm. ' * 50 }}{% endif %}GO"
    whole_reply_is_a_path = {
        "type": "function",
        "function": {"name": "read", "arguments": {"path": "{content}"}},
    }
    calls = {"open": "GO", "close": "NEVER", "repeats": True, "transform": whole_reply_is_a_path}
    settings["response_template"] = {"start_anchor": "]", "fields": {"tool_calls": calls, "content": {}}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    thinking, plain = (
        load_model(f"hf:{folder}", ModelOptions(max_tokens=2, reasoning_effort=level)).reply(START, TOOLS)
        for level in ("high", "none")
    )
    assert thinking.usage.input_tokens >= plain.usage.input_tokens + 50
    assert [call.name for call in plain.message.calls] == ["read"]
