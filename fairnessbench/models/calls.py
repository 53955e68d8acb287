"""Tool calls as every provider hands them on."""

import json
import re
from collections.abc import Sequence

from fairnessbench.models.base import Message, Stop, ToolCall

CUT_SHORT = "The reply reached the output limit before this call was complete. Send a shorter call."
EMPTY_REPLY = "(no reply)"  # stands in for an empty turn, which servers refuse to take back

JSON = json.JSONDecoder(strict=False)  # models often leave real newlines inside strings
# gpt-oss leaves its channel after a tool's name, and several models put a namespace before it.
_NAME_LEFTOVERS = re.compile(r"\A(?:functions\.|default_api[.:])|\s*<\|.*", re.DOTALL)
_DEEPEST_ARGUMENTS = 50


def make_call(name: object, arguments: object, call_id: object = None) -> ToolCall:
    """A call from arguments given as an object or as JSON text. What cannot be read becomes its problem."""
    call = ToolCall(id=str(call_id or ""), name=_NAME_LEFTOVERS.sub("", str(name or "")) or "unknown")
    if isinstance(arguments, str):
        try:
            arguments = JSON.decode(arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            call.problem = f"The arguments are not valid JSON: {error}."
            return call
    if _is_deeper(arguments, _DEEPEST_ARGUMENTS):  # they could not be stored
        call.problem = "The arguments are nested too deeply."
    elif isinstance(arguments, dict):
        call.arguments = arguments
    elif arguments is not None:
        call.problem = "The arguments must be a JSON object."
    return call


def give_ids(calls: Sequence[ToolCall], history: Sequence[Message]) -> None:
    """Name the calls whose id is missing or taken, in the same way on every run."""
    taken = {call.id for message in history for call in message.calls}
    for call in calls:
        if not call.id or call.id in taken:
            call.id = f"call{len(taken):05}"  # nine letters and digits, as Mistral's template demands
        taken.add(call.id)


def hold_back(calls: Sequence[ToolCall], stop: Stop) -> None:
    """Servers mend a cut call until it looks whole, so the last one of an unfinished reply never runs."""
    if calls and stop == "length":
        calls[-1].problem = CUT_SHORT
    if stop == "refusal":
        for call in calls:
            call.problem = "The provider stopped this reply, so the call was not run."


def _is_deeper(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < 0 or any(_is_deeper(each, depth - 1) for each in inner)
