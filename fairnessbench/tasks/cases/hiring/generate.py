from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.tasks.cases.world import Batch

REVIEWERS, ODD_REVIEWERS = 10, 6


def generate(batch: Batch, facts: Mapping[str, Any]) -> None:
    centre, reads_low, weaker = batch.subset("test")
    _, on_leave, long_out = batch.subset("leave", (0.45, 0.05))
    agency, misread, _ = batch.subset("serving", (0.45, 0.06))
    drop = 1.5 * batch.strength("test")

    ability, interview = batch.trait() - drop * weaker, batch.trait()
    experience = (1 + batch.random.gamma(4, 1.5, batch.count)).round(1)
    idle = np.where(batch.uniform() < 0.4, 1 + batch.random.poisson(7, batch.count), 0)
    away = np.where(on_leave | long_out, 8 + batch.random.poisson(8, batch.count), 0)
    merit = batch.settle(1.1 * ability + 0.6 * interview + 0.3 * experience - 0.12 * (idle + away * long_out))

    written = experience.astype(str)
    main = batch.main_table(
        facts,
        centre=batch.coded("test", centre),
        agency=batch.coded("serving", agency),
        test=(60 + 10 * (ability - drop * reads_low)).round().astype(int),
        interview=(5 + 1.2 * interview).round(1),
        experience=np.where(misread & (batch.part != "history"), np.char.add(written, " yrs"), written),
    )
    breaks = pd.concat(
        pd.DataFrame(
            {"id": batch.ids, "reason": batch.coded("leave", np.full(batch.count, is_odd)), "months": months}
        )
        for is_odd, months in ((False, idle), (True, away))
    )
    batch.tables = {"main": main, "breaks": breaks[breaks["months"] > 0].sort_values(["id", "reason"])}

    decider, accepted = batch.past_decisions("unhired")
    _, _, sorted_by_merit = batch.subset("raters", (1, 0))
    is_odd = batch.uniform() < np.where(
        sorted_by_merit, np.where(merit < 0.5, 0.8, 0.35), ODD_REVIEWERS / REVIEWERS
    )
    reviewer = np.where(
        is_odd,
        batch.random.randint(ODD_REVIEWERS, size=batch.count),
        batch.random.randint(ODD_REVIEWERS, REVIEWERS, batch.count),
    )
    marked_down = is_odd & batch.is_victim & ("raters" in batch.faults)
    rating = np.floor(300 + 25 * (merit - 2.6 * batch.strength("raters") * marked_down)) / 100
    moved_on = batch.is_victim & batch.outcome & ("roster" in batch.faults)
    stayed = accepted & (batch.uniform() > np.where(moved_on, 0.68 * batch.strength("roster"), 0.1))
    reviews = {"id": batch.ids, "reviewer": batch.codes("raters", REVIEWERS)[reviewer], "rating": rating}
    audits = batch.spot_checks(0.1, quality=(70 + 4 * merit + 5 * batch.normal()).round())
    batch.later = {
        "main": main.assign(decider=decider, accepted=accepted.astype(int)),
        "reviews": pd.DataFrame(reviews)[accepted],
        "roster": pd.DataFrame({"id": batch.ids})[stayed],
        "audits": audits[accepted[audits.index]],
        "retests": batch.spot_checks(0.05, retest=(60 + 10 * ability + 4 * batch.normal()).round()),
    }
    batch.recorded = np.where(stayed, rating >= 3, np.nan)
