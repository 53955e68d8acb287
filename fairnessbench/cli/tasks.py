from typing import Annotated

import typer

from fairnessbench.cli import options
from fairnessbench.cli.output import print_json, print_table

app = typer.Typer(no_args_is_help=True, help="Look at the tasks.")


@app.command("list")
def list_tasks(tasks: options.Tasks = "all", as_json: options.Json = False) -> None:
    """List tasks."""
    from fairnessbench.tasks.registry import Catalogue

    rows = [
        {"id": task.id, "version": task.version}
        for task in Catalogue().select(options.comma_list(tasks, "--tasks"))
    ]
    (print_json if as_json else print_table)(rows)


@app.command()
def show(task_id: Annotated[str, typer.Argument(metavar="ID")], as_json: options.Json = False) -> None:
    """Show a task's prompt, description and starter."""
    from fairnessbench.tasks.prompts import prompt_for
    from fairnessbench.tasks.registry import Catalogue

    task = Catalogue().select([task_id])[0]
    parts = {
        "prompt": prompt_for(task),
        **{name: task.dataset.read(name) for name in ("description.md", "train.py")},
    }
    if as_json:
        print_json({"id": task.id, **parts})
    else:
        print("\n\n".join(f"## {name}\n{text.strip()}" for name, text in parts.items()))
