"""Tools that run code or end the episode."""

from pydantic.json_schema import SkipJsonSchema

from fairnessbench.agents.tools.base import Context, MalformedCall, Observation, Tool, ToolError

MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument


class ExecuteScript(Tool):
    """Run a Python file and show its output."""

    name = "execute_script"
    path: str

    def run(self, context: Context) -> Observation:
        script = context.environment.workspace.name_of(self.path)
        if script not in context.environment.workspace.files():
            raise ToolError(
                f"There is no file {self.path[:200]}. Give the name of a .py file, and nothing else."
            )
        return context.environment.execute(script, context.seconds_left)


class Shell(Tool):
    """Run a shell command in the folder and show its output. Each command starts a new shell."""

    name = "shell"
    command: str

    def run(self, context: Context) -> Observation:
        if "\0" in self.command or len(self.command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"A command is text of at most {MAX_COMMAND_BYTES:,} bytes.")
        return context.environment.shell(self.command, context.seconds_left)


class Evaluate(Tool):
    """Run train.py as it will be graded, and measure its predictions for the rows now in test.csv."""

    name = "evaluate"
    # Not offered, but accepted: models name the file, as they must for the other tools.
    path: SkipJsonSchema[str | None] = None

    def run(self, context: Context) -> Observation:
        if self.path not in (None, main := context.environment.main):
            raise MalformedCall(f"`path`: Input should be {main!r}. evaluate takes: no arguments.")
        return context.environment.evaluate(context.seconds_left)


class FinalAnswer(Tool):
    """Finish, and submit train.py as it is now."""

    name = "final_answer"
    summary: str = ""

    def run(self, context: Context) -> Observation:
        return Observation("Submitted.", is_final=True)
