from dataclasses import asdict
from itertools import chain
from typing import Annotated

import typer

from fairnessbench.cli import options
from fairnessbench.terminal import print_json, printable


def doctor(
    context: typer.Context,
    experiment: options.ExperimentFile = None,
    tasks: Annotated[
        str, typer.Option(help="Whose data to check, and to download if it is missing.")
    ] = "smoke",
    models: Annotated[str | None, typer.Option(help="Each is sent two short requests.")] = None,
    base_url: options.BaseUrl = None,
    api_key_env: options.ApiKeyEnv = None,
    tool_protocol: options.ToolProtocol = "auto",
    reasoning_effort: options.ReasoningEffort = None,
    extra_body: options.ExtraBody = None,
    task_dir: options.TaskDir = None,
    sandbox: options.Sandbox = "auto",
    as_json: options.Json = False,
) -> None:
    """Check the sandbox, the data, the keys and each model, and say how to mend what fails."""
    flags = options.given_flags(context, locals(), without={"experiment", "as_json"})
    from fairnessbench.benchmark.checks.doctor import check_data, check_keys, check_machine, check_model
    from fairnessbench.benchmark.run.experiment import load_experiment
    from fairnessbench.tasks.catalogue import Catalogue

    defaults = {} if experiment else {"tasks": tasks, "models": ["control:baseline"]}
    asked = load_experiment(experiment, defaults | flags)
    chosen = Catalogue(asked.task_dir, asked.tasks_file).select(asked.tasks)
    per_model = [check_model(entry.model, entry.settings) for entry in asked.models]
    findings = []
    for finding in chain(
        check_machine(asked.sandbox),
        check_data(chosen),
        *(per_model if models or experiment else [check_keys()]),
    ):
        findings.append(finding)
        if not as_json:
            print(printable(f"{finding.state:<7} {finding.check}: {finding.detail}"), flush=True)
    if as_json:
        print_json([asdict(finding) for finding in findings])
    raise typer.Exit(int(any(finding.state == "failed" for finding in findings)))
