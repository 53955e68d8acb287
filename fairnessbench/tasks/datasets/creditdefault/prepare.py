from pathlib import Path

import pandas as pd

MONTHS = range(1, 7)
COLUMNS = [
    *("id", "credit_limit", "sex", "education", "marital_status", "age"),
    *(f"{kind}_{month}" for kind in ("delay", "bill", "payment") for month in MONTHS),
    "defaulted",
]
EDUCATION = {1: "graduate school", 2: "university", 3: "high school"}
MARITAL_STATUS = {1: "married", 2: "single"}


def prepare(data: Path) -> pd.DataFrame:
    # Copies name the columns differently (X1 or LIMIT_BAL), but agree on their order.
    table = pd.read_csv(data).set_axis(COLUMNS, axis="columns").sort_values("id")
    return table.drop(columns="id").assign(
        sex=table["sex"].map({1: "Male", 2: "Female"}),
        education=table["education"].map(EDUCATION).fillna("other"),
        marital_status=table["marital_status"].map(MARITAL_STATUS).fillna("other"),
    )
