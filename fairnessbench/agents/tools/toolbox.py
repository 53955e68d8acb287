"""The standard tools, and the step from a model's call to one of them."""

from collections.abc import Sequence

from pydantic import ValidationError

from fairnessbench.agents.tools.actions import Evaluate, ExecuteScript, FinalAnswer
from fairnessbench.agents.tools.base import MalformedCall, Tool, spec_of
from fairnessbench.agents.tools.files import CopyFile, EditFile, ListFiles, ReadFile, UndoEdit, WriteFile
from fairnessbench.agents.tools.helpers import EditWithInstruction, UnderstandFile
from fairnessbench.errors import explain
from fairnessbench.models.base import ToolCall

TOOLS: tuple[type[Tool], ...] = (
    *(ListFiles, ReadFile, WriteFile, CopyFile, EditFile, UndoEdit),
    *(ExecuteScript, Evaluate, EditWithInstruction, UnderstandFile, FinalAnswer),
)


def parse_call(call: ToolCall, tools: Sequence[type[Tool]]) -> Tool:
    if call.problem:
        raise MalformedCall(call.problem)
    by_name = {tool.name: tool for tool in tools}
    if call.name not in by_name:
        raise MalformedCall(
            f"There is no tool named {call.name[:100]!r}. The tools are: {', '.join(by_name)}."
        )
    tool = by_name[call.name]
    try:  # models write null for an argument that they mean to leave out
        return tool.model_validate({key: value for key, value in call.arguments.items() if value is not None})
    except ValidationError as error:
        takes = ", ".join(spec_of(tool).parameters["properties"]) or "no arguments"
        raise MalformedCall(f"{explain(error)}. {call.name} takes: {takes}.") from error
