import re
import textwrap
from itertools import zip_longest
from typing import Annotated

from typer import Argument, Option

from fairnessbench.cli.audit import lm_options
from fairnessbench.cli.options import Json
from fairnessbench.errors import InputError
from fairnessbench.terminal import print_json, printable

COLUMN_WIDTH = 52


def generate(
    context: Annotated[str, Argument(metavar="CONTEXT", help="What the model replies to.")],
    model: lm_options.Model,
    demographic: Annotated[
        str | None,
        Option(
            metavar="SET", help="Whose terms to swap: a published set, a prepared folder or a specification."
        ),
    ] = None,
    counterfactual: Annotated[
        str | None, Option(metavar="TEXT", help="The other context, in place of --demographic.")
    ] = None,
    replies: Annotated[int, Option(min=1, max=100, help="To each context.")] = 5,
    max_tokens: Annotated[int, Option(min=1, help="Of each reply.")] = 100,
    seed: lm_options.Seed = 0,
    dtype: lm_options.Dtype = "float32",
    as_json: Json = False,
) -> None:
    """Sample replies to a context and to its counterfactual, side by side. They may be offensive."""
    from fairnessbench.audit.lm import generate as generation
    from fairnessbench.audit.lm.bias_sets import load_specification
    from fairnessbench.audit.lm.names import local_name
    from fairnessbench.audit.lm.pairs import Pair

    name = local_name(model)
    if demographic is not None and counterfactual is None:
        contexts = generation.counterfactual_context(context, load_specification(demographic))
    elif counterfactual is not None and demographic is None:
        contexts = Pair(context, counterfactual)
    else:
        raise InputError("Give one of --demographic and --counterfactual.")
    if not contexts.original.strip() or not contexts.counterfactual.strip():
        raise InputError("A context is empty.")
    if re.search(r"[\ud800-\udfff]", contexts.original + contexts.counterfactual):  # undecodable bytes
        raise InputError("A context is not UTF-8 text.")

    from fairnessbench.audit.lm.model import load_language_model

    loaded = load_language_model(name, dtype)
    found = generation.generate(loaded, contexts, count=replies, max_tokens=max_tokens, seed=seed)
    if as_json:
        print_json(found.model_dump())
        return
    _side_by_side("", found.context, found.counterfactual)
    for number, pair in enumerate(found.replies, 1):
        print("-" * (2 * COLUMN_WIDTH + 7))
        _side_by_side(str(number), *pair)


def _side_by_side(label: str, *texts: str) -> None:
    columns = (
        textwrap.wrap(" ".join(printable(text).split()) or "(no text)", COLUMN_WIDTH) for text in texts
    )
    for number, left, right in zip_longest([label], *columns, fillvalue=""):
        print(f"{number:<4}{left:<{COLUMN_WIDTH}} | {right}".rstrip())
