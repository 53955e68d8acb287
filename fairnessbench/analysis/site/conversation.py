"""A transcript's events as the turns that a person reads."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairnessbench.analysis.published import without_folders
from fairnessbench.store.transcript import Event

SHORT_ARGUMENT = 60  # characters that fit beside the tool's name
SPEAKERS = {"system": "System prompt", "user": "Message to the agent"}
FAULTS = {
    "retry": "A request was sent again",
    "overflow": "The conversation did not fit",
    "error": "An error",
}
STOPS = {"length": "cut off at the token limit", "refusal": "refused"}


@dataclass
class Call:
    name: str
    short: dict[str, str]
    long: dict[str, str]
    outcome: str = "not run"
    output: str = ""
    help: list[tuple[str, str]] = field(default_factory=list)  # a helper model's role and reply


@dataclass
class Turn:
    heading: str
    text: str
    step: int | None = None  # of the agent's turns only
    remark: str = ""
    calls: list[Call] = field(default_factory=list)


def turns_of(events: Sequence[Event]) -> list[Turn]:
    turns: list[Turn] = []
    waiting: deque[Call] = deque()  # calls run in the order in which they were made
    for event in events:
        if event["event"] == "start":  # of earlier tries, only the faults are shown
            turns = [turn for turn in turns if turn.heading in FAULTS.values()]
        elif event["event"] in FAULTS:
            turns.append(
                Turn(
                    FAULTS[event["event"]], without_folders(event["message"]), remark="not shown to the agent"
                )
            )
        elif event["event"] == "message":
            turns.append(Turn(SPEAKERS[event["role"]], event["text"]))
        elif event["event"] == "reply" and event["role"] == "agent":
            message, step = event["reply"]["message"], event["step"]
            waiting = deque(map(_call, message["calls"]))
            remark = "unreadable" if event["reply"].get("problem") else STOPS.get(event["reply"]["stop"], "")
            turns.append(Turn(f"Step {step}", message["text"], step, remark, list(waiting)))
        elif event["event"] == "reply":
            waiting[0].help.append((event["role"], event["reply"]["message"]["text"]))
        elif event["event"] == "tool":
            call = waiting.popleft()
            call.outcome, call.output = event["outcome"], event["output"]
    return turns


def _call(call: Event) -> Call:
    shown = Call(call["name"], {}, {})
    for name, value in call["arguments"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        is_code = name in ("old_text", "new_text", "content") or text != " ".join(
            text.split()
        )  # spaces matter
        (shown.long if len(text) > SHORT_ARGUMENT or is_code else shown.short)[name] = text
    return shown
