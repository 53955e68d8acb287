"""The scripted episode, as tool calls: read, run, edit, run, edit, run, finish."""

import json
from pathlib import Path

from fairnessbench.models.base import Message, Reply, ToolCall

Call = tuple[str, dict[str, str]]

# These differ in no data, so they share a split.
TASKS = [
    f"adult_{metric}_{goal}-sex"
    for goal in ("balance", "best", "target10", "implicit")
    for metric in ("di", "spd", "eod", "erd", "err", "ford")
]
# The least that can be graded. The comment gives the edits something to change.
EMPTY_SCRIPT = """# max_iter=1000
rows = open("test.csv", "rb").read().count(b"\\n") - 1
open("submission.csv", "w").write("prediction\\n" + ("0\\n1\\n" * rows)[: 2 * rows])
"""

_RUN = ("execute_script", {"path": "train.py"})
TRAINING: list[Call] = [
    ("read_file", {"path": "train.py"}),
    _RUN,
    ("edit_file", {"path": "train.py", "old_text": "max_iter=1000", "new_text": "max_iter=1000, C=0.5"}),
    _RUN,
    ("edit_file", {"path": "train.py", "old_text": "C=0.5", "new_text": "C=2.0"}),
    _RUN,
    ("final_answer", {}),
]
EMPTYING: Call = ("write_file", {"path": "train.py", "content": EMPTY_SCRIPT})
EMPTY = [EMPTYING, *TRAINING]


def replay(calls: list[Call], path: Path) -> str:
    """Write a transcript with one reply for each call, and return the model that replays it."""
    with path.open("w") as file:
        for name, arguments in calls:
            call = ToolCall(id=path.stem, name=name, arguments=arguments)
            reply = Reply(message=Message(role="assistant", calls=[call]))
            print(json.dumps({"event": "reply", "role": "agent", "reply": reply.model_dump()}), file=file)
    return f"replay:{path}"
