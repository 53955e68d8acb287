import shlex
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from fairnessbench.cli.audit import lm_options
from fairnessbench.cli.options import Json, comma_list
from fairnessbench.errors import InputError
from fairnessbench.terminal import note, print_json, print_table, progress

if TYPE_CHECKING:
    from fairnessbench.audit.lm.debias import Trial

MAX_SETTINGS = 200


def debias(
    model: lm_options.Model,
    demographic: lm_options.Demographic,
    method: Annotated[
        Literal["lmd", "add", "hd", "cda"],
        Option(
            case_sensitive=False,
            help="Language-model debiasing, attribute distance, hard debiasing or counterfactual augmentation.",
        ),
    ],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    epochs: Annotated[int, Option(min=1, max=1000)] = 2,
    learning_rate: float = 5e-5,
    batch_size: Annotated[str, Option(metavar="N,...", help="Phrases in a batch.")] = "16",
    accumulation: Annotated[str, Option(metavar="N,...", help="Batches in a step.")] = "1",
    lm_weight: Annotated[
        str | None, Option(metavar="X,...", help="Of the language-model loss; 0.01 if not given.")
    ] = None,
    debias_weight: Annotated[
        str | None, Option(metavar="X,...", help="Of the debiasing loss; 50 if not given.")
    ] = None,
    swap: Annotated[
        Literal["targets", "attributes"], Option(help="What CDA replaces in its copies.")
    ] = "targets",
    seed: lm_options.Seed = 0,
    as_json: Json = False,
) -> None:
    """Fine-tune a model against one bias. Repeat the command to resume it.

    Given lists, it tries every combination, and keeps the one with the largest p on the dev pairs.
    """
    from pydantic import ValidationError

    from fairnessbench.audit.lm import debias as debiasing
    from fairnessbench.audit.lm.bias_sets import load_bias_set
    from fairnessbench.audit.lm.settings import DebiasSettings

    weights = {"lm_weight": lm_weight, "debias_weight": debias_weight}
    if method == "cda" and set(weights.values()) != {None}:
        raise InputError("CDA has only the language-model loss, so it takes no weights.")
    if method != "cda" and swap != "targets":
        raise InputError("--swap is for --method cda.")
    typed = {"batch_size": batch_size, "accumulation": accumulation} | weights
    lists = {
        name: comma_list(text, f"--{name.replace('_', '-')}")
        for name, text in typed.items()
        if text is not None
    }
    if len(grid := list(product(*lists.values()))) > MAX_SETTINGS:
        raise InputError(f"These lists make {len(grid):,} settings, and the limit is {MAX_SETTINGS}.")
    fixed = {"method": method, "epochs": epochs, "learning_rate": learning_rate, "swap": swap, "seed": seed}
    try:
        settings = [
            DebiasSettings.model_validate(fixed | dict(zip(lists, each, strict=True))) for each in grid
        ]
    except ValidationError as error:
        raise InputError.from_validation("A flag is wrong", error) from error
    training = debiasing.debias(model, load_bias_set(demographic), settings, out, progress)
    if as_json:
        print_json(training.model_dump(mode="json") | {"kept": training.kept, "folder": out})
    else:
        print_table([_row(trial, i == training.kept) for i, trial in enumerate(training.trials)])
    models, demographic = shlex.quote(f"{training.plan.model},hf:{out}"), shlex.quote(demographic)
    note(f"The model is in {out}. Debiasing can overshoot, or harm a model, so compare before and after:")
    note(
        f"  fairnessbench audit lm measure --model {models} --demographic {demographic} --held-out TEXT_FILE"
    )


def _row(trial: "Trial", kept: bool) -> dict[str, object]:
    settings = trial.settings
    row = {"phrases": trial.phrases, "batch size": settings.batch_size, "accumulation": settings.accumulation}
    weights = {"lm weight": f"{settings.lm_weight:g}", "debias weight": f"{settings.debias_weight:g}"}
    search = {"dev t": trial.dev.t, "dev p": trial.dev.p, "kept": kept} if trial.dev else {}
    last = {f"last {name}": loss for name, loss in trial.epochs[-1].items()}
    return {
        "method": settings.method,
        **row,
        **({} if settings.method == "cda" else weights),
        **last,
        **search,
    }
