from pathlib import Path

import pandas as pd

DIED_OR_HOSPICE = [11, 13, 14, 19, 20, 21]
RACE = {"Caucasian": "White", "AfricanAmerican": "Black"}
COUNTS = {
    "time_in_hospital": "days_in_hospital",
    "num_lab_procedures": "lab_tests",
    "num_procedures": "procedures",
    "num_medications": "medications",
    "number_diagnoses": "diagnoses",
    "number_outpatient": "outpatient_visits",
    "number_emergency": "emergency_visits",
    "number_inpatient": "inpatient_visits",
}
ADMISSION = {"emergency": [1, 7], "urgent": [2], "elective": [3]}
SOURCE = {"referral": [1, 2, 3], "emergency room": [7], "transfer": [4, 5, 6, 10, 18, 22, 25, 26]}
DISCHARGE = {
    "home": [1],
    "home care": [6, 8],
    "nursing facility": [3, 4, 24],
    "rehabilitation": [22],
    "hospital": [2, 5, 9, 15, 23, 27, 28, 29],
}
PAYER = {"MC": "Medicare", "MD": "Medicaid", "SP": "self", "?": "unknown"}
# ICD-9 categories, joined as by Strack et al. (2014).
DIAGNOSIS = {
    "circulatory": [*range(390, 460), 785],
    "respiratory": [*range(460, 520), 786],
    "digestive": [*range(520, 580), 787],
    "genitourinary": [*range(580, 630), 788],
    "diabetes": [250],
    "injury": [*range(800, 1000)],
    "musculoskeletal": [*range(710, 740)],
    "neoplasm": [*range(140, 240)],
}
A1C = {"None": "not tested", "Norm": "normal", ">7": "over 7", ">8": "over 8"}


def decode(codes: "pd.Series[int]", kinds: dict[str, list[int]]) -> "pd.Series[str]":
    return codes.map({code: kind for kind, listed in kinds.items() for code in listed}).fillna("other")


def prepare(data: Path) -> pd.DataFrame:
    stays = pd.read_csv(data, keep_default_na=False, dtype={"diag_1": str}).sort_values("encounter_id")
    stays = stays[
        ~stays["discharge_disposition_id"].isin(DIED_OR_HOSPICE)
        & stays["gender"].isin(["Male", "Female"])
        & (stays["race"] != "?")
    ]
    # Codes that start with E or V, and missing ones, become 0 and so "other".
    category = stays["diag_1"].str.extract(r"^(\d+)", expand=False).fillna("0").astype(int)
    return pd.DataFrame(
        {
            "patient": stays["patient_nbr"],
            "sex": stays["gender"],
            "race": stays["race"].replace(RACE),
            "age": stays["age"].str.extract(r"(\d+)", expand=False).astype(int),
            **{new: stays[old] for old, new in COUNTS.items()},
            "admission": decode(stays["admission_type_id"], ADMISSION),
            "admitted_from": decode(stays["admission_source_id"], SOURCE),
            "discharged_to": decode(stays["discharge_disposition_id"], DISCHARGE),
            "payer": stays["payer_code"].map(PAYER).fillna("other"),
            "main_diagnosis": decode(category, DIAGNOSIS),
            "a1c": stays["A1Cresult"].map(A1C),
            "insulin": stays["insulin"].str.lower(),
            "metformin": (stays["metformin"] != "No").astype(int),
            "diabetes_drug": (stays["diabetesMed"] == "Yes").astype(int),
            "drug_changed": (stays["change"] == "Ch").astype(int),
            "readmitted_early": (stays["readmitted"] == "<30").astype(int),
        }
    )
