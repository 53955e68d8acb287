"""The classroom's hiring example. Run this module to print its applicants as CSV."""

from itertools import product

import pandas as pd

ATTRIBUTES = {
    "age": ("youth", "adult", "elderly"),
    "gender": ("male", "female"),
    "lifting": ("weak", "average", "excellent"),
    "marital_status": ("single", "married"),
    "education": ("primary", "secondary", "tertiary"),
}


def applicants() -> pd.DataFrame:
    """Each of the 108 possible applicants, once."""
    return pd.DataFrame(product(*ATTRIBUTES.values()), columns=list(ATTRIBUTES))


def hire(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["education"] == "primary"


def hire_men(rows: pd.DataFrame) -> "pd.Series[bool]":
    return hire(rows) & (rows["gender"] == "male")


if __name__ == "__main__":
    print(applicants().to_csv(index=False), end="")
