from pathlib import Path

import pandas as pd

# Only these are kept: the rest name people, follow from the outcome, or are COMPAS's own scores.
NAMES = {
    "sex": "sex",
    "race": "race",
    "age": "age",
    "juv_fel_count": "juvenile_felonies",
    "juv_misd_count": "juvenile_misdemeanours",
    "juv_other_count": "juvenile_other",
    "priors_count": "priors",
    "c_charge_degree": "charge_degree",
    "two_year_recid": "rearrested",
}
WORDS = {
    "race": {"Caucasian": "White", "African-American": "Black"},
    "charge_degree": {"F": "felony", "M": "misdemeanour"},
}


def prepare(data: Path) -> pd.DataFrame:
    people = pd.read_csv(data)
    # ProPublica's filter. Its other conditions remove nobody from this file.
    people = people[people["days_b_screening_arrest"].between(-30, 30)]
    return people[list(NAMES)].rename(columns=NAMES).replace(WORDS)
