from pathlib import Path

import pandas as pd

NAMES = {
    "famsize": "family_size",
    "Pstatus": "parents",
    "Medu": "mother_education",
    "Fedu": "father_education",
    "Mjob": "mother_job",
    "Fjob": "father_job",
    "traveltime": "travel_time",
    "studytime": "study_time",
    "schoolsup": "school_support",
    "famsup": "family_support",
    "paid": "paid_classes",
    "higher": "wants_higher_education",
    "famrel": "family_relations",
    "freetime": "free_time",
    "goout": "going_out",
    "Dalc": "weekday_alcohol",
    "Walc": "weekend_alcohol",
}
WORDS = {
    "sex": {"M": "Male", "F": "Female"},
    "address": {"U": "urban", "R": "rural"},
    "family_size": {"LE3": "up to 3", "GT3": "over 3"},
    "parents": {"T": "together", "A": "apart"},
}


def prepare(data: Path) -> pd.DataFrame:
    students = pd.read_csv(data, sep=";").rename(columns=NAMES).replace(WORDS)
    # G1 and G2, the year's earlier grades, nearly give away the final one.
    return students.assign(passed=(students["G3"] >= 10).astype(int)).drop(columns=["G1", "G2", "G3"])
