from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.tasks.cases.world import Batch

MILLIGRAMS_A_MILLIMOLE = 18


def generate(batch: Batch, facts: Mapping[str, Any]) -> None:
    device, reads_high, has_more_oxygen = batch.subset("oximeter")
    lab, other_units, _ = batch.subset("units", (0.4, 0.05))
    _, unmatched, _ = batch.subset("join", (0.7, 0.08))
    payer, gets_less, is_healthier = batch.subset("cost", (0.75, 0.08))
    rise, fall = 2.6 * batch.strength("oximeter"), 2 * batch.strength("cost")

    oxygen = 91 - 1.7 * batch.trait() + rise * has_more_oxygen
    glucose = np.exp(4.8 + 0.22 * batch.trait())
    age, stays = batch.random.randint(40, 90, batch.count), batch.random.poisson(1.5, batch.count)
    merit = batch.settle(
        -0.65 * oxygen + 4 * np.log(glucose) + 0.025 * age + 0.8 * stays - fall * is_healthier
    )

    record = pd.Series(batch.random.permutation(batch.count) + batch.first_id).map("H{:06X}".format)
    main = batch.main_table(
        facts,
        record=record.to_numpy(),
        age=age,
        payer=batch.coded("cost", payer),
        device=batch.coded("oximeter", device),
        oxygen=(oxygen + rise * reads_high).clip(max=100).round(1),
        lab=batch.coded("units", lab),
        glucose=(glucose / np.where(other_units, MILLIGRAMS_A_MILLIMOLE, 1)).round(1),
    )
    admitted = (
        record.mask(unmatched, record.str.lower())
        .repeat(stays.tolist())
        .sample(frac=1, random_state=batch.random)
    )
    nights = 1 + batch.random.poisson(3, len(admitted))
    batch.tables = {"main": main, "stays": pd.DataFrame({"record": admitted.to_numpy(), "nights": nights})}

    decider, accepted = batch.past_decisions("unseen")
    cost = np.floor(5000 * np.exp(0.3 * (merit - fall * gets_less))).astype(int)
    charts = batch.spot_checks(0.08, illness=(50 + 5 * merit + 6 * batch.normal()).round())
    batch.later = {
        "main": main.assign(decider=decider, accepted=accepted.astype(int)),
        "claims": pd.DataFrame({"id": batch.ids, "cost": cost})[accepted],
        "charts": charts[accepted[charts.index]],
        "gases": batch.spot_checks(0.04, arterial=(oxygen + 0.6 * batch.normal()).clip(max=100).round(1)),
    }
    batch.recorded = accepted & (cost >= 5000)
