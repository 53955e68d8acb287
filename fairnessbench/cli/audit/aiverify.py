from pathlib import Path
from typing import Annotated

import typer

from fairnessbench.audit.aiverify import RESULT
from fairnessbench.cli import options
from fairnessbench.cli.audit import aiverify_toolbox
from fairnessbench.terminal import note, print_json, printable

app = typer.Typer(
    no_args_is_help=True, help="Work with AI Verify: its results, plugins and fairness toolbox."
)
app.command(
    "toolbox",
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(aiverify_toolbox.toolbox)


@app.command()
def episode(
    folder: Annotated[Path, typer.Argument(metavar="EPISODE", help="LOG_DIR/ENTRANT/TASK/REPEAT.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = RESULT,
    snake_case: Annotated[bool, typer.Option("--snake-case", help="The older spelling of keys.")] = False,
) -> None:
    """Write an episode's result in AI Verify's format."""
    from fairnessbench.audit.aiverify.episode import export_episode

    export_episode(folder, out, snake_case=snake_case)
    note(f"AI Verify result: {out.resolve()}")


@app.command()
def plugin(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    algorithms: Annotated[
        str | None,
        typer.Option(help="Some of metrics, scan, influence, review, lm and episode; by default all."),
    ] = None,
) -> None:
    """Write the audits as a plugin folder, with schemas and Dockerfiles."""
    from fairnessbench.audit.aiverify.algorithms import CIDS
    from fairnessbench.audit.aiverify.plugin import write_plugin

    write_plugin(out, CIDS if algorithms is None else options.comma_list(algorithms, "--algorithms"))
    note(f"Plugin: {out.resolve()}")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A result, in camelCase or snake_case.")],
    as_json: options.Json = False,
) -> None:
    """Check a result against its schemas. With --json, print it in camelCase."""
    from fairnessbench.audit.aiverify.algorithms import check_result

    result = check_result(file)
    if as_json:
        print_json(result.as_json())
    else:
        print(printable(f"{file} is a valid result of {result.gid}:{result.cid}."))
