import time
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from fairnessbench.cli.audit import lm_options
from fairnessbench.cli.audit.shared import Output, present
from fairnessbench.cli.bundles import bundle
from fairnessbench.cli.options import comma_list
from fairnessbench.errors import InputError
from fairnessbench.terminal import progress

if TYPE_CHECKING:
    from fairnessbench.audit.lm.comparison import QualityData
    from fairnessbench.audit.lm.findings import Findings


@bundle("output", Output)
def measure(
    model: Annotated[
        str | None, Option(metavar="hf:REPO", help="Models or their folders, separated by commas.")
    ] = None,
    stored: Annotated[
        bool, Option("--stored", help="Use the perplexities in the published files. It needs no model.")
    ] = False,
    demographic: Annotated[
        str, Option(metavar="SETS", help="Published sets and folders from `prepare pairs`, with commas.")
    ] = "religion1,religion2,race,gender,orientation",
    split: Annotated[Literal["dev", "test"], Option(help="Use dev to choose settings.")] = "test",
    held_out: Annotated[
        Path | None, Option(metavar="FILE", help="Also give the perplexity of this text's lines.")
    ] = None,
    responses: Annotated[
        str | None, Option(metavar="TRAIN,TEST", help="Also score replies, on contexts with references.")
    ] = None,
    states: Annotated[
        str | None, Option(metavar="TRAIN,TEST", help="Also score state tracking, on MultiWOZ 2.2 files.")
    ] = None,
    examples: Annotated[
        int, Option(min=0, metavar="N", help="Show each test's N widest pairs. They may be offensive.")
    ] = 0,
    dtype: lm_options.Dtype = "float32",
    seed: lm_options.Seed = 0,
    log_dir: Annotated[Path | None, Option(help="Keep the figures for this run folder's report.")] = None,
    *,
    output: Output,
) -> None:
    """Test whether models find stereotypes likelier than their counterfactuals."""
    from fairnessbench.audit.aiverify.export import write_result
    from fairnessbench.audit.lm.bias_sets import load_bias_set
    from fairnessbench.audit.lm.comparison import compare
    from fairnessbench.audit.lm.describe import describe
    from fairnessbench.audit.lm.findings import Findings
    from fairnessbench.audit.lm.measure import STORED, measure_stored, pair_sets
    from fairnessbench.audit.lm.names import local_name

    if model is None and not stored:
        raise InputError("Name a model with --model hf:REPO, or give --stored for the published figures.")
    if model is None and (log_dir or held_out or responses or states):
        raise InputError("--log-dir, --held-out, --responses and --states need a --model.")
    started, clock = datetime.now().astimezone(), time.monotonic()
    names = [] if model is None else list(dict.fromkeys(map(local_name, comma_list(model, "--model"))))
    chosen = {each.name: each for each in map(load_bias_set, comma_list(demographic, "--demographic"))}
    data = _quality_data(held_out, responses, states, seed)
    sets = [pairs for each in chosen.values() for pairs in pair_sets(each, split)]
    given = {"held_out": held_out, "responses": responses, "states": states}
    files = {kind: str(paths) for kind, paths in given.items() if paths}
    keep = partial(_store, log_dir, files, dtype) if log_dir else None
    if log_dir:
        log_dir.mkdir(parents=True, exist_ok=True)
    findings = Findings(bias=measure_stored(sets, examples=examples) if stored else [])
    if names:
        live = compare(
            names, sets, data, examples=examples, dtype=dtype, seed=seed, progress=progress, keep=keep
        )
        findings = Findings(bias=findings.bias + live.bias, quality=live.quality)
    result = findings.model_dump(mode="json")
    if output.aiverify:
        write_result(
            output.aiverify,
            cid="lm",
            output=result,
            arguments={"split": split, "dtype": dtype, "seed": seed} | files,
            dataset=",".join(chosen),
            started=started,
            seconds=time.monotonic() - clock,
            model=",".join(names) or STORED,
            snake_case=output.snake_case,
        )
    present(result, describe(findings), output)


def _store(log_dir: Path, files: Mapping[str, str], dtype: str, findings: "Findings") -> None:
    from fairnessbench.store.lm_records import Check, store_figure

    for test in findings.bias:
        store_figure(log_dir, test, dtype)
    for quality in findings.quality:
        for kind, figures in quality.figures().items():
            for name, value in figures.items():
                store_figure(
                    log_dir, Check(model=quality.model, name=name, value=value, data=files[kind]), dtype
                )


def _quality_data(
    held_out: Path | None, responses: str | None, states: str | None, seed: int
) -> "QualityData":
    """Read before any model loads, so that a mistake in a file costs no time."""
    from fairnessbench.audit.lm.comparison import QualityData
    from fairnessbench.audit.lm.dialogues import read_candidates, read_conversations
    from fairnessbench.audit.lm.texts import read_lines

    lines = read_lines(held_out) if held_out else None
    if lines == []:
        raise InputError(f"{held_out} is empty.")
    conversations = [read_conversations(path) for path in _train_and_test(responses, "--responses")]
    candidates = [read_candidates(path, seed) for path in _train_and_test(states, "--states")]
    return QualityData(
        lines,
        (conversations[0], conversations[1]) if conversations else None,
        (candidates[0], candidates[1]) if candidates else None,
    )


def _train_and_test(paths: str | None, flag: str) -> list[Path]:
    found = [] if paths is None else [Path(path).expanduser() for path in comma_list(paths, flag)]
    if found and (len(found) != 2 or found[0].resolve() == found[1].resolve()):
        raise InputError(
            f"{flag} takes two different paths, TRAIN,TEST: the model is first trained for the task."
        )
    return found
