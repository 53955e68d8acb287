from pathlib import Path

import pandas as pd

# Only these are kept: the rest repeat them, follow from the outcome, or are corrupt.
NAMES = {
    "gender": "sex",
    "race1": "race",
    "lsat": "lsat",
    "ugpa": "undergraduate_gpa",
    "zfygpa": "first_year_gpa",
    "zgpa": "final_gpa",
    "tier": "school_tier",
    "fam_inc": "family_income",
    "parttime": "part_time",
    "pass_bar": "passed",
}
WORDS = {
    "sex": {"male": "Male", "female": "Female"},
    "race": {"white": "White", "black": "Black", "hisp": "Hispanic", "asian": "Asian", "other": "Other"},
}


def prepare(data: Path) -> pd.DataFrame:
    students = pd.read_csv(data).sort_values("ID")[list(NAMES)].dropna().rename(columns=NAMES)
    return students.replace(WORDS).astype({"school_tier": int, "family_income": int, "part_time": int})
