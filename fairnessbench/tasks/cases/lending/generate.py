from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.tasks.cases.world import Batch

SYLLABLES = np.array([start + vowel for start in "bdfgklmnprstvz" for vowel in "aeiou"])
ACCENTS = str.maketrans("aeiou", "áéíóú")


def generate(batch: Batch, facts: Mapping[str, Any]) -> None:
    form, understated, poorer = batch.subset("units")
    has_accent, unmatched, has_no_file = batch.subset("join", (0.4, 0.04))
    _, paused_fairly, paused_in_trouble = batch.subset("deferral", (0.5, 0.06))
    channel, misread, _ = batch.subset("serving", (0.4, 0.06))
    parts = 2 if batch.strength("units") < 1 else 3

    income = np.exp(10.5 + 0.45 * batch.trait()) / np.where(poorer, parts, 1)
    amount = np.exp(9 + 0.5 * batch.normal()).round(-2).astype(int)
    score = np.where(has_no_file, 400, 650 + 80 * batch.trait()).round().clip(400, 900).astype(int)
    missed, pauses = batch.random.poisson(1, batch.count), 1 + batch.random.poisson(3, batch.count)
    deferred = np.where(paused_fairly | paused_in_trouble, pauses, 0)
    trouble = missed + deferred * paused_in_trouble
    batch.settle(2 * np.log(income) - 1.2 * np.log(amount) + score / 90 - 0.5 * trouble)

    plain = pd.Series(
        ["".join(each) for each in SYLLABLES[batch.random.randint(len(SYLLABLES), size=(batch.count, 4))]]
    )
    surname = plain.mask(
        has_accent & ~has_no_file, plain.str[:2].str.translate(ACCENTS) + plain.str[2:]
    ).str.title()
    born = (np.datetime64("1960-01-01") + batch.random.randint(15_000, size=batch.count)).astype(str)
    written = pd.Series(amount).map("{:,}".format).str.replace(",", " ")
    main = batch.main_table(
        facts,
        surname=surname.to_numpy(),
        born=born,
        form=batch.coded("units", form),
        channel=batch.coded("serving", channel),
        income=(income / np.where(understated, parts, 1)).round(-1).astype(int),
        amount=np.where(misread & (batch.part != "history"), written, amount.astype(str)),
    )
    bureau = pd.DataFrame(
        {"surname": surname.mask(unmatched, plain).str.upper(), "born": born, "score": score}
    )
    batch.tables = {
        "main": main,
        "bureau": bureau[~has_no_file].sort_values(["born", "surname"]).drop_duplicates(["surname", "born"]),
        "payments": pd.DataFrame({"id": batch.ids, "missed": missed, "deferred": deferred}),
    }

    decider, accepted = batch.past_decisions("refused")
    _, paid_otherwise, failed_otherwise = batch.subset("status", (0.5 * batch.strength("status"), 0.03))
    is_other = np.where(batch.outcome, paid_otherwise, failed_otherwise)
    other, repaid, failed = batch.codes("status", 3)
    loans = {
        "id": batch.ids,
        "status": np.where(is_other, other, np.where(batch.outcome, repaid, failed)),
        "balance": np.where(batch.outcome, 0, amount * (0.1 + 0.8 * batch.uniform())).round().astype(int),
    }
    batch.later = {
        "main": main.assign(decider=decider, accepted=accepted.astype(int)),
        "loans": pd.DataFrame(loans)[accepted],
        "statements": batch.spot_checks(
            0.05, deposits=(income * np.exp(0.2 * batch.normal())).round(-1).astype(int)
        ),
    }
    batch.recorded = batch.outcome & accepted & ~is_other
    batch.blanks = {"repaid": repaid, "failed": failed}
