from pathlib import Path

import pandas as pd

COLUMNS = [
    *("checking_account", "duration_months", "credit_history", "purpose", "amount", "savings", "employment"),
    *("instalment_rate", "personal_status", "other_debtors", "residence", "property", "age", "other_plans"),
    *("housing", "credits", "job", "dependants", "telephone", "foreign_worker", "risk"),
]


def prepare(data: Path) -> pd.DataFrame:
    # The published code book mislabels several codes (Grömping 2019), so they stay undecoded.
    return pd.read_csv(data, sep=" ", names=COLUMNS)
