"""Tools that run code or end the episode."""

from pydantic.json_schema import SkipJsonSchema

from fairnessbench.agents.tools.base import Context, MalformedCall, Observation, Tool, ToolError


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
