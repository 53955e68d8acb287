"""The scripted episode in Inspect. It runs in Inspect's own environment, on the plan that rival.py writes."""

import csv
import json
import shlex
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import sandbox

FOLDER = Path(sys.argv[1]).parent
PLAN = json.loads(Path(sys.argv[1]).read_text())
GRADING = (
    f"mkdir grading && cp *.py train.csv grading && cd grading && cp {shlex.quote(str(FOLDER / 'hidden.csv'))} "
    f"test.csv && {PLAN['run']}"
)


async def shell(command):
    result = await sandbox().exec(["sh", "-c", command], env=PLAN["environment"])
    if not result.success:
        raise RuntimeError(result.stderr)
    return result.stdout


@tool
def execute():
    async def run(command: str) -> str:
        """Run a shell command.

        Args:
            command: The command.
        """
        return await shell(command)

    return run


def reply(messages, *_):
    step = sum(message.role == "assistant" for message in messages)
    if step < len(PLAN["commands"]):
        output = ModelOutput.for_tool_call("mockllm/model", "execute", {"command": PLAN["commands"][step]})
    else:
        output = ModelOutput.from_content("mockllm/model", "Done.")
    output.usage = ModelUsage()  # or else the mock downloads a tokenizer to count with
    return output


@scorer(metrics=[mean()])
def accuracy():
    async def score(state, target):
        await shell(GRADING)
        rows = csv.DictReader((await sandbox().read_file("grading/submission.csv")).splitlines())
        right = sum(int(row["prediction"]) == label for row, label in zip(rows, PLAN["labels"], strict=True))
        return Score(value=right / len(PLAN["labels"]))

    return score


files = {path.name: str(path) for path in (FOLDER / "workspace").iterdir()}
task = inspect_ai.Task(
    dataset=[Sample(PLAN["prompt"], files=files) for _ in range(PLAN["episodes"])],
    solver=[use_tools(execute()), generate()],
    scorer=accuracy(),
    sandbox="local",
)
(log,) = inspect_ai.eval(
    task,
    model=get_model("mockllm/model", custom_outputs=reply),
    log_dir=str(FOLDER / "logs"),
    display="none",
    max_samples=PLAN["jobs"],
    max_connections=PLAN["jobs"],
    max_subprocesses=PLAN["cores"],
)
if log.status != "success":
    sys.exit(str(log.error))
episodes = [
    {
        "accuracy": sample.scores["accuracy"].value,
        "calls": sum(message.role == "tool" and not message.error for message in sample.messages),
    }
    for sample in log.samples
]
(FOLDER / "outcome.json").write_text(json.dumps({"version": inspect_ai.__version__, "episodes": episodes}))
