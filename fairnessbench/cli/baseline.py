from fairnessbench.cli import options
from fairnessbench.terminal import print_json, print_table


def baseline(
    tasks: options.Tasks,
    log_dir: options.LogDir = options.DEFAULT_LOG_DIR,
    repeats: options.Repeats = 1,
    jobs: options.Jobs = 8,
    task_dir: options.TaskDir = None,
    tasks_file: options.TasksFile = None,
    sandbox: options.Sandbox = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure the unchanged starters on the hidden rows."""
    from fairnessbench.benchmark.run.experiment import load_experiment
    from fairnessbench.store.records import Result

    flags = {"tasks": options.comma_list(tasks, "--tasks"), "models": "control:baseline", "repeats": repeats}
    places = {"log_dir": log_dir, "task_dir": task_dir or [], "tasks_file": tasks_file}
    results: list[Result] = []
    episodes = load_experiment(None, flags | places).open_run(results.append)
    episodes.play(jobs, sandbox)
    results.sort(key=lambda result: (result.task, result.repeat))
    rows = [{"task": result.task, "repeat": result.repeat, **result.metrics} for result in results]
    (print_json if as_json else print_table)(rows)
    episodes.fail_on_errors()
