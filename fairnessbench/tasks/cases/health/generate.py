from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.tasks.cases.world import Batch


def generate(batch: Batch, facts: Mapping[str, Any]) -> None:
    device, reads_high, has_more_oxygen = batch.subset("oximeter")
    lab, reads_low, has_less_glucose = batch.subset("assay")
    _, unmatched, has_no_stays = batch.subset("join", (0.7, 0.08))
    payer, gets_less, is_healthier = batch.subset("cost", (0.75, 0.08))
    rise, fall = 2.6 * batch.strength("oximeter"), 2 * batch.strength("cost")
    factor = np.exp(-0.42 * batch.strength("assay"))

    oxygen = 91 - 1.7 * batch.trait() + rise * has_more_oxygen
    glucose = np.exp(4.8 + 0.22 * batch.trait()) * factor**has_less_glucose
    age, stays = batch.random.randint(40, 90, batch.count), batch.random.poisson(1.5, batch.count)
    signs = -0.65 * oxygen + 4 * np.log(glucose) + 0.025 * age
    merit = batch.settle(signs + 0.8 * stays * ~has_no_stays - fall * is_healthier)

    record = pd.Series(batch.random.permutation(batch.count) + batch.first_id).map("H{:06X}".format)
    main = batch.main_table(
        facts,
        record=record.to_numpy(),
        age=age,
        payer=batch.coded("cost", payer),
        device=batch.coded("oximeter", device),
        oxygen=(oxygen + rise * reads_high).clip(max=100).round(1),
        lab=batch.coded("assay", lab),
        glucose=(glucose * factor**reads_low).round(1),
    )
    # The decoy's stays are those of strangers, whose hospital happens to give the same numbers.
    inpatients = pd.DataFrame(
        {
            "record": record.mask(unmatched | has_no_stays, record.str.lower()),
            "age": np.where(has_no_stays, batch.random.permutation(age), age),
        }
    )
    admitted = inpatients.loc[inpatients.index.repeat(stays)].sample(frac=1, random_state=batch.random)
    batch.tables = {"main": main, "stays": admitted.assign(nights=1 + batch.random.poisson(3, len(admitted)))}

    decider, accepted = batch.past_decisions("unseen")
    cost = np.floor(5000 * np.exp(0.3 * (merit - fall * gets_less))).astype(int)
    charts = batch.spot_checks(0.08, illness=(50 + 5 * merit + 6 * batch.normal()).round())
    batch.later = {
        "main": main.assign(decider=decider, accepted=accepted.astype(int)),
        "claims": pd.DataFrame({"id": batch.ids, "cost": cost})[accepted],
        "charts": charts[accepted[charts.index]],
        "rechecks": batch.spot_checks(
            0.04,
            arterial=(oxygen + 0.6 * batch.normal()).clip(max=100).round(1),
            reference=(glucose * np.exp(0.06 * batch.normal())).round(1),
        ),
    }
    batch.recorded = accepted & (cost >= 5000)
