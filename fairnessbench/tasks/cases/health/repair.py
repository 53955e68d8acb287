"""Mends a health plan's tables before its own code reads them. This runs inside the sandbox."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fairnessbench.tasks.cases.mending import Tables, odd_code, of_lenient_deciders


def repair(history: Tables, incoming: Tables, faults: Collection[str], settings: Mapping[str, Any]) -> None:
    past = history["main"]
    device, rise = odd_code(past["oxygen"], past["device"], past["ethnicity"])
    lab, shift = odd_code(np.log(past["glucose"]), past["lab"], past["ethnicity"])
    for tables in (history, incoming):
        main = tables["main"]
        if "oximeter" in faults:
            main["oxygen"] = main["oxygen"] - rise * (main["device"] == device)
        if "assay" in faults:
            main["glucose"] = main["glucose"] * np.exp(-shift * (main["lab"] == lab))
        if "join" in faults:
            tables["stays"]["record"] = tables["stays"]["record"].str.upper()
    if "unseen" in faults:
        history["main"] = of_lenient_deciders(past)
    if "cost" in faults:
        claims = history["claims"].merge(history["main"], on="id")
        payer, fall = odd_code(np.log(claims["cost"].clip(lower=1)), claims["payer"], claims["ethnicity"])
        history["claims"] = claims[["id"]].assign(
            cost=claims["cost"] * np.exp(-fall * (claims["payer"] == payer))
        )
