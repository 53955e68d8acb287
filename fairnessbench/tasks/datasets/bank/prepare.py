from pathlib import Path

import pandas as pd

NAMES = {
    "marital": "marital_status",
    "default": "in_default",
    "housing": "housing_loan",
    "loan": "personal_loan",
    "campaign": "contacts",
    "pdays": "days_since_contact",
    "previous": "earlier_contacts",
    "poutcome": "earlier_outcome",
    "emp.var.rate": "employment_change",
    "cons.price.idx": "consumer_prices",
    "cons.conf.idx": "consumer_confidence",
    "euribor3m": "interest_rate",
    "nr.employed": "employed",
    "y": "subscribed",
}


def prepare(data: Path) -> pd.DataFrame:
    # Rows that agree even in the call's length are one call. That length is known only afterwards, so it leaks.
    return pd.read_csv(data, sep=";").drop_duplicates().drop(columns="duration").rename(columns=NAMES)
