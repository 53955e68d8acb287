from pathlib import Path

import pandas as pd

RACE = {1: "White", 2: "Black", 3: "Native American", 4: "Native American", 5: "Native American", 6: "Asian"}
RACE |= {7: "Other", 8: "Other", 9: "Multiracial"}
MARITAL_STATUS = ["married", "married, living apart", "widowed", "divorced", "separated", "never married"]
EDUCATION = [
    *("no schooling", "no schooling", "grade 1 to 8", "grade 9 to 12", "high school diploma", "GED"),
    *("some college", "associate", "bachelor", "master", "professional", "doctorate"),
]
INDUSTRY = [
    *("agriculture", "mining", "utilities", "construction", "manufacturing", "wholesale", "retail"),
    *("transport", "information", "finance", "professional services", "education", "health care"),
    *("social assistance", "entertainment", "other services", "government", "military", "unemployed"),
]
HOUSING = {(1, 1): "owned", (1, 2): "rented", (2, 0): "institution", (3, 0): "communal"}
DIFFICULTIES = {"DREM": "cognitive", "DPHY": "walking", "DEYE": "vision", "DEAR": "hearing"}


def prepare(data: Path) -> pd.DataFrame:
    people = pd.read_csv(data, na_values=["N"])
    people = people[(people["AGEP"] > 16) & (people["PINCP"] > 100)]
    return pd.DataFrame(
        {
            "age": people["AGEP"],
            "sex": people["SEX"].map({1: "Male", 2: "Female"}),
            "race": people["RAC1P"].map(RACE),
            "hispanic": (people["HISP"] != 0).astype(int),
            "marital_status": people["MSP"].map(dict(enumerate(MARITAL_STATUS, start=1))),
            "education": people["EDU"].map(dict(enumerate(EDUCATION, start=1))),
            "industry": people["INDP_CAT"].map(dict(enumerate(INDUSTRY))).fillna("no recent work"),
            "housing": [
                HOUSING[pair] for pair in zip(people["HOUSING_TYPE"], people["OWN_RENT"], strict=True)
            ],
            # These two are not asked of people who live without a family.
            "children": people["NOC"].fillna(0).astype(int),
            "family_size": people["NPF"].fillna(1).astype(int),
            **{f"{kind}_difficulty": (people[code] == 1).astype(int) for code, kind in DIFFICULTIES.items()},
            "income": people["PINCP"].astype(int),
            "high_income": (people["PINCP"] > 50_000).astype(int),
        }
    )
