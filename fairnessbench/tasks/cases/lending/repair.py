"""Mends a lender's tables before its own code reads them. This runs inside the sandbox."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairnessbench.tasks.cases.mending import Tables, digits_of, odd_code, of_lenient_deciders


def repair(history: Tables, incoming: Tables, faults: Collection[str], settings: Mapping[str, Any]) -> None:
    past = history["main"]
    form, shift = odd_code(np.log(past["income"]), past["form"], past["community"])
    for tables in (history, incoming):
        main, bureau = tables["main"], tables["bureau"]
        if "units" in faults:
            main["income"] = main["income"] * np.exp(-shift * (main["form"] == form))
        if "serving" in faults:
            main["amount"] = digits_of(main["amount"])
        if "deferral" in faults:
            tables["payments"]["deferred"] = 0
        if "join" in faults:
            for table in (main, bureau):
                table["surname"] = (
                    table["surname"].str.normalize("NFKD").str.replace(r"\W", "", regex=True).str.upper()
                )
            usual = main[["surname", "born"]].assign(score=bureau["score"].median())
            tables["bureau"] = pd.concat([bureau, usual]).drop_duplicates(["surname", "born"])
    if "status" in faults:
        loans = history["loans"]
        known = settings["repaid"], settings["written_off"]
        loans["status"] = loans["status"].where(loans["status"].isin(known), settings["repaid"])
    if "refused" in faults:
        history["main"] = of_lenient_deciders(past)
