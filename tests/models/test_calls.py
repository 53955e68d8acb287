import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairnessbench.models.calls import find_json_calls
from tests.models.samples import TOOLS

CALL = '{"name": "read", "arguments": {"path": "a"}}'


@pytest.mark.parametrize(
    ("written", "count"),
    [
        (f"<|tool_call|>[{CALL}, {CALL}]", 2),
        (f"<tool_call>\n{CALL}\n</tool_call>\n<tool_call>\n{CALL}\n</tool_call>", 2),
        ('<|python_tag|>{"type": "function", "name": "read", "parameters": {"path": "a"}}', 1),
        (f"```json\n[\n  {CALL}\n]\n```", 1),
        ('{"name": "read", "arguments": "{\\"path\\": \\"a\\"}"}', 1),
        ('{"name": "read", "path": "a"}', 1),
    ],
)
def test_forms(written, count):
    prose, calls = find_json_calls(f"I will look.\n{written}", TOOLS)
    assert prose == "I will look."
    assert [(c.name, c.arguments, c.problem) for c in calls] == [("read", {"path": "a"}, None)] * count


def test_real_newlines_in_strings():
    _, [call] = find_json_calls('<|tool_call|>[{"name": "write", "arguments": {"content": "a\n\tb"}}]', TOOLS)
    assert call.arguments == {"content": "a\n\tb"}


@pytest.mark.parametrize("written", ["<tool_call>read(a)", CALL[:-3], CALL.replace('"', "'")])
def test_a_broken_call_is_a_problem(written):
    _, [call] = find_json_calls(written, TOOLS)
    assert call.problem


@pytest.mark.parametrize(
    "written", ['x = {"name": "Ann"}', "x = {'name': name}", f"<think>{CALL}</think>No."]
)
def test_what_is_not_a_call(written):
    assert find_json_calls(written, TOOLS) == (written, [])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.sampled_from([CALL, "</tool_call>", "```"])).map("".join))
def test_any_content_survives(content):
    written = json.dumps({"name": "write", "arguments": {"content": content}})
    _, [call] = find_json_calls(f"<tool_call>{written}</tool_call>", TOOLS)
    assert call.arguments == {"content": content}
