from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from typer import Option

from fairnessbench.cli import options
from fairnessbench.cli.output import note, print_json, print_table, tracked
from fairnessbench.errors import InputError


def evaluate(
    log_dir: options.LogDir = options.DEFAULT_LOG_DIR,
    json_folder: Annotated[Path | None, Option(help="Also write <entrant>_<task>.json files here.")] = None,
    tasks: options.Tasks = "all",
    models: Annotated[str, Option(help="Models, entrants and globs, separated by commas.")] = "*",
    as_json: options.Json = False,
) -> None:
    """Score a run again from its stored predictions, into eval.json files."""
    from fairnessbench.benchmark.evaluation import is_by, rescore, write_json_folder
    from fairnessbench.files.run_folder import find_episodes
    from fairnessbench.tasks.registry import Catalogue

    patterns, names = options.comma_list(tasks, "--tasks"), options.comma_list(models, "--models")
    patterns += [task for name, suite in Catalogue().suites.items() if name in patterns for task in suite]
    episodes = [
        (folder, result)
        for folder in find_episodes(log_dir)
        if (result := folder.read_result()).status != "error"
        and any(pattern == "all" or fnmatchcase(result.task, pattern) for pattern in patterns)
        and is_by(result, names)
    ]
    if not episodes:
        raise InputError(f"No graded episode in {log_dir} matches --tasks {tasks} and --models {models}.")
    evaluations = [rescore(*episode) for episode in tracked(episodes, "Scoring")]
    if json_folder:
        write_json_folder(evaluations, json_folder)
    if as_json:
        print_json([evaluation.model_dump() for evaluation in evaluations])
    else:
        shown = ("entrant", "task", "repeat", "status", "score")
        print_table([{key: getattr(each, key) for key in shown} | each.metrics for each in evaluations])
    for each in evaluations:
        if not each.matches_result:
            note(
                f"Warning: {each.entrant}/{each.task}/{each.repeat} now scores differently from its result.json."
            )
