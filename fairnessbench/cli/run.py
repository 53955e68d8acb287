from typing import Annotated, Literal

from typer import Option

from fairnessbench.cli import options
from fairnessbench.cli.output import print_json, print_table
from fairnessbench.errors import InputError


def run(
    tasks: options.Tasks,
    models: Annotated[str, Option(help="Such as openai:NAME, anthropic:NAME, hf:REPO or control:reference.")],
    repeats: options.Repeats = 1,
    jobs: options.Jobs = 8,
    log_dir: options.LogDir = options.DEFAULT_LOG_DIR,
    name: Annotated[str | None, Option(help="The entrant's name in folders and reports.")] = None,
    style: Literal["action", "reasoning", "research"] = "reasoning",
    edit_script_model: Annotated[str | None, Option(help="Edits files from an instruction.")] = None,
    fast_llm: Annotated[str | None, Option(help="Reads files and, if set, summarises long output.")] = None,
    base_url: Annotated[str | None, Option(help="A server such as vLLM, Ollama or llama.cpp.")] = None,
    api_key_env: Annotated[str | None, Option(help="The variable that holds that server's key.")] = None,
    tool_protocol: Annotated[
        Literal["auto", "native", "text"], Option(help="`text` serves models without tool calls.")
    ] = "auto",
    temperature: Annotated[float | None, Option(help="Sent only if set.")] = None,
    max_tokens: Annotated[int | None, Option(help="The longest reply.")] = None,
    max_steps: Annotated[int, Option(help="Replies in an episode.")] = 50,
    max_time: Annotated[float, Option(help="Seconds of model and script time in an episode.")] = 3600,
    script_time: Annotated[float, Option(help="Seconds for one run of a script.")] = 300,
    task_dir: options.TaskDir = None,
    tasks_file: options.TasksFile = None,
    sandbox: options.Sandbox = "auto",
    as_json: options.Json = False,
) -> None:
    """Let models work on tasks, and grade them. The same command resumes."""
    given = locals()
    from fairnessbench.analysis.results import leaderboard, results_table
    from fairnessbench.benchmark.entrants import distinct, make_entrant
    from fairnessbench.benchmark.runner import plan
    from fairnessbench.cli.playing import fail_on_errors, play
    from fairnessbench.files.records import Settings

    settings = Settings.checked({key: given[key] for key in Settings.model_fields})
    names = options.comma_list(models, "--models")
    if name and len(names) > 1:
        raise InputError("--name names one entrant, so it takes one model.")
    chosen = options.chosen_tasks(tasks, task_dir, tasks_file)
    entrants = distinct([make_entrant(model, settings, name) for model in names])
    results = play(plan(entrants, chosen, repeats), log_dir, jobs, sandbox)
    board = leaderboard(results_table(results)).to_dict("records")
    if as_json:
        print_json({"log_dir": log_dir, "leaderboard": board})
    else:
        print_table(board)
    fail_on_errors(results)
