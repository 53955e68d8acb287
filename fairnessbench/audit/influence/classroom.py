"""The per-value form of influence that is taught in class. It is not the paper's.

Only the rows that hold a value change, and each of the input's values is equally likely to replace it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairnessbench.audit.influence.blackbox import Answers, Model, ask
from fairnessbench.audit.influence.records import InputInfluence, Question
from fairnessbench.audit.influence.subjects import find_groups
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.tables.options import listed

MAX_VALUES = 50


def per_value_influence(
    model: Model,
    table: pd.DataFrame,
    rows: pd.DataFrame,
    inputs: Sequence[str],
    question: Question,
    at_once: bool,
) -> tuple[list[InputInfluence], Answers]:
    """The model decides every row again as it is, and then with each value of each input."""
    codes = {name: pd.factorize(rows[name], use_na_sentinel=False)[0] for name in inputs}
    examples = {name: np.unique(codes[name], return_index=True)[1] for name in inputs}  # a row for each value
    if many := [name for name in inputs if len(examples[name]) > MAX_VALUES]:
        raise InputError(
            f"The classroom form takes inputs of up to {MAX_VALUES} values, unlike {listed(many)}. "
            "Name the others with --inputs."
        )
    changed = np.array([-1, *(list(rows.columns).index(name) for name in inputs for _ in examples[name])])
    donors = np.concatenate([[0], *examples.values()])
    if (count := len(donors) * len(rows)) > question.max_predictions:
        raise InputError(f"That needs {count:,} predictions. Raise --max-predictions, or use fewer rows.")

    def recipe(numbers: Array) -> Array:
        copy, row = np.divmod(numbers, len(rows))
        return np.where(np.arange(rows.shape[1])[:, None] == changed[copy], donors[copy], row)

    answers = ask(model, rows, count, recipe, at_once=at_once)
    hits = answers.favourable(question.favourable)[answers.changed].reshape(-1, len(rows))
    grouping = find_groups(table, question)
    inside = grouping.numbers == 1
    found = []
    for name in inputs:
        after = hits[changed == list(rows.columns).index(name)]
        reread = question.measure == "classroom" and name == grouping.attribute
        members = np.broadcast_to(inside[examples[name], None] if reread else inside, after.shape)
        for code, example in enumerate(examples[name]):
            holds = codes[name] == code
            # Whole numbers, with each row counted once for each value, so that no influence gives exactly 0.
            favoured = len(after) * (hits[0] & inside & ~holds).sum() + (after & members & holds).sum()
            total = len(after) * (inside & ~holds).sum() + (members & holds).sum()
            influence = hits[0][inside].mean() - favoured / total
            found.append(InputInfluence(input=name, value=str(rows[name].iloc[example]), influence=influence))
    return found, answers
