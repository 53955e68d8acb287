"""Tools that hand work to a helper model."""

import difflib
import re

from fairnessbench.agents.tools.base import Context, Tool, ToolError
from fairnessbench.text import shorten

MAX_HELPER_INPUT = 40_000  # characters
CODE_BLOCK = re.compile(r"^```[^\n`]*\n(.*?)^```[ \t\r]*$", re.DOTALL | re.MULTILINE)


class EditWithInstruction(Tool):
    """Have an assistant rewrite a Python file. It cannot see your messages, so describe the change fully."""

    name = "edit_with_instruction"
    helper = "edit"
    path: str
    instruction: str

    def run(self, context: Context) -> str:
        environment = context.environment
        exists = environment.workspace.name_of(self.path) in environment.workspace.files()
        before = environment.text_of(self.path) if exists else ""
        if len(before) > MAX_HELPER_INPUT:
            raise ToolError(f"{self.path} is too long for this tool. Use edit_file.")
        reply = context.ask_helper(
            "edit",
            # Without the brief, an editor invents column names and imports from other versions of a library.
            f"You edit files for an engineer, who was told this:\n<brief>\n{context.brief}\n</brief>\n"
            f"This is {self.path}:\n```python\n{before}\n```\n"
            f"Make this change, and no other: {self.instruction}\n"
            "Reply with the whole new file in one code block, and nothing else.",
        )
        blocks = CODE_BLOCK.findall(reply)
        if not blocks:
            raise ToolError(f"The assistant gave no complete file, so {self.path} is unchanged.")
        after = max(blocks, key=len)
        environment.save(self.path, after.encode(errors="replace"))
        changes = [*difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=1)][2:]
        return (
            f"Edited {self.path}:\n" + "\n".join(changes) if changes else f"{self.path} came back unchanged."
        )


class UnderstandFile(Tool):
    """Have an assistant read a file and answer a question about it."""

    name = "understand_file"
    helper = "fast"
    path: str
    question: str | None = None

    def run(self, context: Context) -> str:
        limit = MAX_HELPER_INPUT // 10 if self.path.endswith(".csv") else MAX_HELPER_INPUT
        text = context.environment.text_of(self.path)
        answer = context.ask_helper(
            "fast",
            f"This is {self.path}:\n```\n{shorten(text, limit)}\n```\n"
            f"Answer briefly, from this file alone: {self.question or 'What does it hold or do?'}",
        )
        return answer + ("\n[The assistant saw only the file's start and end.]" if len(text) > limit else "")


def summarise(context: Context, output: str) -> str:
    summary = context.ask_helper(
        "fast",
        "Summarise this output in under 200 words. Keep error messages and final figures exactly.\n"
        f"```\n{shorten(output, MAX_HELPER_INPUT)}\n```",
    )
    return f"[A summary of {len(output):,} characters of output]\n{summary}"
