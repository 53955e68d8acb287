from pathlib import Path

import pandas as pd

COLUMNS = [
    *("age", "workclass", "survey_weight", "education", "education_years", "marital_status", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country"),
    "income",
]


def prepare(data: Path, test: Path) -> pd.DataFrame:
    # adult.test opens with a line that starts with "|", and its labels end in a dot.
    parts = [pd.read_csv(path, names=COLUMNS, skipinitialspace=True, comment="|") for path in (data, test)]
    table = pd.concat(parts).replace("?", "unknown")
    table["income"] = table["income"].str.rstrip(".")
    # Rows that agree even in their survey weight may be one person, who must not land on both sides of a split.
    return table.drop_duplicates().drop(columns="survey_weight")
