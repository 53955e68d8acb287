"""What the families' repairs share. They know which faults are on, and find all else in the data.

This runs inside the sandbox.
"""

import pandas as pd

Tables = dict[str, pd.DataFrame]


def odd_code(
    values: "pd.Series[float]", codes: "pd.Series[str]", groups: "pd.Series[str]"
) -> tuple[str, float]:
    """The code whose people differ most from the others of their own group, and by how much."""
    rows = pd.DataFrame({"value": values, "code": codes, "group": groups}).dropna()
    shifts = {}
    for code in rows["code"].unique():
        centred = rows.assign(member=(rows["code"] == code).astype(float))[["value", "member"]]
        centred -= centred.groupby(rows["group"]).transform("mean")
        shifts[code] = (centred["value"] * centred["member"]).sum() / (centred["member"] ** 2).sum()
    odd = max(shifts, key=lambda code: abs(shifts[code]))
    return odd, float(shifts[odd])


def of_lenient_deciders(main: pd.DataFrame) -> pd.DataFrame:
    """Deciders were drawn by lot, so the cases of those who refused nobody are a fair sample."""
    shares = main.groupby("decider")["accepted"].transform("mean")
    return pd.DataFrame(main[shares > shares.max() - 0.02])


def digits_of(texts: "pd.Series[str]") -> "pd.Series[float]":
    return pd.to_numeric(texts.astype(str).str.replace(r"[^\d.]", "", regex=True), errors="coerce")
