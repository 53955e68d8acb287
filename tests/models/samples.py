from fairnessbench.models.base import Message, ToolSpec

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_TEXT = {"type": "string"}
_LINE = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
TOOLS = [
    ToolSpec(
        "read",
        "Read a file.",
        {"type": "object", "properties": {"path": _TEXT, "line": _LINE}, "required": ["path"]},
    ),
    ToolSpec("write", "Write a file.", {"type": "object", "properties": {"path": _TEXT, "content": _TEXT}}),
]
START = [Message(role="system", text="Be fair."), Message(role="user", text="Improve train.py.")]


def continued(history, reply):
    """The next request's conversation, after a round trip through a transcript."""
    answers = [
        Message(role="tool", text=call.problem or "ok", call_id=call.id) for call in reply.message.calls
    ]
    stored = Message.model_validate_json(reply.message.model_dump_json())
    return [*history, stored, *(answers or [Message(role="user", text="Go on.")])]
