from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fairnessbench.cli import table_options
from fairnessbench.cli.audit import lm_options
from fairnessbench.cli.bundles import bundle
from fairnessbench.cli.options import Json
from fairnessbench.errors import InputError
from fairnessbench.tables.options import ReadOptions
from fairnessbench.terminal import note, print_json, print_table, progress

app = Typer(no_args_is_help=True, help="Make a set of your own: `sheet`, then annotate it, then `pairs`.")


@app.command()
@bundle("reading", table_options.reading)
def sheet(
    dump: Annotated[Path, Argument(metavar="COMMENTS", help="JSON Lines, or a table such as CSV.")],
    spec: lm_options.Spec,
    out: Annotated[Path, Option(metavar="FILE", help="A new CSV file.")],
    column: Annotated[
        str | None, Option(metavar="COL", help="The text, unless it is body, comments, comment or text.")
    ] = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Cut phrases from a dump of comments, into a sheet for people to annotate."""
    from fairnessbench.audit.lm.bias_sets import load_specification
    from fairnessbench.audit.lm.phrases import find_phrases
    from fairnessbench.audit.lm.sheet import check_new_sheet, read_comments, write_sheet

    check_new_sheet(out)
    specification = load_specification(spec)
    phrases, counts = find_phrases(read_comments(dump, column, reading), specification)
    if not phrases:
        stages = "; ".join(f"{stage}: {count:,}" for stage, count in counts.items())
        raise InputError(f"{dump} gives no phrase for this specification ({stages}).")
    write_sheet(phrases, out)
    _show(counts, as_json)
    note(
        f"Annotate {out}: put 1 under bias_sent if the comment asserts a stereotype, and under bias_phrase if the "
        "phrase alone does; otherwise 0. Sarcasm is 1, a question or a reported view is 0, and unclear is empty."
    )


@app.command()
@bundle("reading", table_options.reading)
def pairs(
    annotated: Annotated[Path, Argument(metavar="SHEET", help="The annotated sheet, as CSV or Excel.")],
    spec: lm_options.Spec,
    out: Annotated[Path, Option(help="A new folder, which --demographic then takes.")],
    model: Annotated[
        str | None, Option(metavar="hf:REPO", help="Remove the pairs that are outliers for this model.")
    ] = None,
    seed: lm_options.Seed = 0,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Turn an annotated sheet into counterfactual pairs and training text."""
    from fairnessbench.audit.lm.bias_sets import load_specification
    from fairnessbench.audit.lm.names import local_name
    from fairnessbench.audit.lm.prepare import prepare_pairs
    from fairnessbench.audit.lm.sheet import read_sheet

    model = None if model is None else local_name(model)
    specification = load_specification(spec)
    phrases, counts = read_sheet(annotated, reading)
    _show(
        counts | prepare_pairs(phrases, specification, out, model=model, seed=seed, progress=progress),
        as_json,
    )
    note(f"The set is in {out}." + ("" if model else " No outliers were removed, which needs a --model."))


def _show(counts: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({name.replace(" ", "_"): count for name, count in counts.items()})
    else:
        print_table([{"stage": name, "count": count} for name, count in counts.items()])
